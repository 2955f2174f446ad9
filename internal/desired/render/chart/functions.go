package chart

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// volatile lists the functions that give another result at each call.
var volatile = strings.Fields(`
	randAlpha randAlphaNum randAscii randNumeric randBytes randInt shuffle uuidv4 now ago bcrypt htpasswd encryptAES
	genPrivateKey genCA genCAWithKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey`)

var sprigFunctions = sync.OnceValue(sprig.TxtFuncMap)

// around returns a function of the same type that does its work through wrap.
func around(function any, wrap func(args []reflect.Value, call func() []reflect.Value) []reflect.Value) any {
	original := reflect.ValueOf(function)
	return reflect.MakeFunc(original.Type(), func(args []reflect.Value) []reflect.Value {
		return wrap(args, func() []reflect.Value { return original.Call(args) })
	}).Interface()
}

// must fails a call of a function that has no error among its results. The template makes one of the panic.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// answerer gives the result for a call, which comes with no value, or false to have it drawn.
type answerer func(index int, call memory.Result) (memory.Result, bool)

func drawAll(int, memory.Result) (memory.Result, bool) { return memory.Result{}, false }

// calls answers the volatile functions during one run.
type calls struct {
	answer     answerer
	needMemory func() error
	// shift is added to the time.
	shift time.Duration
	sites sites

	// made has one result for each call, and drawn says which are new.
	made  []memory.Result
	drawn []bool
	// checksums holds those of texts with several lines.
	checksums []string
}

func (c *calls) functions() template.FuncMap {
	functions := template.FuncMap{
		// Sprig's are in the order of a map.
		"keys": func(dicts ...tree.Map) []string {
			keys := []string{}
			for _, dict := range dicts {
				keys = append(keys, slices.Sorted(maps.Keys(dict))...)
			}
			return keys
		},
		"values": func(dict tree.Map) tree.List {
			values := tree.List{}
			for _, key := range slices.Sorted(maps.Keys(dict)) {
				values = append(values, dict[key])
			}
			return values
		},
	}
	for _, name := range volatile {
		function := sprigFunctions()[name]
		if name == "now" {
			function = func() time.Time { return time.Now().Add(c.shift) }
		}
		functions[name] = around(function, func(args []reflect.Value, call func() []reflect.Value) []reflect.Value {
			return c.call(name, reflect.TypeOf(function), args, call)
		})
	}
	for _, name := range []string{"sha1sum", "sha256sum", "sha512sum", "adler32sum"} {
		functions[name] = func(text string) string {
			sum := sprigFunctions()[name].(func(string) string)(text)
			if strings.Contains(strings.TrimSpace(text), "\n") {
				c.checksums = append(c.checksums, sum)
			}
			return sum
		}
	}
	addClockReaders(functions)
	c.sites.addTo(functions)
	return functions
}

// addClockReaders makes the functions that would read the clock call now instead.
func addClockReaders(functions template.FuncMap) {
	now := functions["now"].(func() time.Time)
	for name, at := range map[string]int{"date": 1, "dateInZone": 1, "date_in_zone": 1, "htmlDate": 0, "htmlDateInZone": 0, "durationRound": 0} {
		functions[name] = around(sprigFunctions()[name], func(args []reflect.Value, call func() []reflect.Value) []reflect.Value {
			switch given := args[at].Interface().(type) {
			case time.Time:
				if name == "durationRound" {
					args[at] = reflect.ValueOf(int64(now().Sub(given)))
				}
			case *time.Time, int64, int, int32:
			default:
				if name != "durationRound" {
					args[at] = reflect.ValueOf(now())
				}
			}
			return call()
		})
	}
}

const maxResults = 5000

func (c *calls) call(name string, signature reflect.Type, args []reflect.Value, draw func() []reflect.Value) []reflect.Value {
	must(c.needMemory())
	if len(c.made) >= maxResults {
		panic(errors.New("it generates more random values than a Secret can hold"))
	}
	parts := []string{name}
	for _, arg := range args {
		parts = append(parts, string(tree.Encode(arg.Interface())))
	}
	call := memory.Result{Function: name, Call: object.Digest(parts...)}
	call.Site = c.sites.next(call.Call)
	result, known := c.answer(len(c.made), call)
	if known = known && (name != "randInt" || result.Call == call.Call || isInRange(result.Value, args)); !known {
		results := draw()
		if len(results) > 1 && !results[1].IsNil() {
			return results
		}
		result = memory.Result{Value: tree.Encode(results[0].Interface())}
	}
	result.Function, result.Call, result.Unused = name, call.Call, false
	c.made, c.drawn = append(c.made, result), append(c.drawn, !known)
	// A new result is decoded too, so that it is the same now as it will be later.
	return decodeResult(signature, result.Value)
}

func isInRange(value json.RawMessage, bounds []reflect.Value) bool {
	var number int64
	return json.Unmarshal(value, &number) == nil && number >= bounds[0].Int() && number < bounds[1].Int()
}

func decodeResult(signature reflect.Type, data json.RawMessage) []reflect.Value {
	value := reflect.New(signature.Out(0))
	if json.Unmarshal(data, value.Interface()) != nil {
		panic(errors.New("its remembered result is damaged"))
	}
	results := []reflect.Value{value.Elem()}
	if signature.NumOut() > 1 {
		results = append(results, reflect.Zero(signature.Out(1)))
	}
	return results
}
