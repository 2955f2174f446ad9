package masters

import (
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

func TestOutdated(t *testing.T) {
	// A step is "MASTER notes FILES", or "MASTER applies FILES". Files that end in ' say the same as without, and those with ! are broken.
	// A third word is its secret. "key" replaces the set's key. The last step's master is judged.
	for name, c := range map[string]struct {
		steps string
		want  bool
	}{
		"the set has moved on":         {"a applies 1; b notes 1; a applies 2; b notes 1", true},
		"twice":                        {"a applies 1; b notes 1; a applies 2; a applies 3; b notes 1", true},
		"by a sync":                    {"a applies 1; - applies 2; a notes 1", true},
		"a sync is never outdated":     {"- applies 1; a applies 2; - notes 1", false},
		"an unknown master":            {"a applies 1; a applies 2; b notes 1", false},
		"the standby is ahead":         {"a applies 1; b notes 2; a applies 1; b notes 2", false},
		"its files have come":          {"a applies 1; b notes 1; a applies 2; b notes 2", false},
		"and were changed back":        {"a applies 1; b notes 1; a applies 2; b notes 2; b notes 1", false},
		"the set has come back":        {"a applies 1; b notes 1; a applies 2; a applies 1; b notes 1", false},
		"only a comment":               {"a applies 1; b notes 1; a applies 1'; b notes 1", false},
		"a comment, and then a change": {"a applies 1; b notes 1; a applies 1'; a applies 2; b notes 1", true},
		"the same files are copied":    {"a applies 1; b notes 1; a applies 2; b notes 1!; b notes 1", true},
		"its secret is the old one":    {"a applies 1 x; b notes 1 x; a applies 1 y; b notes 1 x", true},
		"also once new files come":     {"a applies 1 x; b notes 1 x; a applies 1 y; a applies 2 y; b notes 2 x", true},
		"only the secret has come":     {"a applies 1 x; b notes 1 x; a applies 2 y; b notes 1 y", true},
		"both have come":               {"a applies 1 x; b notes 1 x; a applies 2 y; b notes 2 y", false},
		"the key is lost":              {"a applies 1; b notes 1; a applies 2; key; a applies 2; b notes 1", true},
		"and its files have come":      {"a applies 1; b notes 1; a applies 2; key; a applies 2; b notes 2", false},
	} {
		var l ledger.Ledger
		key, outdated := "first", false
		for step := range strings.SplitSeq(c.steps, "; ") {
			words := strings.Fields(step)
			if len(words) == 1 {
				key = "second"
				continue
			}
			files := manifest.Summary{Digest: words[2], Sensitive: true, Secrets: map[string]string{"token": strings.Join(words[3:], "")}}
			reading := Reading{Master: strings.Trim(words[0], "-"), Inputs: InputsOf(files, key), Faulty: func() bool { return strings.HasSuffix(step, "!") }}
			if l.Masters, outdated = Note(l.Masters, reading); words[1] == "applies" {
				version := manifest.Version{Objects: strings.Trim(words[2], "'") + files.Secrets["token"]}
				next := l.WithAddons(map[string]ledger.Record{"app": {Files: version, Target: version}})
				next.Masters = Follow(l, next, reading.Inputs)
				l = next
			}
		}
		if outdated != c.want {
			t.Errorf("%s: outdated is %t: %v", name, outdated, l.Masters)
		}
	}
}
