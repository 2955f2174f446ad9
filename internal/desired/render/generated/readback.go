package generated

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// This file finds generated texts in objects that were made earlier, and so cannot be probed.

// findable matches a random text that cannot be in an object by chance.
var findable = regexp.MustCompile(`^[[:alnum:]][\w-]{4,}[[:alnum:]]$`)

// TextOf returns a result that is a text and no time, or "".
func TextOf(r memory.Result) (text string) {
	if json.Unmarshal(r.Value, &text) != nil || r.Function == "now" {
		return ""
	}
	return text
}

// IsFindable reports whether PlaceTexts looks for a text.
func IsFindable(text string) bool { return findable.MatchString(text) }

// PlaceTexts gives each result the places in which some objects show any of its forms.
func PlaceTexts(results []memory.Result, forms [][]string, objects []tree.Map, namespace string) [][]memory.Place {
	encoded := make([]string, len(objects))
	for i, o := range objects {
		encoded[i] = string(tree.Encode(Plain(o)))
	}
	var probes []Probe
	for _, group := range Groups(len(results)) {
		var pairs []string
		for _, r := range group {
			for _, form := range forms[r] {
				if IsFindable(form) {
					pairs = append(pairs, form, rotate(form, nil))
				}
			}
		}
		probe, replacer := Probe{Altered: group, Objects: make([]tree.Map, len(objects))}, strings.NewReplacer(pairs...)
		for i, text := range encoded {
			if altered := replacer.Replace(text); altered != text {
				probe.Objects[i], _ = tree.Decode([]byte(altered))
				asPlain(probe.Objects[i])
			}
		}
		probes = append(probes, probe)
	}
	return Places(results, Locate(objects, namespace, probes))
}

// asPlain keeps Plain from decoding a Secret's texts again.
func asPlain(o tree.Map) {
	if o["kind"] == "Secret" {
		o["stringData"], o["data"] = o["data"], nil
	}
}

// ReadBack returns by call the text that the installed objects have in its place, where that is another. The two lists of
// objects are in one order. exact says that they were made from the same chart and values.
func ReadBack(calls []memory.Result, rendered, installed []tree.Map, namespace string, exact bool) map[int]string {
	found := readByName(calls, rendered, installed, namespace)
	taken := sets.New(slices.Collect(maps.Values(found))...)
	var ours, theirs []string
	for i, o := range rendered {
		here, there := textsByField(o, true), textsByField(installed[i], true)
		for _, field := range slices.Sorted(maps.Keys(here)) {
			// An element with no name may have shifted.
			if len(there[field]) > 0 && there[field][0] != here[field][0] && (exact || !strings.Contains(field, "/#")) {
				ours, theirs = append(ours, here[field][0]), append(theirs, there[field][0])
			}
		}
	}
	for c, call := range calls {
		text := TextOf(call)
		for at := 0; at < len(ours) && text != "" && found[c] == ""; at++ {
			if there := counterpart(text, ours[at], theirs[at], exact); there != "" && utf8.ValidString(there) && !taken.Has(there) {
				found[c] = there
			}
		}
		if found[c] == text {
			delete(found, c)
		}
	}
	return found
}

