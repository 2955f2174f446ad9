package generated

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Landing is a place that depends on some calls.
type Landing struct {
	Calls []int
	Place memory.Place
	// Text is the digest of what is there, and Word the last of the words that differ, if it is a text.
	Text, Word string
}

// Locate compares the objects of the real run with those of its probes. namespace is the release's.
func Locate(objects []tree.Map, namespace string, probes []Probe) []Landing {
	l := &locator{probes: probes, trials: map[int]int{}}
	var checksums []int
	for p, probe := range probes {
		for _, call := range probe.Altered {
			l.trials[call]++
		}
		if probe.Checksums {
			checksums = append(checksums, p)
		}
	}
	l.add(position{role: memory.Checksum}, checksums, "")
	for i, o := range objects {
		var variants []variant
		for p, probe := range probes {
			if probe.Objects[i] != nil {
				variants = append(variants, variant{p, Plain(probe.Objects[i])})
			}
		}
		at := position{object: identify(o, namespace, variants)}
		if o["kind"] == "Secret" {
			at.role = memory.InSecret
		}
		l.compare(Plain(o), variants, at)
	}
	return l.found
}

// variant is what a probe has in place of a value.
type variant struct {
	probe int
	value tree.Value
}

func probesOf(variants []variant) (probes []int) {
	for _, v := range variants {
		probes = append(probes, v.probe)
	}
	return probes
}

// identify leaves out of an object's identity what is generated, and the release's namespace, which may change.
func identify(o tree.Map, namespace string, variants []variant) string {
	name := wordsOf(tree.String(o, "metadata", "name"))
	for _, v := range variants {
		theirs := wordsOf(tree.String(v.value, "metadata", "name"))
		name = slices.DeleteFunc(name, func(word string) bool { return !slices.Contains(theirs, word) })
	}
	own := tree.String(o, "metadata", "namespace")
	if own == namespace {
		own = ""
	}
	return object.Digest(append(name, "", own, tree.String(o, "kind"))...)
}

// position is a place in the making.
type position struct {
	object string
	// field names the elements of lists, where they have names.
	field string
	role  memory.Role
	// inText is true within a text that holds YAML or JSON. Its keys are then surroundings, and no part of the field.
	inText bool
	near   surroundings
}

func (at position) below(step string) position {
	if at.inText {
		at.near[before] = slices.Concat(wordsOf(step), at.near[before])
		return at
	}
	switch at.field += "/" + step; {
	case at.field == "/metadata/name":
		at.role = memory.InName
	case strings.HasSuffix(at.field, "/spec/template/metadata/annotations") || strings.HasSuffix(at.field, "/podTemplate/metadata/annotations"):
		at.role = memory.InPodAnnotation
	}
	return at
}

type locator struct {
	probes []Probe
	// trials counts for each call the probes that altered it.
	trials map[int]int
	found  []Landing
}

// blame returns the calls that made a difference in every probe that altered them.
func (l *locator) blame(differing []int) (calls []int) {
	hits := map[int]int{}
	for _, p := range differing {
		for _, call := range l.probes[p].Altered {
			if hits[call]++; hits[call] == l.trials[call] {
				calls = append(calls, call)
			}
		}
	}
	slices.Sort(calls)
	return calls
}

func (l *locator) add(at position, differing []int, text string) {
	l.land(at, l.blame(differing), text, "")
}

func (l *locator) land(at position, calls []int, text, word string) {
	if len(calls) > 0 {
		place := memory.Place{Field: object.Digest(at.object, at.field), Role: at.role, Near: at.near.stored()}
		l.found = append(l.found, Landing{calls, place, object.Digest(text), word})
	}
}

func (l *locator) compare(value tree.Value, variants []variant, at position) {
	variants = slices.DeleteFunc(variants, func(v variant) bool { return reflect.DeepEqual(v.value, value) })
	if len(variants) == 0 {
		return
	}
	switch node := value.(type) {
	case tree.Map:
		l.compareMaps(node, variants, at)
	case tree.List:
		l.compareLists(node, variants, at)
	case string:
		if !l.compareStructures(node, variants, at) {
			l.compareTexts(node, variants, at)
		}
	default:
		l.add(at, probesOf(variants), string(tree.Encode(value)))
	}
}

