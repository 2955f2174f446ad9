package manifest

import (
	"bytes"
	"fmt"
	"iter"
	"maps"

	"github.com/addonmanager/addon-manager/internal/tree"
)

// maxExpansionBytes bounds what the variables add to a whole directory.
const maxExpansionBytes = 64 << 20

// References says how often a text refers to each variable.
type References struct {
	counts    map[string]int
	textBytes int
}

// References finds them in comments too.
func (t Text) References() (r References) {
	if !bytes.Contains(t, []byte(referenceMark)) {
		return r
	}
	r.counts, r.textBytes = map[string]int{}, len(t)
	countReferences(t, r.counts)
	// An alias repeats references, and an escape may spell one.
	if bytes.ContainsAny(t, `*\`) {
		decoded := map[string]int{}
		for document := range YAMLDocuments(t) {
			countReferences(tree.Encode(document.Value), decoded)
		}
		for name, count := range decoded {
			r.counts[name] = max(r.counts[name], count)
		}
	}
	return r
}

// countReferences counts an escaped one under no name, since its text must be changed too.
func countReferences(text []byte, counts map[string]int) {
	for at := reference.FindSubmatchIndex(text); at != nil; at = reference.FindSubmatchIndex(text) {
		name := string(text[at[2]:at[3]])
		if text[at[0]+1] == '$' {
			name = ""
		}
		counts[name]++
		text = text[at[1]:]
	}
}

// Any is false for a text that variables leave as it is.
func (r References) Any() bool { return len(r.counts) > 0 }

// Names yields the variables in no order.
func (r References) Names() iter.Seq[string] { return maps.Keys(r.counts) }

// Allowance is what the variables may still add to a directory. The zero value has all of it.
type Allowance struct{ spent int }

// Spend must be called before the references are replaced. A text that would go over the limit costs nothing,
// and nor does one that grows by less than its own size. So only the files that cause the trouble fail.
func (a *Allowance) Spend(r References, v *Variables) error {
	added := -r.textBytes
	for name, count := range r.counts {
		added += count * len(v.ByName[name].Text)
	}
	if added > maxExpansionBytes-a.spent {
		return fmt.Errorf("with this file, the variables of the directory expand to more than %d MiB", maxExpansionBytes>>20)
	}
	a.spent += max(added, 0)
	return nil
}
