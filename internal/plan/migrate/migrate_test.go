package migrate_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan/hold"
	"github.com/addonmanager/addon-manager/internal/plan/migrate"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

func migrated(t *testing.T, fields string) ledger.Ledger {
	l, err := ledger.Decode(`{"version":1,` + fields + `}`)
	if err != nil {
		t.Fatal(err)
	}
	return migrate.Ledger(l, &manifest.Desired{})
}

func TestWhetherAChartOfTheLastReleaseIsInstalled(t *testing.T) {
	const applied, partial = `"addons":{"a":{"digest":"d"}}`, `"addons":{"a":{"digest":"d","partial":true}}`
	for fields, want := range map[string]bool{
		applied: true,
		partial: false,
		partial + `,"histories":{"a":{"id":"h"}}`:                                                                             true,
		partial + `,"hooks":{"a":{"version":"d","phase":"post"}}`:                                                             false,
		partial + `,"hooks":{"a":{"version":"d","phase":"pre","upgrade":true}}`:                                               true,
		applied + `,"hooks":{"a":{"version":"d","phase":"done"}}`:                                                             true,
		applied + `,"hooks":{"a":{"version":"e","phase":"done"}},"histories":{"a":{"id":"h","rollback":{"to":1,"from":"e"}}}`: true,
	} {
		chart := migrated(t, fields+`,"removals":{"a":{"release":"ns/db"}}`).Addons["a"].Chart
		if *chart != (ledger.Chart{Release: "db", Namespace: "ns", Installed: want}) {
			t.Errorf("%s gives %+v", fields, chart)
		}
	}
}

func TestAPlainApprovalLiftsTheSameHolds(t *testing.T) {
	entry := migrated(t, `"stale":{"u":{"object":"o","staleSince":"2026-01-02T03:04:05Z","approved":true}}`).Stale["u"]
	if entry.Approved || !slices.Equal(entry.Lifted, hold.Routine()) {
		t.Errorf("got %+v", entry)
	}
}

// The last release changes the digests, and keeps the fields that it does not know.
func TestWhatTheLastReleaseHasOutdatedIsNotBelieved(t *testing.T) {
	record := migrated(t, `"addons":{"a":{"digest":"v3","versions":{"v2":{"sealed":"k.s"}},"inForce":{"v2":"v1"}}}`).Addons["a"]
	if want := (manifest.Version{Objects: "v3"}); record.Files != want || record.Target != want || record.InForce != "v3" {
		t.Errorf("got %+v", record)
	}

	inHook := ledger.Record{Target: manifest.Version{Objects: "v2"}, InForce: "v1", Hooks: ledger.HookRun{Phase: ledger.PreHooks}}
	stored := (&ledger.Ledger{Addons: map[string]ledger.Record{"a": inHook}}).Encode()
	for phase, want := range map[string]string{"pre": "v1", "done": "v2"} {
		l, _ := ledger.Decode(strings.Replace(stored, `"phase":"pre"`, `"phase":"`+phase+`"`, 1))
		if got := l.Addons["a"].InForce; got != want {
			t.Errorf("with the hooks %s, %s is in force", phase, got)
		}
	}
}