func (l *locator) compareMaps(node tree.Map, variants []variant, at position) {
	for _, key := range slices.Sorted(maps.Keys(node)) {
		var children []variant
		var lacking []int
		for _, v := range variants {
			if child, found := tree.MapAt(v.value)[key]; found {
				children = append(children, variant{v.probe, child})
			} else {
				lacking = append(lacking, v.probe)
			}
		}
		step := key
		if len(lacking) > 0 {
			step = "*"
			l.add(at.below(step), lacking, key)
		}
		l.compare(node[key], children, at.below(step))
	}
}

func (l *locator) compareLists(node tree.List, variants []variant, at position) {
	var resized []int
	variants = slices.DeleteFunc(variants, func(v variant) bool {
		if len(tree.ListAt(v.value)) != len(node) {
			resized = append(resized, v.probe)
		}
		return len(tree.ListAt(v.value)) != len(node)
	})
	l.add(at, resized, string(tree.Encode(node)))
	var previous []string
	for i, item := range node {
		var items []variant
		for _, v := range variants {
			if theirs := tree.ListAt(v.value)[i]; !reflect.DeepEqual(theirs, item) {
				items = append(items, variant{v.probe, theirs})
			}
		}
		name := tree.String(item, "name")
		here := at.below(name)
		if name == "" || slices.ContainsFunc(items, func(v variant) bool { return tree.String(v.value, "name") != name }) {
			here = at.below("")
			here.near[beside] = slices.Concat(fixedWords(item, items), at.near[beside])
			here.near[above] = previous
		}
		if previous = nil; len(items) == 0 {
			previous = wordsOf(tree.String(item))
		}
		l.compare(item, items, here)
	}
}

// fixedWords returns those of the fields of a list's element that are not generated.
func fixedWords(item tree.Value, variants []variant) (words []string) {
	fields := tree.MapAt(item)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.ContainsFunc(variants, func(v variant) bool { return !reflect.DeepEqual(tree.Get(v.value, key), fields[key]) }) {
			words = append(words, wordsOf(string(tree.Encode(fields[key])))...)
		} else if tree.MapAt(fields[key]) != nil {
			var inner []variant
			for _, v := range variants {
				inner = append(inner, variant{v.probe, tree.Get(v.value, key)})
			}
			words = append(words, fixedWords(fields[key], inner)...)
		}
	}
	return words
}

// compareStructures is for a text that holds YAML or JSON. It reports whether that shows all the differences.
func (l *locator) compareStructures(text string, variants []variant, at position) bool {
	structure := parseStructure(text)
	var parsed []variant
	for _, v := range variants {
		if structure == nil {
			return false
		}
		theirs := parseStructure(tree.String(v.value))
		if theirs == nil || reflect.DeepEqual(theirs, structure) {
			return false
		}
		parsed = append(parsed, variant{v.probe, theirs})
	}
	at.inText = true
	l.compare(structure, parsed, at)
	return true
}

// Fingerprint is the same for two runs in which the same generated texts are in the same places.
func Fingerprint(calls []memory.Result, landings []Landing) string {
	var parts []string
	for _, call := range calls {
		parts = append(parts, call.Call)
	}
	for _, landing := range landings {
		parts = append(parts, string(tree.Encode(landing.Place)), landing.Text)
	}
	return object.Digest(parts...)
}

// Places gives each call its places.
func Places(calls []memory.Result, landings []Landing) [][]memory.Place {
	// A few places in one field stand for the others.
	const mostInField = 32
	places, seen := make([][]memory.Place, len(calls)), map[string]int{}
	for _, landing := range landings {
		sharing := map[string]int{}
		for _, call := range landing.Calls {
			sharing[classOf(calls[call].Function)]++
		}
		for _, call := range landing.Calls {
			place := landing.Place
			if sharing[classOf(calls[call].Function)] > 1 && !place.Role.IsWeak() && place.Role != memory.InName {
				place.Role = memory.Mixed
			}
			if id := place.Field + strconv.Itoa(call); seen[id] < mostInField {
				seen[id]++
				places[call] = append(places[call], place)
			}
		}
	}
	return places
}
