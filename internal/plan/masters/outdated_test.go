package masters

import (
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

func TestOutdated(t *testing.T) {
	// A step is "MASTER notes FILES", or "MASTER applies FILES". Files that end in ' say the same as without, and those with ! are broken.
	// "key" replaces the set's key. The last step's master is judged.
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
			reading := Reading{Master: strings.Trim(words[0], "-"), Files: manifest.SealWith(key, words[2]), Faulty: func() bool { return strings.HasSuffix(step, "!") }}
			if l.Masters, outdated = Note(l.Masters, reading); words[1] == "applies" {
				version := manifest.Version{Objects: strings.Trim(words[2], "'")}
				next := l.WithAddons(map[string]ledger.Record{"app": {Files: version, Target: version}})
				next.Masters = Follow(l, next, reading.Files)
				l = next
			}
		}
		if outdated != c.want {
			t.Errorf("%s: outdated is %t: %v", name, outdated, l.Masters)
		}
	}
}