// readByName takes each installed word that is shaped like a random text of its field, and is not in the template, for an earlier result.
func readByName(calls []memory.Result, rendered, installed []tree.Map, namespace string) map[int]string {
	var earlier []memory.Result
	var forms [][]string
	randoms, seen := sets.New[string](), sets.New[string]()
	for _, call := range calls {
		if text := TextOf(call); classOf(call.Function) == textClass && IsFindable(text) {
			randoms.Insert(text)
		}
	}
	for i, o := range rendered {
		fixed, ours, there := string(tree.Encode(Plain(o))), textsByField(o, false), textsByField(installed[i], false)
		for _, field := range slices.Sorted(maps.Keys(ours)) {
			for _, shape := range shapesOf(randoms, strings.Join(ours[field], "\n")) {
				for _, match := range regexp.MustCompile(shape).FindAllStringSubmatch(strings.Join(there[field], "\n"), -1) {
					if text := match[1]; !seen.Has(text) && (randoms.Has(text) || !strings.Contains(fixed, text)) {
						seen.Insert(text)
						earlier, forms = append(earlier, memory.Result{Function: "randAlphaNum", Value: tree.Encode(text)}), append(forms, []string{text})
					}
				}
			}
		}
	}
	for r, places := range PlaceTexts(earlier, forms, installed, namespace) {
		earlier[r].Places = places
	}
	found := map[int]string{}
	for c, r := range Match(earlier, calls, false).Results {
		if r >= 0 && slices.ContainsFunc(calls[c].Places, func(p memory.Place) bool { return slices.ContainsFunc(earlier[r].Places, hasSameKey(p)) }) {
			found[c] = forms[r][0]
		}
	}
	return found
}

// hasSameKey asks for the same word just before it: a lone word of the right shape may be anything.
func hasSameKey(p memory.Place) func(memory.Place) bool {
	key := func(p memory.Place) string { return cmp.Or(split(p.Near)[before]...) }
	return func(other memory.Place) bool { return other.Field == p.Field && key(other) == key(p) }
}

var (
	alphanumeric = regexp.MustCompile(`[[:alnum:]]+`)
	wordEnd      = regexp.MustCompile(`^\w*`)
)

// shapesOf returns a pattern for each way in which a text has a random one, in either case. Its group is that part.
func shapesOf(randoms sets.Set[string], text string) []string {
	shapes, lower := sets.New[string](), strings.ToLower(text)
	for random := range randoms {
		at := strings.Index(lower, strings.ToLower(random))
		if at < 0 || len(lower) != len(text) {
			if at = strings.Index(text, random); at < 0 {
				continue
			}
		}
		start := strings.LastIndexFunc(text[:at], func(r rune) bool { return wordEnd.FindString(string(r)) == "" }) + 1
		shape := alphanumeric.ReplaceAllStringFunc(random, func(run string) string { return fmt.Sprintf("[[:alnum:]]{%d}", min(len(run), 1000)) })
		shapes.Insert(`\b` + wordEnd.FindString(strings.ToValidUTF8(text[start:at], "")) + "(" + shape + ")" + wordEnd.FindString(text[at+len(random):]) + `\b`)
	}
	return sets.List(shapes)
}

// textsByField names the elements of a list where they have names. The others have their indexes, or share a field.
func textsByField(o tree.Map, withIndexes bool) map[string][]string {
	texts, plain := map[string][]string{}, Plain(o)
	for path, text := range tree.Texts(plain) {
		steps := slices.Clone(path)
		for i, step := range path {
			if _, err := strconv.Atoi(step); err == nil && tree.ListAt(plain, path[:i]...) != nil {
				if !withIndexes {
					step = ""
				}
				steps[i] = cmp.Or(tree.String(tree.Get(plain, path[:i+1]...), "name"), "#"+step)
			}
		}
		field := strings.Join(steps, "/")
		texts[field] = append(texts[field], text)
	}
	return texts
}

// counterpart returns what theirs holds in place of the random text in ours, or "". All else must be the same, unless they are exact.
func counterpart(random, ours, theirs string, exact bool) string {
	for isText := true; isText && theirs != ""; {
		start, end, found := strings.Cut(ours, random)
		middle, starts := strings.CutPrefix(theirs, start)
		middle, ends := strings.CutSuffix(middle, end)
		switch {
		case ours == random:
			return theirs
		case !found || len(random) < 6:
		case exact && len(ours) == len(theirs):
			return theirs[len(start):][:len(random)]
		case starts && ends && (len(middle) == len(random) || IsFindable(middle)):
			return middle
		}
		theirs, _ = decodeText(theirs)
		ours, isText = decodeText(ours)
	}
	return ""
}
