package generated

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/stored/memory"
)

const textClass = "text"

// classOf is the same for functions of which one's result can stand for another's.
func classOf(function string) string {
	switch function {
	case "randAlpha", "randAlphaNum", "randAscii", "randNumeric", "uuidv4":
		return textClass
	}
	return function
}

// Fits reports whether a result can answer a call.
func Fits(result, call memory.Result) bool {
	return result.Call == call.Call || classOf(result.Function) == classOf(call.Function) && !IsDerived(call.Function)
}

// IsDerived is true for a function whose result is good only for the arguments that it was made from.
func IsDerived(function string) bool {
	return !slices.Contains([]string{textClass, "randBytes", "randInt", "now"}, classOf(function))
}

// RestartsPods is true for a value that is only there to differ at each upgrade. One that enters the checksum of a
// document is not: it stands for a password of that document.
func RestartsPods(r memory.Result) bool {
	return !IsDerived(r.Function) && len(r.Places) > 0 && !slices.ContainsFunc(r.Places, func(p memory.Place) bool { return p.Role != memory.InPodAnnotation })
}

// IsSecret is false for a time, a part of a name, a number that no Secret holds, and a value that restarts pods.
func IsSecret(r memory.Result) bool {
	lands := func(role memory.Role) bool {
		return slices.ContainsFunc(r.Places, func(p memory.Place) bool { return p.Role == role })
	}
	return r.Function != "now" && r.Function != "ago" && !RestartsPods(r) && (lands(memory.InSecret) || r.Function != "randInt" && !lands(memory.InName))
}

// Matching says which of the earlier results each call gets.
type Matching struct {
	// Results holds an index for each call, or -1 if its places are new.
	Results []int
	// Left holds the results that no call gets, with the places that may come back.
	Left []memory.Result
}

// Match gives each call the result that was in its places. In a new chart, a value stays in its field even if
// none of the words around it do. With new values, such words belong to another item of a loop.
func Match(results, calls []memory.Result, newChart bool) Matching {
	m := Matching{Results: slices.Repeat([]int{-1}, len(calls))}
	// given holds by result the fields in which a call has it, and contested those in which any call could.
	given, contested := map[int]sets.Set[string]{}, map[int][]string{}
	pairs := findPairs(results, calls)
	for _, p := range pairs {
		if !p.doubtful {
			contested[p.result] = append(contested[p.result], p.fields...)
		}
		// A value that two fields shared stays in both, if each now has a call of its own.
		fields, isGiven := given[p.result]
		if m.Results[p.call] >= 0 || p.doubtful && (!newChart || results[p.result].Unused) || isGiven && (p.weak || p.doubtful || fields.HasAny(p.fields...)) {
			continue
		}
		m.Results[p.call], given[p.result] = p.result, fields.Union(sets.New(p.fields...))
	}
	// With no place to go by, order is all there is.
	spare := map[string][]int{}
	for r, result := range results {
		if given[r] == nil && !result.Unused {
			spare[result.Call] = append(spare[result.Call], r)
		}
	}
	for _, both := range []bool{true, false} {
		for c, call := range calls {
			at := slices.IndexFunc(spare[call.Call], func(r int) bool {
				return len(call.Places)+len(results[r].Places) == 0 || !both && (len(call.Places) == 0 || len(results[r].Places) == 0)
			})
			if m.Results[c] < 0 && at >= 0 {
				m.Results[c], given[spare[call.Call][at]] = spare[call.Call][at], sets.New[string]()
				spare[call.Call] = slices.Delete(spare[call.Call], at, at+1)
			}
		}
	}
	for r, result := range results {
		result.Unused = true
		result.Places = slices.DeleteFunc(slices.Clone(result.Places), func(p memory.Place) bool {
			return p.Role == memory.Checksum || p.Role == memory.InPodAnnotation || slices.Contains(contested[r], p.Field)
		})
		if given[r] == nil && (len(result.Places) > 0 || result.Site != "" && len(results[r].Places) == 0) {
			m.Left = append(m.Left, result)
		}
	}
	return m
}

func onlyWeak(r memory.Result) bool {
	return !slices.ContainsFunc(r.Places, func(p memory.Place) bool { return !p.Role.IsWeak() })
}

// pair is a result and a call that land in the same fields.
type pair struct {
	result, call int
	fields       []string
	score        float64
	// weak is true if those fields say little, and doubtful if the words around the two show them to be different values.
	weak, doubtful bool
}

// findPairs returns the likeliest first.
func findPairs(results, calls []memory.Result) (pairs []pair) {
	fields, isWeak := map[string]*field{}, make([]bool, len(results))
	for r, result := range results {
		isWeak[r] = onlyWeak(result)
		for _, place := range result.Places {
			id := classOf(result.Function) + place.Field
			fields[id] = fields[id].with(r, place, result.Unused)
		}
	}
	for c, call := range calls {
		byResult, callIsWeak := map[int]pair{}, onlyWeak(call)
		for _, place := range call.Places {
			near := split(place.Near)
			for _, h := range fields[classOf(call.Function)+place.Field].candidates(near) {
				weak := place.Role.IsWeak() || h.role.IsWeak()
				// A part of a word cannot stand for the whole, nor for a part of another length.
				isPart := (place.Role == memory.Mixed || h.role == memory.Mixed) && results[h.result].Call != call.Call
				if weak && !callIsWeak && !isWeak[h.result] || isPart {
					continue
				}
				likeness, same := h.compare(near)
				p, known := byResult[h.result]
				if !known || p.doubtful && same {
					p = pair{result: h.result, call: c, weak: true, doubtful: !same}
				}
				if p.doubtful != same {
					p.fields, p.weak = append(p.fields, place.Field), p.weak && weak
					p.score = max(p.score, likeness+weightOf(h.role))
				}
				byResult[h.result] = p
			}
		}
		// A place that comes back takes the value that the call has in its other places.
		standing := sets.New[string]()
		for _, p := range byResult {
			if !results[p.result].Unused && !p.weak && !p.doubtful {
				standing.Insert(p.fields...)
			}
		}
		for _, p := range byResult {
			if !results[p.result].Unused || sets.New(p.fields...).IsSuperset(standing) {
				pairs = append(pairs, p)
			}
		}
	}
	slices.SortFunc(pairs, func(a, b pair) int {
		of := func(p pair) []bool {
			return []bool{results[p.result].Unused, results[p.result].Call != calls[p.call].Call}
		}
		return cmp.Or(compareBools(a.doubtful, b.doubtful), compareBools(a.weak, b.weak), cmp.Compare(b.score, a.score), len(b.fields)-len(a.fields),
			slices.CompareFunc(of(a), of(b), compareBools), a.result-b.result, a.call-b.call)
	})
	return pairs
}

// weightOf lets the value in a Secret win when two become one.
func weightOf(role memory.Role) float64 {
	if role == memory.InSecret {
		return 0.01
	}
	return 0
}

func compareBools(a, b bool) int {
	if a == b {
		return 0
	} else if a {
		return 1
	}
	return -1
}

func split(near []string) (s surroundings) {
	for side, words := range near[:min(len(near), sides)] {
		s[side] = strings.Fields(words)
	}
	return s
}
