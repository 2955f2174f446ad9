package chart

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// volatile lists the functions that give another result at each call.
var volatile = strings.Fields(`
	randAlpha randAlphaNum randAscii randNumeric randBytes randInt shuffle uuidv4 now ago bcrypt htpasswd encryptAES
	genPrivateKey genCA genCAWithKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey`)

var (
	volatileName   = regexp.MustCompile(`\b(` + strings.Join(volatile, "|") + `)\b`)
	sprigFunctions = sync.OnceValue(sprig.TxtFuncMap)
)

// around returns a function of the same type that does its work through wrap.
func around(function any, wrap func(args []reflect.Value, call func() []reflect.Value) []reflect.Value) any {
	original := reflect.ValueOf(function)
	call := original.Call
	if original.Type().IsVariadic() {
		call = original.CallSlice
	}
	return reflect.MakeFunc(original.Type(), func(args []reflect.Value) []reflect.Value {
		return wrap(args, func() []reflect.Value { return call(args) })
	}).Interface()
}

// must fails a call of a function that has no error among its results. The template makes one of the panic.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// calls answers the volatile functions from a memory, and adds to it what it lacks.
type calls struct {
	memory     *memory.Memory
	needMemory func() error
	// shift is added to the time.
	shift time.Duration

	// template is the one whose output is being made, and line the digest of the line that calls.
	template, line string
	counts         map[string]int
	// used holds the indexes of the results that were asked for.
	used sets.Set[int]
}

func (c *calls) functions() template.FuncMap {
	functions := template.FuncMap{
		"_site": func(line string) string {
			c.line = line
			return ""
		},
		"_enter": func(dot any) string {
			top, _ := dot.(common.Values)
			if plain, isPlain := dot.(tree.Map); isPlain {
				top = plain
			}
			if template, known := top["Template"].(common.Values); known {
				c.template, _ = template["Name"].(string)
			}
			return ""
		},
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
			return c.answer(name, reflect.TypeOf(function), args, call)
		})
	}
	return functions
}

func (c *calls) answer(name string, signature reflect.Type, args []reflect.Value, call func() []reflect.Value) []reflect.Value {
	must(c.needMemory())
	wanted := c.identify(name, args)
	at := slices.IndexFunc(c.memory.Results, func(r memory.Result) bool { return r.Call == wanted.Call && r.Site == wanted.Site })
	if at < 0 {
		if len(c.memory.Results) >= maxResults {
			panic(errTooMuchToRemember)
		}
		results := call()
		if len(results) > 1 && !results[1].IsNil() {
			return results
		}
		wanted.Value = tree.Encode(results[0].Interface())
		at, c.memory.Results = len(c.memory.Results), append(c.memory.Results, wanted)
	}
	c.used.Insert(at)
	// A new result is decoded too, so that it is the same now as it will be later.
	value := reflect.New(signature.Out(0))
	if json.Unmarshal(c.memory.Results[at].Value, value.Interface()) != nil {
		panic(errors.New("its remembered result is damaged"))
	}
	results := []reflect.Value{value.Elem()}
	if signature.NumOut() > 1 {
		results = append(results, reflect.Zero(signature.Out(1)))
	}
	return results
}

const maxResults = 5000

var errTooMuchToRemember = errors.New("it generates more random values than a Secret can hold")

// identify does not go by line numbers or by the order of all calls, which other values and versions change.
func (c *calls) identify(name string, args []reflect.Value) memory.Result {
	parts := []string{name}
	for _, arg := range args {
		parts = append(parts, string(tree.Encode(arg.Interface())))
	}
	call := object.Digest(parts...)
	place := object.Digest(call, c.template, c.line)
	c.counts[place]++
	return memory.Result{Call: call, Site: object.Digest(place, strconv.Itoa(c.counts[place]))}
}

// followMoved gives each new call the result of the same call at a place that is no longer reached, as
// after a template was edited or renamed. The first known results are old. It reports whether any moved.
func (c *calls) followMoved(known int) (moved bool) {
	results, taken := c.memory.Results[:known:known], c.used.Clone()
	for _, fresh := range c.memory.Results[known:] {
		at := 0
		for at < known && (taken.Has(at) || results[at].Call != fresh.Call) {
			at++
		}
		if at == known {
			results = append(results, fresh)
			continue
		}
		results[at].Site, moved = fresh.Site, true
		taken.Insert(at)
	}
	c.memory.Results = results
	return moved
}
