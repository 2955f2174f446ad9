package plan_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// in returns a Deployment in a given file.
func in(addon, name string) spec {
	return spec{Kind: "Deployment", Name: name, Addon: addon, Mode: "Reconcile"}
}

func (s spec) broken() spec { s.Broken = true; return s }

func (s spec) ofDNS() spec { s.App = "dns"; return s }

func (s spec) replacing(name string) spec { s.Replaces = name; return s }

func numbered(prefix string, count int) (specs []spec) {
	for i := range count {
		specs = append(specs, in("folder", fmt.Sprint(prefix, i)))
	}
	return specs
}

// wait lets time pass, with a pass each quarter of a grace.
func (w *world) wait(duration time.Duration) {
	for end := w.now.Add(duration); w.now.Before(end); {
		w.pass()
		w.settleAll()
		w.now = w.now.Add(grace / 4)
	}
}

func (w *world) names() string {
	var names []string
	for id := range w.live {
		names = append(names, strings.TrimPrefix(id, "Deployment/"))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestWhatIsLeftAfterAHistory(t *testing.T) {
	type step struct {
		files []spec
		lasts time.Duration
	}
	const brief, long = grace / 2, 4 * grace
	other, six := app("other"), numbered("a", 6)
	refused := spec{Kind: "Deployment", Name: "a5-new", Addon: "folder", Mode: "-"}
	for reason, c := range map[string]struct {
		steps []step
		want  string
	}{
		"a hold that lapses for a moment prunes nothing": {[]step{
			{[]spec{other, in("dns", "v1")}, long}, {[]spec{other, in("dns", "v2").broken()}, long}, {[]spec{other}, brief},
		}, "other v1 v2"},
		"nor does a file that breaks in the grace": {[]step{
			{[]spec{other, in("dns", "v1")}, long}, {[]spec{other}, brief}, {nil, brief}, {[]spec{other}, brief + grace/4},
		}, "other v1"},
		"a neighbour excuses nothing":        {[]step{{six, long}, {six[:1], long}}, "a0 a1 a2 a3 a4 a5"},
		"nor does one that came long before": {[]step{{six[1:], long}, {six, long}, {six[:1], long}}, "a0 a1 a2 a3 a4 a5"},
		"nor does a stranger that came just before": {[]step{
			{six, long}, {append(numbered("a", 6), in("folder", "stranger")), brief}, {append(numbered("a", 2), in("folder", "stranger")), long},
		}, "a0 a1 a2 a3 a4 a5 stranger"},
		"nor one that came while its chain had a replacement": {[]step{
			{six, long}, {append(numbered("a", 5), in("folder", "a5-new").broken()), long},
			{append(numbered("a", 5), in("folder", "a5-new").broken(), in("folder", "stranger")), long}, {[]spec{in("folder", "stranger")}, long},
		}, "a0 a1 a2 a3 a4 a5 a5-new stranger"},
		"or one that was never created": {[]step{
			{six, long}, {append(numbered("a", 5), refused), long}, {append(numbered("a", 5), refused, in("folder", "stranger")), long},
			{[]spec{in("folder", "stranger")}, long},
		}, "a0 a1 a2 a3 a4 a5 stranger"},
		"a newcomer excuses the one that it is most like, and no more": {[]step{
			{six, long}, {[]spec{in("folder", "a3-new")}, long},
		}, "a0 a1 a2 a3-new a4 a5"},
		"a file that comes back excuses nothing": {[]step{{six, long}, {[]spec{other}, long}, {[]spec{other, six[0]}, long}}, "a0 a1 a2 a3 a4 a5 other"},
		"nor does a revert of one": {[]step{
			{six, long}, {slices.Concat([]spec{{Kind: "Deployment", Name: "b0", Addon: "folder", Mode: "-"}}, six[1:]), long}, {six, brief}, {six[:1], long},
		}, "a0 a1 a2 a3 a4 a5"},
		"a rename of them all is no loss": {[]step{{six, long}, {numbered("b", 6), long}}, "b0 b1 b2 b3 b4 b5"},
		"nor is its reversal":             {[]step{{six, long}, {numbered("b", 6), brief}, {six, long}}, "a0 a1 a2 a3 a4 a5"},
		"a chain holds its first version": {[]step{
			{[]spec{in("a", "v1")}, long}, {[]spec{in("b", "v2").replacing("v1").broken()}, long}, {[]spec{in("c", "v3").replacing("v2").broken()}, long},
		}, "v1 v2 v3"},
		"though the next was added long before it was removed": {[]step{
			{[]spec{in("a", "v1").ofDNS()}, long}, {[]spec{in("a", "v1").ofDNS(), in("c", "v2").ofDNS().broken()}, long},
			{[]spec{in("c", "v2").ofDNS().broken()}, long},
			{[]spec{in("b", "v3").replacing("v2").broken()}, long},
		}, "v1 v2 v3"},
		"and ends with one": {[]step{
			{[]spec{in("a", "v1")}, long}, {[]spec{in("a", "v2").broken()}, long}, {[]spec{in("a", "v3").broken()}, long},
			{[]spec{in("a", "v4").broken()}, long}, {[]spec{in("a", "v5").broken()}, long}, {[]spec{in("b", "v6").replacing("v5")}, long},
		}, "v6"},
		"through a version that was never created": {[]step{
			{[]spec{in("a", "v1")}, long}, {[]spec{{Kind: "Deployment", Name: "v2", Addon: "b", Mode: "-", Replaces: "v1"}}, long},
			{[]spec{in("c", "v3").replacing("v2").broken()}, long},
		}, "v1 v3"},
		"the successor's whole addon must work": {[]step{
			{[]spec{in("a", "v1")}, long}, {[]spec{in("b", "v2").replacing("v1"), in("b", "helper").broken()}, long},
		}, "helper v1 v2"},
	} {
		t.Run(reason, func(t *testing.T) {
			w := newWorld(filepath.Join(t.TempDir(), "addons"))
			w.LimitPercent = 30
			for _, s := range c.steps {
				w.specs = s.files
				w.wait(s.lasts)
			}
			if got := w.names(); got != c.want {
				t.Errorf("got %s, want %s: %+v", got, c.want, w.plan().Report.Stale)
			}
		})
	}
}

func TestRecordsOfTheFirstRelease(t *testing.T) {
	for rule, want := range map[int]int{report.RuleGrace: pruned, report.RuleSuccessors: report.RuleGrace} {
		w := newWorld(filepath.Join(t.TempDir(), "addons"))
		w.install(app("old"))
		w.install(in("old", "new"))
		w.pass()
		for uid, record := range w.ledger.Stale {
			w.ledger.Stale[uid] = ledger.Stale{Since: w.now.Add(-grace), Object: record.Object, Rule: rule, Successors: record.Successors}
		}
		if got := fateOf(w.plan(), "old"); got != want {
			t.Errorf("after rule %d: got %d, want %d", rule, got, want)
		}
	}
}

func TestFirstGraceIsNoFailure(t *testing.T) {
	w := newWorld(filepath.Join(t.TempDir(), "addons"))
	w.install(app("old"))
	w.install(in("old", "new").broken())
	for _, want := range []int{report.RuleGrace, report.RuleSuccessors} {
		p := w.plan()
		if fateOf(p, "old") != want || p.Held != (want == report.RuleSuccessors) || !p.Report.Stale[0].PruneAt.IsZero() {
			t.Errorf("held: %t, with %+v", p.Held, p.Report.Stale)
		}
		w.now = p.RequeueAt
	}
}

func TestDefaultNamespace(t *testing.T) {
	files := fstest.MapFS{"a.yaml": {Data: []byte("{apiVersion: v1, kind: Secret, metadata: {name: a}}")}}
	bind := func(namespace string) *manifest.Desired {
		return desired.Load(desired.Config{FS: files, Namespace: namespace, Set: "a"}, served)
	}
	firstRelease := ledger.Ledger{Namespaces: []string{"elsewhere", "old"}, Addons: map[string]ledger.Record{"a": {Target: manifest.Version{Objects: bind("old").Addons[0].UnsealedDigest}}}}
	for _, c := range []struct {
		keep   bool
		stored ledger.Ledger
		want   string
	}{
		{true, ledger.Ledger{}, "context"},
		{true, ledger.Ledger{Namespace: "old"}, "old"},
		{false, ledger.Ledger{Namespace: "old"}, "context"},
		{true, firstRelease, "old"},
	} {
		if got := plan.DefaultNamespace(model.Options{Namespace: "context", KeepNamespace: c.keep}, c.stored, bind); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// withNodes makes each DaemonSet want as many nodes as the digit in its name says.
func (w *world) withNodes() {
	for id, fields := range w.live {
		if i := strings.IndexAny(id, "123456789"); i >= 0 && fields["kind"] == "DaemonSet" {
			for _, count := range []string{"desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberReady", "numberAvailable"} {
				tree.Set(fields, int64(id[i]-'0'), "status", count)
			}
		}
	}
}

func TestNodesAreNotLost(t *testing.T) {
	agent := func(name string) spec { return spec{Kind: "DaemonSet", Name: name, Addon: "a", Mode: "Reconcile"} }
	for reason, steps := range map[string][][]spec{
		"two are merged into one":       {{agent("amd1"), agent("wide4")}, {agent("amd1-new")}},
		"a leftover takes the newcomer": {{agent("wide4"), {Kind: "StatefulSet", Name: "wide", Addon: "a", Mode: "Reconcile"}}, {agent("wide4")}, {agent("wide4"), agent("wide1")}, {agent("wide1")}},
	} {
		w := newWorld(filepath.Join(t.TempDir(), "addons"))
		for _, specs := range steps {
			w.install(specs...)
			w.withNodes()
			w.now = w.now.Add(time.Second)
		}
		w.pass()
		w.now = w.now.Add(2 * grace)
		if p := w.plan(); fateOf(p, "wide4") != report.RuleSuccessors {
			t.Errorf("%s: %+v", reason, p.Report.Stale)
		}
	}
}

func TestInheritedVersionKeepsItsChain(t *testing.T) {
	w := newWorld(filepath.Join(t.TempDir(), "addons"))
	w.put(in("a", "v1").document())
	w.settleAll()
	for _, next := range []spec{{Kind: "Deployment", Name: "v2", Addon: "b", Mode: "-", Replaces: "v1"}, in("b", "v3").broken()} {
		w.specs = []spec{next}
		w.wait(2 * grace)
	}
	if got := w.names(); got != "v1 v3" {
		t.Errorf("got %s", got)
	}
}

func TestApprovalOfOneReleasesNoOtherOfAMassDeletion(t *testing.T) {
	w := newWorld(filepath.Join(t.TempDir(), "addons"))
	six := numbered("a", 6)
	for _, c := range []struct {
		files   []spec
		approve string
		want    string
	}{
		{six, "", "a0 a1 a2 a3 a4 a5"},
		{six[:2], "a5", "a0 a1 a2 a3 a4"},
		{six[:2], "a4", "a0 a1 a2 a3"},
		// With a file back, what is lost in all is no mass.
		{six[:3], "", "a0 a1 a2"},
	} {
		w.specs = c.files
		w.pass()
		for uid, record := range w.ledger.Stale {
			if strings.HasSuffix(record.Object, "/"+c.approve) {
				record.Lifted = []report.HoldKind{report.HoldMass}
				w.ledger.Stale[uid] = record
			}
		}
		w.wait(3 * grace)
		if got := w.names(); got != c.want {
			t.Fatalf("got %s, want %s", got, c.want)
		}
	}
}
