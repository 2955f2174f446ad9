package plan_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
)

const (
	pruned   = 0
	notStale = -1
)

func fateOf(p *plan.Plan, name string) int {
	deleted := slices.ContainsFunc(p.Actions, func(a *model.Action) bool { return a.Deletes() && a.Key.Name == name })
	for _, stale := range p.Report.Stale {
		if stale.Object.Name == name && deleted == (stale.Rule == pruned) {
			return stale.Rule
		}
	}
	if deleted {
		return -2
	}
	return notStale
}

func TestPruneRules(t *testing.T) {
	set := func(value tree.Value, path ...string) func(*world) {
		return func(w *world) { tree.Set(w.live["Deployment/old"], value, append([]string{"metadata"}, path...)...) }
	}
	unmark := func(w *world) { set(nil, "annotations")(w); set(nil, "labels", object.SetLabel)(w) }
	successor := func(s spec) func(*world) {
		return func(w *world) { w.specs = append(w.specs, s); w.pass(); w.settleAll(); w.pass() }
	}
	orphans := func(count int) func(*world) {
		return func(w *world) {
			for _, name := range []string{"a", "b", "c"}[:count] {
				w.put(app(name).document())
			}
		}
	}
	for _, c := range []struct {
		reason string
		world  func(*world)
		input  func(*plan.Input)
		want   int
	}{
		{reason: "nothing holds it", want: pruned},
		{reason: "another file is malformed", world: func(w *world) { w.extra["x.yaml"] = "{" }, want: 1},
		{reason: "the directory is empty", world: func(w *world) { w.specs = nil }, want: 1},
		{reason: "the directory may be empty", world: func(w *world) { w.specs, w.AllowEmpty = nil, true }, want: pruned},
		{reason: "its own file is blank", world: func(w *world) { w.extra["old.yaml"] = " \n" }, want: 1},
		{reason: "another file is blank", world: func(w *world) { w.extra["x.yaml"] = "" }, want: pruned},
		{reason: "its file is commented out", world: func(w *world) { w.extra["old.yaml"] = "# retired\n" }, want: pruned},
		{reason: "the ledger is unreadable", input: func(in *plan.Input) { in.Ledger.Unreadable = errors.New("corrupt") }, want: 1},
		{reason: "a skipped manifest names it", world: successor(spec{Kind: "Deployment", Name: "old", Addon: "x", Mode: "-"}), want: notStale},
		{reason: "a manifest in the wrong group names it", want: notStale, world: func(w *world) {
			w.extra["x.yaml"] = "{apiVersion: v1, kind: deployment, metadata: {name: old}}"
		}},
		{reason: "its kind is off the whitelist", input: func(in *plan.Input) { in.Whitelisted = nil }, want: 3},
		{reason: "it is another set's", world: set("other", "labels", object.SetLabel), want: notStale},
		{reason: "its marks were copied", world: set("Deployment.apps/kube-system/parent", "annotations", object.ObjectMark), want: notStale},
		{reason: "it is inherited", world: unmark, want: pruned},
		{reason: "inheriting is off", world: func(w *world) { unmark(w); w.PruneInherited = false }, want: notStale},
		{reason: "a named set inherits nothing", world: func(w *world) { unmark(w); w.Set = "named" }, want: notStale},
		{reason: "it is in a namespace that the directory does not use", world: func(w *world) { unmark(w); set("far", "namespace")(w) }, want: notStale},
		{reason: "it has no mode label", world: func(w *world) { unmark(w); set(nil, "labels")(w) }, want: notStale},
		{reason: "the directory may be a slip", world: func(w *world) { unmark(w); w.ledger.Guarded = true }, want: 4},
		{reason: "it was released", want: notStale, world: func(w *world) {
			unmark(w)
			w.ledger.Edit("old", func(r *ledger.Record) {
				r.Released = &ledger.Release{UIDs: []string{tree.String(w.live["Deployment/old"], "metadata", "uid")}}
			})
		}},
		{reason: "a controller owns it", world: set(tree.List{tree.Map{"uid": "x", "controller": true}}, "ownerReferences"), want: 5},
		{reason: "it is EnsureExists", world: set("EnsureExists", "labels", object.ModeLabel), want: 5},
		{reason: "it is to be kept", world: set("False", "annotations", object.PruneAnnotation), want: 5},
		{reason: "cli-utils keeps it", world: set("keep", "annotations", "cli-utils.sigs.k8s.io/on-remove"), want: 5},
		{reason: "it is paused", world: set("true", "annotations", object.PausedAnnotation), want: 5},
		{reason: "its addon is paused", world: func(w *world) { w.ledger.Edit("old", func(r *ledger.Record) { r.Pause = &ledger.Pause{} }) }, want: 5},
		{reason: "it was handed in", world: set("true", "annotations", object.IncomingMark), want: 5},
		{reason: "Argo CD claims it", world: set("x", "annotations", "argocd.argoproj.io/tracking-id"), want: 5},
		{reason: "kapp claims it", world: set("x", "labels", "kapp.k14s.io/app"), want: 5},
		{reason: "k3s claims it", world: set("x", "annotations", "objectset.rio.cattle.io/id"), want: 5},
		{reason: "the grace has a moment left", input: func(in *plan.Input) { in.Now = in.Now.Add(-1) }, want: 6},
		{reason: "its clock is in the future", input: func(in *plan.Input) { in.Now = in.Now.Add(-2 * grace) }, want: 6},
		{reason: "its addon's workload is unhealthy", world: successor(spec{Kind: "DaemonSet", Name: "new", Addon: "old", Mode: "Reconcile", Broken: true}), want: 7},
		{reason: "its addon's workload is skipped", world: successor(spec{Kind: "DaemonSet", Name: "new", Addon: "old", Mode: "-"}), want: 7},
		{reason: "what replaces it is unhealthy", world: successor(spec{Kind: "Deployment", Name: "new", Addon: "x", Mode: "Reconcile", Replaces: "old", Broken: true}), want: 7},
		{reason: "its addon's workload is healthy", world: successor(spec{Kind: "DaemonSet", Name: "new", Addon: "old", Mode: "Reconcile"}), want: pruned},
		{reason: "an unrelated addon is unhealthy", world: successor(spec{Kind: "Deployment", Name: "new", Addon: "x", Mode: "Reconcile", Broken: true}), want: pruned},
		{reason: "three go, which is never a mass", world: orphans(2), want: pruned},
		{reason: "four of five go", world: orphans(3), want: 8},
		{reason: "four of five go, and 80% may", world: func(w *world) { orphans(3)(w); w.LimitPercent = 80 }, want: pruned},
		{reason: "the others cannot be counted", input: func(in *plan.Input) { in.UnreadKinds = map[object.Kind]error{object.DaemonSet: errors.New("500")} }, want: 8},
	} {
		t.Run(c.reason, func(t *testing.T) {
			w := newWorld(filepath.Join(t.TempDir(), "addons"))
			w.install(app("stays"), app("old"))
			w.specs = w.specs[:1]
			w.pass()
			if c.world != nil {
				c.world(w)
			}
			w.now = w.now.Add(grace)
			in := w.input()
			if c.input != nil {
				c.input(&in)
			}
			if p := plan.Make(in); fateOf(p, "old") != c.want {
				t.Errorf("got %d, want %d: %+v", fateOf(p, "old"), c.want, p.Report.Stale)
			}
		})
	}
}

