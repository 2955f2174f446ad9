package secret

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Derived is what depends on a secret in some objects, in whatever form.
type Derived struct {
	// Lines holds the digest of each such line of a field, with its place.
	Lines []string
	// Texts holds the parts of those lines that are long enough to be known in a message.
	Texts []string
}

// placeOf starts the fields of an object. A manifest may lack the namespace.
func placeOf(o tree.Map) string {
	return tree.String(o, "kind") + "/" + tree.String(o, "metadata", "name")
}

func lineID(field, line string) string { return object.Digest(field, line) }

// Add compares an object with the one that other secrets give, which is nil if it is not known. shown is the object as it
// is applied. A line is left to the Mask if literal explains its difference, so that the rest of it can be read.
func (d *Derived) Add(shown, real, altered tree.Map, literal *strings.Replacer) {
	shown = maps.Clone(shown)
	// Names are shown everywhere.
	shown["metadata"] = maps.Clone(tree.MapAt(shown, "metadata"))
	place := placeOf(shown)
	delete(tree.MapAt(shown, "metadata"), "name")
	delete(tree.MapAt(shown, "metadata"), "namespace")
	for key, value := range shown {
		if key != "kind" && key != "apiVersion" && (!IsSecret(tree.String(shown, "kind")) || key == "metadata") {
			d.add(value, real[key], altered[key], place+"/"+key, literal)
		}
	}
	slices.Sort(d.Lines)
	d.Lines = slices.Compact(d.Lines)
}

func (d *Derived) add(shown, real, altered tree.Value, field string, literal *strings.Replacer) {
	switch node := shown.(type) {
	case nil:
	case tree.Map:
		for key, child := range node {
			theirs, found := tree.MapAt(altered)[key]
			if !found && tree.MapAt(altered) != nil {
				d.Lines = append(d.Lines, lineID(field+"/", key))
			}
			d.add(child, tree.MapAt(real)[key], theirs, field+"/"+key, literal)
		}
	case tree.List:
		ours, theirs := tree.ListAt(real), tree.ListAt(altered)
		for i, item := range node {
			if len(ours) == len(node) && len(theirs) == len(node) {
				d.add(item, ours[i], theirs[i], field, literal)
			} else {
				d.add(item, nil, nil, field, literal)
			}
		}
	default:
		lines, ours, theirs := strings.Split(scalarText(shown), "\n"), strings.Split(scalarText(real), "\n"), strings.Split(scalarText(altered), "\n")
		_, isText := shown.(string)
		if !isText {
			field += notText
		}
		for i, line := range lines {
			if len(ours) != len(lines) || len(theirs) != len(lines) || altered == nil {
				d.Lines = append(d.Lines, lineID(field, line))
			} else if ours[i] != theirs[i] && (!isText || literal.Replace(line) != theirs[i]) {
				d.Lines = append(d.Lines, lineID(field, line))
				// The ends of two hashes may be the same by chance.
				from, to := text.DifferingSpan(line, theirs[i])
				d.AddText(line[len(strings.TrimRightFunc(line[:from], isInWord)) : len(line)-len(strings.TrimLeftFunc(line[to:], isInWord))])
			}
		}
	}
}

func isInWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// AddText passes over a port or a short word, which would be hidden in every message.
func (d *Derived) AddText(text string) {
	const shortest = 8
	if len(text) >= shortest {
		d.Texts = append(d.Texts, text)
	}
}

func scalarText(value tree.Value) string {
	if text, isText := value.(string); isText {
		return text
	}
	return string(tree.Encode(value))
}

// AddDerived makes it known. Unlike a value, it is none of those that Within finds.
func (m *Mask) AddDerived(d Derived) {
	if m == nil || len(d.Lines)+len(d.Texts) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.prepare()
	m.hasDerived = true
	m.lines.Insert(d.Lines...)
	for _, text := range d.Texts {
		m.addForm(text)
	}
}

// DerivedIn returns the Lines that hide in a manifest all that the values which Within finds do not.
func (m *Mask) DerivedIn(manifest []byte) (lines []string) {
	if !m.knowsDerived() {
		return nil
	}
	o, _ := tree.Decode(manifest)
	o = hideSecret(o, nil)
	rewrite(o, placeOf(o), func(field, text string) string {
		for line := range strings.SplitSeq(text, "\n") {
			if masked := m.field(field, line); masked != line && (masked == Hidden || len(m.Within([]byte(line))) == 0) {
				lines = append(lines, lineID(field, line))
			}
		}
		return text
	})
	return lines
}

func (m *Mask) knowsDerived() bool {
	if m == nil {
		return false
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.hasDerived
}

// field returns a field's text with all hidden that is a secret or derived from one.
func (m *Mask) field(field, text string) string {
	lines := strings.Split(text, "\n")
	m.mu.RLock()
	for i, line := range lines {
		if len(m.lines) > 0 && line != "" && m.lines.Has(lineID(field, line)) {
			lines[i] = Hidden
		}
	}
	m.mu.RUnlock()
	return m.literal(field, strings.Join(lines, "\n"))
}
