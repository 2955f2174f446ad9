package generated

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// This file finds generated values within a text, and what stands around each.

// The sides of a place, from the one that says most about it.
const (
	// before is the words before it on its line, and the keys that lead to it within a text.
	before = iota
	// beside is the other fields of its element of a list.
	beside
	after
	// above is the lines before it, and the start of a line that has several values.
	above
	below
	sides
)

// surroundings holds the words on each side, the nearest first. They tell apart the values in one field.
type surroundings [sides][]string

// mostWords bounds one side.
const mostWords = 12

// stored has digests, since a word may be another secret. A small number stays as it is.
func (s surroundings) stored() (near []string) {
	for side, words := range s {
		var marks []string
		for _, word := range words[:min(len(words), mostWords)] {
			if !isSmallNumber(word) {
				word = "w" + object.Digest(word)[:6]
			}
			marks = append(marks, word)
		}
		if len(marks) > 0 {
			near = append(append(near, make([]string, side-len(near))...), strings.Join(marks, " "))
		}
	}
	return near
}

func isSmallNumber(word string) bool { return len(word) <= 3 && strings.Trim(word, "0123456789") == "" }

// wordPattern keeps base64 in one piece.
var wordPattern = regexp.MustCompile(`[+/]*[\pL\d][\pL\d+/]*`)

func wordsOf(text string) []string { return wordPattern.FindAllString(text, -1) }

// word is one of a text, with the probes in which it differs and the calls that it depends on.
type word struct {
	text             string
	line, start, end int
	differing, calls []int
}

func (l *locator) compareTexts(content string, variants []variant, at position) {
	lines := strings.Split(content, "\n")
	var words []word
	// first holds the index of each line's first word.
	first := make([]int, len(lines)+1)
	for i, line := range lines {
		for _, span := range wordPattern.FindAllStringIndex(line, -1) {
			words = append(words, word{text: line[span[0]:span[1]], line: i, start: span[0], end: span[1]})
		}
		first[i+1] = len(words)
	}
	var unplaced []int
	for _, v := range variants {
		theirs, placed := strings.Split(tree.String(v.value), "\n"), false
		for i := 0; i < len(lines) && len(theirs) == len(lines); i++ {
			placed = markDifferences(words[first[i]:first[i+1]], lines[i], theirs[i], v.probe) || placed
		}
		if !placed {
			unplaced = append(unplaced, v.probe)
		}
	}
	l.add(at, unplaced, content)
	for i := range words {
		words[i].calls = l.blame(words[i].differing)
	}
	var values []span
	for start, end := 0, 0; start < len(words); start = end {
		for end < len(words) && slices.Equal(words[end].calls, words[start].calls) {
			end++
		}
		if len(words[start].calls) > 0 {
			values = append(values, span{start, end})
		}
	}
	for len(values) > 0 {
		line, count := words[values[0].start].line, 1
		for count < len(values) && words[values[count].start].line == line {
			count++
		}
		items := itemsOf(values[:count], words, lines[line])
		for rank, value := range values[:count] {
			here := at.among(words, value, items[rank])
			// The words that start a line name all the values on it.
			for i := max(first[line], values[0].start-mostWords); i < values[0].start && count > 1; i++ {
				here.near[above] = slices.Concat([]string{words[i].text + "#" + strconv.Itoa(rank)}, here.near[above])
			}
			last := words[value.end-1]
			l.land(here, last.calls, strings.Join(lines[line:last.line+1], "\n"), last.text)
		}
		values = values[count:]
	}
}

// span is some words in a row, by their indexes.
type span struct{ start, end int }

// itemsOf gives each value of a line the words of its own item, if one separator stands between each two.
func itemsOf(values []span, words []word, line string) []span {
	items, last := slices.Repeat([]span{{0, len(words)}}, len(values)), len(values)-1
	for i := range last {
		if cut := cutBetween(words, values[i].end, values[i+1].start, line); cut >= 0 {
			items[i].end, items[i+1].start = cut, cut
		}
	}
	// The first and the last are no longer than their neighbours: the rest belongs to the line.
	if last > 0 && items[1].start > 0 {
		items[0].start = values[0].start - (values[1].start - items[1].start)
	}
	if last > 0 && items[last].start > 0 {
		items[last].end = values[last].end + items[last-1].end - values[last-1].end
	}
	return items
}

// cutBetween returns the word between two others that comes after the only separator, or -1.
func cutBetween(words []word, from, to int, line string) int {
	for _, separator := range []string{";", ",", " "} {
		var cuts []int
		for i := from; i <= to; i++ {
			if strings.Contains(line[words[i-1].end:words[i].start], separator) {
				cuts = append(cuts, i)
			}
		}
		if len(cuts) == 1 {
			return cuts[0]
		} else if len(cuts) > 1 {
			break
		}
	}
	return -1
}

// markDifferences reports whether any word of a line differs.
func markDifferences(words []word, ours, theirs string, probe int) (found bool) {
	if ours == theirs {
		return false
	}
	from, to := text.DifferingSpan(ours, theirs)
	for i, w := range words {
		if w.end >= from && w.start <= to && (len(ours) != len(theirs) || w.text != theirs[w.start:w.end]) {
			words[i].differing, found = append(w.differing, probe), true
		}
	}
	return found
}

// among adds the words around a value. They end at a blank line, and at what belongs to another generated value.
func (at position) among(words []word, value, item span) position {
	var found surroundings
	start, end := value.start, value.end
	for _, way := range []struct{ from, step, onLine, beyond int }{{start, -1, before, above}, {end - 1, 1, after, below}} {
		for i := way.from + way.step; i >= 0 && i < len(words) && len(found[way.beyond]) < 2*mostWords; i += way.step {
			w, side := words[i], way.beyond
			if w.line == words[way.from].line {
				side = way.onLine
			}
			if (w.line-words[i-way.step].line)*way.step > 1 {
				break
			}
			if len(w.differing) > 0 {
				// The rest of that line is about that value.
				for j := i - way.step; side == way.beyond && words[j].line == w.line; j -= way.step {
					found[side] = found[side][:len(found[side])-1]
				}
				break
			}
			if side == way.beyond || i >= item.start && i < item.end {
				found[side] = append(found[side], w.text)
			}
		}
	}
	// What follows a row of bare values says nothing of the last: another may be added to it.
	if start > 0 && len(words[start-1].differing) > 0 && len(found[after]) == 0 {
		found[below] = nil
	}
	for side := range found {
		at.near[side] = slices.Concat(found[side], at.near[side])
	}
	return at
}