func TestApprovalEndsWhenASuccessorChanges(t *testing.T) {
	for version, want := range []int{pruned, 6} {
		w := newWorld(filepath.Join(t.TempDir(), "addons"))
		w.install(app("old"))
		w.install(spec{Kind: "Deployment", Name: "new", Addon: "old", Mode: "Reconcile", Broken: true})
		for uid, clock := range w.ledger.Stale {
			clock.Approved = true
			w.ledger.Stale[uid] = clock
		}
		w.specs[0].Version = version
		if got := fateOf(w.plan(), "old"); got != want {
			t.Errorf("with the successor at version %d: got %d, want %d", version, got, want)
		}
	}
}

func TestNamespaceWaitsForItsContents(t *testing.T) {
	inside := func(kind, name string) *object.Object {
		return parse(tree.Map{"kind": kind, "metadata": tree.Map{"name": name, "namespace": "app", "uid": name}})
	}
	for reason, c := range map[string]struct {
		contents *model.Answer
		want     int
	}{
		"it has not been listed":           {nil, 5},
		"its list failed":                  {&model.Answer{Err: errors.New("500")}, 5},
		"it holds someone's claim":         {&model.Answer{Objects: []*object.Object{inside("PersistentVolumeClaim", "data")}}, 5},
		"it holds what every one is given": {&model.Answer{Objects: []*object.Object{inside("ServiceAccount", "default"), inside("ConfigMap", "kube-root-ca.crt")}}, pruned},
	} {
		w := newWorld(filepath.Join(t.TempDir(), "addons"))
		w.extra["ns.yaml"] = "{apiVersion: v1, kind: Namespace, metadata: {name: app, labels: {addonmanager.kubernetes.io/mode: Reconcile}}}"
		w.install(app("stays"))
		w.extra, w.Grace = nil, 0
		in := w.input()
		in.Whitelisted.Insert(object.Namespace)
		if c.contents != nil {
			in.Facts.Answers = map[model.NeedID]model.Answer{model.ContentsOf(parse(w.live["Namespace/app"])).ID(): *c.contents}
		}
		if got := fateOf(plan.Make(in), "app"); got != c.want {
			t.Errorf("%s: got %d, want %d", reason, got, c.want)
		}
	}
}

