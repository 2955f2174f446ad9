package ledger

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
)

func recordAt(digest string) Record {
	version := manifest.Version{Objects: digest}
	return Record{Files: version, Target: version, InForce: digest}
}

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
			l := Ledger{Addons: map[string]Record{"dns": {Pause: &Pause{Reason: "a hotfix"}}}}
			for i := range c.addons {
				l.Addons[long(i)] = recordAt(fmt.Sprintf("%016x", i))
			}
			stopped := recordAt("1")
			stopped.StopsRollout = true
			l.Addons["stopped"] = stopped
			for i := range c.unmarked {
				l.Unmarked = append(l.Unmarked, long(i))
			}

			fitted := l.Fit()
			if text := fitted.Encode(); len(text) > maxBytes || (text == l.Encode()) != c.whole {
				t.Errorf("%d bytes have become %d", len(l.Encode()), len(text))
			}
			if record := fitted.Record("stopped"); !reflect.DeepEqual(record, stopped) || !fitted.Paused("dns") {
				t.Errorf("the rollout is stopped at %+v, and dns has %+v", record, fitted.Record("dns"))
			}
			for addon, want := range l.Addons {
				if got := fitted.Record(addon); got.Target != want.Target {
					t.Fatalf("%s has the digest %q, want %q", addon, got.Target, want.Target)
				}
			}
		})
	}
}
