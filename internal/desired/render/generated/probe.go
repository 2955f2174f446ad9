// Package generated finds where a chart's generated values land in its objects, so that each stays in
// its place when the chart or its values change.
//
// A value may be encoded, hashed or cut on its way, so it is not looked for. The chart is run again with
// the value altered, which is a probe, and what differs is where it lands.
package generated

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Probe is one run in which some of the values were altered.
type Probe struct {
	// Altered holds the indexes of their calls.
	Altered []int
	// Objects are in the order of the real run's, and nil where they are the same or not known.
	Objects []tree.Map
	// Checksums is true if the checksum of some document differs.
	Checksums bool
}

// mostSingles is the most calls that get a probe each.
const mostSingles = 24

// Groups says which calls each probe alters. With many calls, each is in three groups, and no two have more
// than one in common. That tells apart all that depends on one call or two.
func Groups(calls int) (groups [][]int) {
	if calls <= mostSingles {
		for i := range calls {
			groups = append(groups, []int{i})
		}
		return groups
	}
	side := int(math.Ceil(math.Sqrt(float64(calls))))
	groups = make([][]int, 3*side)
	for i := range calls {
		row, column := i/side, i%side
		for _, group := range []int{row, side + column, 2*side + (row+column)%side} {
			groups[group] = append(groups[group], i)
		}
	}
	return slices.DeleteFunc(groups, func(group []int) bool { return len(group) == 0 })
}

// Doubts returns the groups that must be probed as well. A checksum of many values is blamed on nearly all calls, which would
// make one that only restarts pods look like a part of it.
func Doubts(calls int, landings []Landing) (groups [][]int) {
	for _, l := range landings {
		if calls > mostSingles && len(l.Calls) == 1 && l.Place.Role == memory.InPodAnnotation && len(groups) < mostSingles {
			groups = append(groups, l.Calls)
		}
	}
	return groups
}

// AlterResult returns another result of the same form. Of a certificate, onlyKey leaves the public part alone.
func AlterResult(function string, result json.RawMessage, onlyKey bool) json.RawMessage {
	var value tree.Value
	_ = json.Unmarshal(result, &value)
	switch known := value.(type) {
	case float64:
		number, _ := strconv.Atoi(string(result))
		// The last digit changes, and the length does not.
		value = number ^ 1
	case tree.Map:
		for part := range known {
			if part == "Key" || !onlyKey {
				known[part] = rotate(tree.String(known, part), nil)
			}
		}
	case string:
		value = rotate(known, nil)
		if moment, err := time.Parse(time.RFC3339Nano, known); err == nil && function == "now" {
			value = moment.Add(Shift)
		}
	}
	return tree.Encode(value)
}

// Shift changes every part of a date.
const Shift = 400*24*time.Hour + time.Hour + time.Minute + time.Second + 111111111*time.Nanosecond

// AlterSecret returns another text that a chart can still decode and parse, if it could the first.
func AlterSecret(text string) string {
	const shortestEncoded = 8
	if plain, isText := decodeText(text); isText && len(text) >= shortestEncoded && !strings.ContainsFunc(plain, isControl) {
		return base64.StdEncoding.EncodeToString([]byte(AlterSecret(plain)))
	}
	kept := sets.New[string]()
	if structure := parseStructure(text); structure != nil {
		kept.Insert("true", "false", "null")
		addKeyWords(kept, structure)
	}
	for _, altered := range []string{rotate(text, kept), rotate(text, nil)} {
		if altered != text {
			return altered
		}
	}
	return text + "x"
}

func isControl(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }

func addKeyWords(kept sets.Set[string], value tree.Value) {
	for key, child := range tree.MapAt(value) {
		kept.Insert(rotated.FindAllString(key, -1)...)
		addKeyWords(kept, child)
	}
	for _, item := range tree.ListAt(value) {
		addKeyWords(kept, item)
	}
}

// rotated matches a word, or what is only syntax: the armour of a PEM text, and an escape.
var rotated = regexp.MustCompile(`-----[A-Z ]+-----|\\u[0-9a-fA-F]{4}|\\.|[\pL\d]+`)

// rotate replaces each letter and digit by another of its kind, so that hex stays hex and a number a number.
func rotate(text string, kept sets.Set[string]) string {
	return rotated.ReplaceAllStringFunc(text, func(word string) string {
		if word[0] == '-' || word[0] == '\\' && kept.Len() > 0 || kept.Has(word) {
			return word
		}
		return strings.Map(func(r rune) rune {
			if wrapped := strings.IndexRune("9fzFZ", r); wrapped >= 0 {
				return rune("1agAG"[wrapped])
			}
			if r == '\\' || !unicode.IsLetter(r) && !unicode.IsDigit(r) {
				return r
			}
			return r + 1
		}, word)
	})
}

func decodeText(text string) (plain string, isText bool) {
	data, err := base64.StdEncoding.DecodeString(text)
	return string(data), err == nil && utf8.Valid(data)
}

// parseStructure returns the map or list that a text holds as YAML or JSON, or nil.
func parseStructure(text string) (value tree.Value) {
	if !strings.ContainsAny(text, "\n{[") || yaml.Unmarshal([]byte(text), &value) != nil || tree.MapAt(value) == nil && tree.ListAt(value) == nil {
		return nil
	}
	return value
}

// Plain returns an object with a Secret's texts decoded under data, however they were written. It changes nothing in place.
func Plain(o tree.Map) tree.Map {
	if o["kind"] != "Secret" {
		return o
	}
	o, data := maps.Clone(o), tree.Map{}
	for key, value := range tree.MapAt(o, "data") {
		data[key] = value
		if plain, isText := decodeText(tree.String(value)); isText && plain != "" {
			data[key] = plain
		}
	}
	maps.Copy(data, tree.MapAt(o, "stringData"))
	delete(o, "stringData")
	o["data"] = data
	return o
}