func TestWhitelist(t *testing.T) {
	applied := []object.Kind{object.Service, object.Namespace, object.CRD, object.PersistentVolumeClaim}
	for entries, want := range map[string]string{
		"deployment":                   "Deployment.apps",
		"Ingress.extensions":           "Ingress.networking.k8s.io",
		"core/v1/Secret /v1/ConfigMap": "ConfigMap Secret",
		"batch/v1beta1/CronJob":        "CronJob.batch",
		"apps/v1/Secret":               "warning",
		"Nonsense Nonsense":            "warning",
		"all":                          "Service",
		"all Namespace":                "Namespace Service",
	} {
		kinds, warnings := prune.ResolveWhitelist(strings.Fields(entries), served, applied)
		got := slices.Repeat([]string{"warning"}, len(warnings))
		for kind := range kinds {
			got = append(got, kind.String())
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", entries, got, want)
		}
	}
	if kinds, _ := prune.ResolveWhitelist([]string{"upstream"}, served, nil); len(kinds) != 16 {
		t.Errorf("upstream has %d kinds", len(kinds))
	}
}

func TestNamespaceWaitsForAnObjectInItsGrace(t *testing.T) {
	const labels = "labels: {addonmanager.kubernetes.io/mode: Reconcile}"
	w := newWorld(filepath.Join(t.TempDir(), "addons"))
	w.extra["ns.yaml"] = "{apiVersion: v1, kind: Namespace, metadata: {name: app, " + labels + "}}\n---\n" +
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: inside, namespace: app, " + labels + "}}"
	w.install(app("stays"))
	w.extra = nil
	namespace := parse(w.live["Namespace/app"])
	w.ledger.Stale = map[string]ledger.Stale{namespace.UID: {Since: w.now.Add(-grace)}}
	in := w.input()
	in.Whitelisted = sets.New(object.Namespace, object.ConfigMap)
	in.Facts.Answers = map[model.NeedID]model.Answer{model.ContentsOf(namespace).ID(): {Objects: []*object.Object{parse(w.live["ConfigMap/inside"])}}}
	if got := fateOf(plan.Make(in), "app"); got != 6 {
		t.Errorf("got %d", got)
	}
}

func TestHeldWorkloadKeepsWhatItUses(t *testing.T) {
	w := newWorld(filepath.Join(t.TempDir(), "addons"))
	settings := func(name string) spec {
		return spec{Kind: "ConfigMap", Name: name, Addon: "settings", Mode: "Reconcile"}
	}
	w.install(app("old"), settings("used"), settings("unused"))
	tree.Set(w.live["Deployment/old"], tree.List{tree.Map{"configMap": tree.Map{"name": "used"}}}, "spec", "template", "spec", "volumes")
	w.Grace = 0
	w.install(spec{Kind: "Deployment", Name: "new", Addon: "old", Mode: "Reconcile", Broken: true})
	in := w.input()
	in.Whitelisted.Insert(object.ConfigMap)
	if p := plan.Make(in); fateOf(p, "used") != 7 || fateOf(p, "unused") != pruned {
		t.Errorf("got %+v", p.Report.Stale)
	}
}
