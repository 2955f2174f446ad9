// Package secret hides the values of Secrets and of secret variables in all that is shown.
package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Hidden stands in for a value.
const Hidden = "(hidden)"

const (
	// window is the length from which any part of a value is hidden, so that one that was cut, folded or escaped is too.
	window = 16
	// shortestPart keeps a line such as "}" from being hidden everywhere.
	shortestPart = 6
)

// Mask knows values, and never forgets one: a rotated secret may still be in the cluster.
// The zero value and nil know none. It is safe for concurrent use.
type Mask struct {
	mu sync.RWMutex
	// parts holds every window of each form of each value, and the forms that are shorter.
	parts   map[string]bool
	lengths []int
	forms   map[string][]string
	// lines holds the Lines of all that is Derived.
	lines      sets.Set[string]
	hasDerived bool
}

// Add makes a value known.
func (m *Mask) Add(value string) {
	if m == nil || value == "" {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.prepare(); m.forms[value] != nil {
		return
	}
	m.forms[value] = slices.Compact(slices.Sorted(slices.Values(formsOf(value))))
	for _, form := range m.forms[value] {
		m.addForm(form)
	}
}

func (m *Mask) prepare() {
	if m.parts == nil {
		m.parts, m.forms, m.lines = map[string]bool{}, map[string][]string{}, sets.New[string]()
	}
}

func (m *Mask) addForm(form string) {
	length := min(len(form), window)
	// Every window of a megabyte would take seconds. Half a window apart, they still cover it.
	step := 1
	if len(form) > 64<<10 {
		step = window / 2
	}
	for at := 0; at < len(form)-length; at += step {
		m.parts[form[at:at+length]] = true
	}
	m.parts[form[len(form)-length:]] = true
	if !slices.Contains(m.lengths, length) {
		m.lengths = append(m.lengths, length)
	}
}

// Within returns the known values of which a text has some form.
func (m *Mask) Within(text []byte) (values []string) {
	if m.empty() {
		return nil
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	for value, forms := range m.forms {
		if slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(text, []byte(form)) }) {
			values = append(values, value)
		}
	}
	return values
}

func formsOf(value string) []string {
	inJSON, _ := json.Marshal(value)
	quoted := strconv.Quote(value)
	forms := []string{value, string(inJSON[1 : len(inJSON)-1]), quoted[1 : len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(value))}
	parts := strings.Split(value, "\n")
	// Inside a longer text, its base64 depends on where it starts. The ends depend on its neighbours too.
	for skipped := range min(3, len(value)) {
		rest := value[skipped:]
		parts = append(parts, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])))
	}
	for _, part := range parts {
		if part = strings.TrimSpace(part); len(part) >= shortestPart {
			forms = append(forms, part)
		}
	}
	return forms
}

func (m *Mask) empty() bool {
	if m == nil {
		return true
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.parts)+len(m.lines) == 0
}

// Text returns the text with every known value hidden.
func (m *Mask) Text(text string) string {
	if m.empty() {
		return text
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	var masked strings.Builder
	hiddenTo := -1
	for at := range len(text) {
		wasHidden := at <= hiddenTo
		for _, length := range m.lengths {
			if at+length <= len(text) && m.parts[text[at:at+length]] {
				hiddenTo = max(hiddenTo, at+length)
			}
		}
		switch {
		case at >= hiddenTo:
			masked.WriteByte(text[at])
		case !wasHidden:
			masked.WriteString(Hidden)
		}
	}
	return masked.String()
}
