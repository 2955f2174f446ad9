package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

func TestRoundsOfAnUpgrade(t *testing.T) {
	f := newFixture(t)
	e := f.install(deployment("old"), core("ConfigMap", "old-settings"))
	f.write(deployment("new"), core("ConfigMap", "new-settings"), core("Namespace", "space"))
	changes := f.pass(e).Report.Changes
	f.wantCalls(
		"may write", "reload ledger", "record version", "save ledger", "create space", "create new-settings", "create new",
		"may write", "refresh", "reload ledger", "save ledger", "prune old", "prune old-settings",
		"may write", "save ledger")
	if len(changes) != 5 {
		t.Errorf("the changes are %v", changes)
	}
	f.clock.Step(time.Hour)
	f.pass(e)
	f.cluster.calls = nil
	f.pass(e)
	f.wantCalls()
}

func TestDefinitionsHaveARoundOfTheirOwn(t *testing.T) {
	f := newFixture(t)
	f.write(deployment("app"), `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: crd}}`)
	f.pass(f.engine())
	f.wantCalls("may write", "reload ledger", "save ledger", "create crd", "await definitions", "may write", "reload ledger", "create app", "may write")
}

func TestNoDeletionOnGroundsThatChanged(t *testing.T) {
	pause := func(f *fixture) {
		paused := f.cluster.ledger.Ledger
		paused.Pause = &ledger.Pause{}
		f.cluster.store(paused)
	}
	for name, c := range map[string]struct {
		during string
		change func(*fixture)
	}{
		"the manifest came back":       {"refresh", func(f *fixture) { f.write(deployment("new"), deployment("old")) }},
		"a file broke":                 {"refresh", func(f *fixture) { f.write("{") }},
		"the successor broke":          {"refresh", func(f *fixture) { f.cluster.breakWorkload("new") }},
		"a pause that no watch showed": {"reload ledger", pause},
		"a pause just before the save": {"save ledger", pause},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			e := f.install(deployment("new"), deployment("old"))
			f.write(deployment("new"))
			f.cluster.on[c.during] = once(succeeding(func() { c.change(f) }))
			f.pass(e)
			if f.count(c.during) == 0 || f.count("prune old") > 0 {
				t.Errorf("the calls are %q", f.cluster.calls)
			}
		})
	}
}

func TestEveryDeletionIsConfirmed(t *testing.T) {
	f := newFixture(t)
	e := f.install(deployment("new"), deployment("a"), deployment("b"))
	f.write(deployment("new"), deployment("b"))
	f.cluster.on["refresh"] = once(succeeding(func() { f.write(deployment("new")) }))
	f.pass(e)
	f.wantCalls("may write", "refresh", "reload ledger", "refresh", "reload ledger", "record version", "save ledger", "prune a", "prune b", "may write", "save ledger")
}

func TestFailureBeforeARoundStopsIt(t *testing.T) {
	for _, failing := range []string{"may write", "refresh", "reload ledger"} {
		f := newFixture(t)
		e := f.install(deployment("new"), deployment("old"))
		f.write(deployment("new"))
		fault := errors.New("no")
		f.cluster.on[failing] = func() error { return fault }
		if _, err := e.runPass(t.Context()); !errors.Is(err, fault) || f.count("prune old") > 0 {
			t.Errorf("when %q fails: got %v after %q", failing, err, f.cluster.calls)
		}
	}
}

func TestLedgerThatCannotBeWrittenStopsOnlyDeletions(t *testing.T) {
	f := newFixture(t)
	f.Options.Grace = time.Minute
	e := f.install(deployment("old"))
	f.write(deployment("new"))
	f.pass(e)

	f.cluster.on["save ledger"] = func() error { return errors.New("500") }
	f.clock.Step(time.Hour)
	f.write(deployment("new"), core("ConfigMap", "fix"))
	if planned := f.pass(e); f.count("create fix") != 1 || len(planned.Report.Failures) != 1 || planned.RequeueAt.IsZero() {
		t.Errorf("the failures are %v after %q", planned.Report.Failures, f.cluster.calls)
	}

	// The stored ledger does not know that the grace was broken.
	clear(f.cluster.on)
	if stale := f.pass(e).Report.Stale; len(stale) != 1 || !stale[0].PruneAt.Equal(f.clock.Now().Add(time.Minute)) {
		t.Errorf("the stale objects are %v after %q", stale, f.cluster.calls)
	}
}

