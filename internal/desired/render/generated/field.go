package generated

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/stored/memory"
)

// This file tells apart the values in one field, by the words around them.

// field holds the results that were in it.
type field struct {
	holders []*holder
	// inUse gives for each word on each side the results in use that have it, and all gives every result. The zero word is everyone's.
	inUse, all map[sideWord]sets.Set[int]
	// byWord finds the holders by their own words, and plain lists those that have none. Both are made when first needed.
	byWord map[string][]*holder
	plain  []*holder
}

type sideWord struct {
	side int
	word string
}

// holder is one place of a result in a field.
type holder struct {
	result int
	role   memory.Role
	unused bool
	near   surroundings
	// own holds the words that no other result has on that side.
	own surroundings
	// alone is true if there is no other.
	alone bool
}

// with takes nil for an empty field.
func (f *field) with(result int, place memory.Place, unused bool) *field {
	if f == nil {
		f = &field{inUse: map[sideWord]sets.Set[int]{}, all: map[sideWord]sets.Set[int]{}}
	}
	h, words := &holder{result: result, role: place.Role, unused: unused, near: split(place.Near)}, []sideWord{{}}
	for side := range h.near {
		for _, word := range h.near[side] {
			words = append(words, sideWord{side, word})
		}
	}
	for _, word := range words {
		if f.all[word] == nil {
			f.all[word], f.inUse[word] = sets.New[int](), sets.New[int]()
		}
		if f.all[word].Insert(result); !unused {
			f.inUse[word].Insert(result)
		}
	}
	f.holders = append(f.holders, h)
	return f
}

// candidates spares a field with many values from comparing each with all.
func (f *field) candidates(near surroundings) []*holder {
	const few = 64
	if f == nil {
		return nil
	}
	if f.byWord == nil {
		f.findOwnWords()
	}
	if len(f.holders) <= few {
		return f.holders
	}
	found := slices.Clone(f.plain)
	for _, word := range slices.Concat(near[:]...) {
		found = append(found, f.byWord[word]...)
	}
	return found
}

// findOwnWords does not let a value that is out of use cast doubt on one that is in use.
func (f *field) findOwnWords() {
	f.byWord = map[string][]*holder{}
	for _, h := range f.holders {
		results := f.inUse
		if h.unused {
			results = f.all
		}
		h.alone = len(results[sideWord{}]) == 1
		for side, words := range h.near {
			h.own[side] = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return len(results[sideWord{side, word}]) > 1 })
		}
		own := slices.Concat(h.own[:]...)
		if h.alone || len(own) == 0 {
			f.plain = append(f.plain, h)
		}
		for _, word := range own {
			f.byWord[word] = append(f.byWord[word], h)
		}
	}
}

// compare says how much a place is like the holder's. same is false if it has none of the nearest words that set the holder apart.
func (h *holder) compare(near surroundings) (likeness float64, same bool) {
	all, nearest := slices.Concat(near[:]...), true
	same = true
	for side, weight := range [sides]float64{1 << 20, 1 << 15, 1 << 10, 1 << 5, 1} {
		// A side counts twice if the words are still on it.
		likeness += weight * (share(h.own[side], near[side]) + share(h.own[side], all) + share(h.near[side], near[side]))
		if nearest && len(h.own[side]) > 0 {
			nearest, same = false, h.alone || share(h.own[side], all) > 0
		}
	}
	// One that is out of use comes back only for the very same item.
	if naming := slices.Concat(h.near[before], h.near[beside], h.near[after], h.near[above][:min(1, len(h.near[above]))]); h.unused && h.alone && len(naming) > 0 {
		same = share(naming, all) == 1
	}
	return likeness, same
}

// share is the part of some words that is among others. Each counts for as much as all those further away, but a number
// for less, since it may be an index.
func share(words, among []string) float64 {
	var found, total float64
	for i, word := range words {
		weight := math.Exp2(-float64(i))
		if isSmallNumber(word) {
			weight /= 8
		}
		if total += weight; slices.Contains(among, word) {
			found += weight
		}
	}
	return found / cmp.Or(total, 1)
}
