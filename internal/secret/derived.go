package secret

import (
	"maps"
	"slices"
	"strings"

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
				if from, to := text.DifferingSpan(line, theirs[i]); to-from >= shortestDerived {
					d.Texts = append(d.Texts, line[from:to])
				}
			}
		}
	}
}

// shortestDerived keeps a port or a short word from being hidden in every message.
const shortestDerived = 8

func scalarText(value tree.Value) string {
	if text, isText := value.(string); isText {
		return text
	}
	return string(tree.Encode(value))
}

// AddDerived makes it known. Unlike a value, it is none of those that Within finds.
func (m *Mask) AddDerived(d Derived) {
	if m == nil || len(d.Lines) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.prepare()
	m.lines.Insert(d.Lines...)
	for _, text := range d.Texts {
		m.addForm(text)
	}
}

// DerivedIn returns the Lines that a manifest has.
func (m *Mask) DerivedIn(manifest []byte) (lines []string) {
	if m.empty() {
		return nil
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	if len(m.lines) == 0 {
		return nil
	}
	o, _ := tree.Decode(manifest)
	rewrite(o, placeOf(o), func(field, text string) string {
		for line := range strings.SplitSeq(text, "\n") {
			if id := lineID(field, line); m.lines.Has(id) {
				lines = append(lines, id)
			}
		}
		return text
	})
	return lines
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