func TestFailedWriteBacksOff(t *testing.T) {
	for fault, triesInAPass := range map[error]int{errors.New("500"): 1, model.ErrOutdated: 3} {
		f := newFixture(t)
		e := f.engine()
		f.write(deployment("app"), deployment("other"))
		f.cluster.on["create app"] = func() error { return fault }
		var delays []time.Duration
		for range 10 {
			f.cluster.calls = nil
			planned := f.pass(e)
			f.clock.Step(statusInterval - time.Millisecond)
			if tries := f.count("create app"); tries != triesInAPass || len(planned.Report.Failures) != 1 {
				t.Fatalf("%v: %d tries, and the failures %v", fault, tries, planned.Report.Failures)
			}
			if f.pass(e); f.count("create app") != triesInAPass {
				t.Fatalf("%v: it is tried again before its time", fault)
			}
			delays = append(delays, planned.RequeueAt.Sub(planned.Report.Time))
			f.clock.SetTime(planned.RequeueAt.Truncate(time.Second).Add(time.Second))
		}
		if delays[0] > time.Second || delays[9] < 30*time.Second || delays[9] > time.Minute {
			t.Errorf("%v: the delays are %v", fault, delays)
		}
		if len(f.cluster.live) != 1 {
			t.Errorf("%v: the other object is not applied", fault)
		}
	}
}

func TestPassEndsInAClusterThatNeverHoldsStill(t *testing.T) {
	f := newFixture(t)
	e := f.engine()
	f.write(deployment("app"))
	f.cluster.on["save ledger"] = succeeding(func() {
		f.cluster.store(ledger.Ledger{Addons: map[string]ledger.Record{fmt.Sprint(len(f.cluster.calls)): {Pause: &ledger.Pause{}}}})
	})
	if planned := f.pass(e); f.count("save ledger") != maxRounds || planned.RequeueAt.IsZero() || f.count("create app") > 0 {
		t.Errorf("requeued at %v after %q", planned.RequeueAt, f.cluster.calls)
	}
}

func TestFailedReadIsShown(t *testing.T) {
	f := newFixture(t)
	e := f.install(deployment("a"), deployment("b"))
	f.cluster.breakWorkload("a")
	f.cluster.breakWorkload("b")
	f.cluster.factsErr = errors.New("the server's words")
	warnings := f.pass(e).Report.Warnings
	if len(warnings) != 2 || warnings[0].Object.Name != "a" || !strings.Contains(warnings[0].Message, "the server's words") {
		t.Errorf("want one warning for pods and one for events: %v", warnings)
	}
	f.cluster.factsErr = nil
	if warnings := f.pass(e).Report.Warnings; len(warnings) != 0 {
		t.Errorf("they stay: %v", warnings)
	}
}

func TestFightIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	e := f.install(core("ConfigMap", "app"))
	for _, pause := range []time.Duration{time.Minute, 2 * time.Minute} {
		f.cluster.calls = nil
		var planned *plan.Plan
		for range 8 {
			clear(f.cluster.live)
			planned = f.pass(e)
		}
		if f.count("create app") != 5 || len(planned.Report.Failures) != 1 {
			t.Fatalf("the calls are %q", f.cluster.calls)
		}
		f.clock.Step(pause - time.Second)
		if f.pass(e); len(f.cluster.live) != 0 {
			t.Fatalf("it is repaired within %s", pause)
		}
		f.clock.Step(2 * time.Second)
	}
}

func TestDebugLogSaysWhyAndWhat(t *testing.T) {
	f := newFixture(t)
	f.Options.Grace = time.Hour
	e := f.install(deployment("old"))
	f.log.Reset()
	f.write(deployment("new"))
	f.cluster.changed(object.Key{Kind: object.Pod, Namespace: "a", Name: "b"})
	f.pass(e)
	var got []string
	for line := range strings.Lines(f.log.String()) {
		var record struct{ Level, Object, Reason string }
		must(0, json.Unmarshal([]byte(line), &record))
		got = append(got, record.Level+" "+cmp.Or(record.Object, strings.Fields(record.Reason)[0]))
	}
	if want := []string{"DEBUG Pod/a/b", "DEBUG Deployment/default/new", "DEBUG Deployment/default/old", "DEBUG 1"}; !slices.Equal(got, want) {
		t.Errorf("got %s", &f.log)
	}
}
