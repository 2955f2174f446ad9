package ledger

import (
	"fmt"
	"strings"
	"testing"
)

func TestFitKeepsWhatMatters(t *testing.T) {
	for name, c := range map[string]struct {
		addons, unmarked int
		// whole is true when nothing needs to be cut.
		whole bool
	}{
		"a small set":           {100, 100, true},
		"too many addons":       {8000, 0, false},
		"too many unmarked":     {10, 20_000, false},
		"too many of them both": {8000, 20_000, false},
	} {
		t.Run(name, func(t *testing.T) {
			long := func(i int) string { return fmt.Sprint(strings.Repeat("n", 200), i) }
			l := Ledger{Addons: map[string]Addon{}, Pauses: map[string]Pause{"dns": {Reason: "a hotfix"}}}
			for i := range c.addons {
				l.Addons[long(i)] = Addon{Digest: fmt.Sprintf("%016x", i)}
			}
			stopped := Addon{Digest: "1", Unproven: true}
			l.Addons["stopped"] = stopped
			for i := range c.unmarked {
				l.Unmarked = append(l.Unmarked, long(i))
			}

			fitted := l.Fit()
			if text := fitted.Encode(); len(text) > maxBytes || (text == l.Encode()) != c.whole {
				t.Errorf("%d bytes have become %d", len(l.Encode()), len(text))
			}
			if record, _ := fitted.AddonRecord("stopped"); record != stopped || fitted.Pauses["dns"].Reason == "" {
				t.Errorf("the rollout is stopped at %+v, and the pauses are %v", record, fitted.Pauses)
			}
			for addon, want := range l.Addons {
				if got, _ := fitted.AddonRecord(addon); got.Digest != want.Digest {
					t.Fatalf("%s has the digest %q, want %q", addon, got.Digest, want.Digest)
				}
			}
		})
	}
}
