package plan_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/migrate"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
)

const grace = time.Minute

var served = catalog.BuiltIn(catalog.NewestMinor, nil)

// spec is a manifest in few words.
type spec struct {
	Kind, Name, Addon string
	// App is its app label, and Replaces the name of a Deployment.
	App, Replaces string
	// Mode is the mode label, or "-" for none.
	Mode    string
	Version int
	// Broken workloads never become healthy.
	Broken bool
}

func (s spec) id() string { return s.Kind + "/" + s.Name }

func (s spec) isWorkload() bool { return s.Kind != "ConfigMap" }

func (s spec) document() tree.Map {
	document := tree.Map{"apiVersion": "v1", "kind": s.Kind, "metadata": tree.Map{"name": s.Name, "namespace": "kube-system"}}
	set := func(value string, path ...string) {
		if value != "" && value != "-" {
			tree.Set(document, value, path...)
		}
	}
	set(s.Mode, "metadata", "labels", object.ModeLabel)
	set(s.App, "metadata", "labels", "app")
	if s.Replaces != "" {
		set("Deployment/"+s.Replaces, "metadata", "annotations", object.ReplacesAnnotation)
	}
	if !s.isWorkload() {
		set(fmt.Sprint(s.Version), "data", "version")
		return document
	}
	document["apiVersion"] = "apps/v1"
	document["spec"] = tree.Map{"selector": tree.Map{"matchLabels": tree.Map{"of": s.Name}}, "template": tree.Map{"spec": tree.Map{
		"containers": tree.List{tree.Map{"name": "main", "image": fmt.Sprint("app:", s.Version, "-broken-", s.Broken)}},
	}}}
	return document
}

// world is a directory and a cluster in memory. It carries plans out in the plainest way.
type world struct {
	model.Options
	dir    string
	now    time.Time
	specs  []spec
	extra  map[string]string
	live   map[string]tree.Map
	ledger ledger.Ledger
	uids   int
	// loaded is what the files gave when they were last written.
	files  map[string]string
	loaded *manifest.Desired
}

func newWorld(dir string) *world {
	return &world{
		Options: model.Options{Set: object.DefaultSet, Prune: true, PruneInherited: true, Grace: grace, LimitPercent: 50},
		dir:     dir, now: time.Unix(1e9, 0), extra: map[string]string{}, live: map[string]tree.Map{},
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) desired() *manifest.Desired {
	files := map[string]string{}
	for _, s := range w.specs {
		files[s.Addon+".yaml"] += "---\n" + string(tree.Encode(s.document())) + "\n"
	}
	maps.Copy(files, w.extra)
	if w.loaded != nil && maps.Equal(files, w.files) {
		return w.loaded
	}
	must(0, os.RemoveAll(w.dir))
	must(0, os.MkdirAll(w.dir, 0o755))
	for name, text := range files {
		must(0, os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o644))
	}
	w.files, w.loaded = files, desired.Load(desired.Config{Directory: w.dir, Namespace: "default", Set: w.Set}, served)
	return w.loaded
}

func parse(fields tree.Map) *object.Object {
	kind := served.Named(tree.String(fields, "kind"))[0]
	return must(health.Parse(kind.GVK(), tree.Encode(fields)))
}

func (w *world) input() plan.Input {
	in := plan.Input{World: model.World{
		Options: w.Options, Now: w.now, Desired: w.desired(), Ledger: ledger.State{Ledger: w.ledger},
		Whitelisted: sets.New(object.Deployment, object.DaemonSet),
	}}
	in.Facts.Offline, in.Ledger.Ledger = true, migrate.Ledger(w.ledger, in.Desired)
	in.Live = map[object.Key]*object.Object{}
	for _, fields := range w.live {
		o := parse(fields)
		in.Live[o.Key] = o
	}
	return in
}

func (w *world) plan() *plan.Plan { return plan.Make(w.input()) }

func idOf(key object.Key) string { return key.Kind.Kind + "/" + key.Name }

// put stores an object as a server would: with a UID, and a status that its controller has yet to fill.
func (w *world) put(fields tree.Map) {
	id := tree.String(fields, "kind") + "/" + tree.String(fields, "metadata", "name")
	if w.uids++; w.live[id] == nil {
		tree.Set(fields, fmt.Sprint("uid-", w.uids), "metadata", "uid")
	}
	if fields["spec"] != nil {
		tree.Set(fields, int64(w.uids), "metadata", "generation")
		tree.Set(fields, int64(0), "status", "observedGeneration")
	}
	w.live[id] = fields
}

func (w *world) carryOut(action *model.Action) {
	switch id := idOf(action.Key); action.Operation {
	case model.Create:
		w.put(action.Intent.Body())
	case model.Apply:
		w.put(must(action.Intent.Merged(action.Live)))
	case model.Relabel:
		tree.Set(w.live[id], string(object.EnsureExists), "metadata", "labels", object.ModeLabel)
	case model.Prune:
		delete(w.live, id)
	default:
		panic(fmt.Sprint("unexpected action ", action.Change))
	}
}

// record stores the ledger in its stored form, so that nothing rests on memory.
func (w *world) record(p *plan.Plan) { w.ledger = must(ledger.Decode(p.Ledger.Encode())) }

func (w *world) pass() {
	p := w.plan()
	w.record(p)
	for _, action := range p.Actions {
		w.carryOut(action)
	}
}

// settle is a workload's controller.
func (w *world) settle(id string) {
	fields := w.live[id]
	if fields["spec"] == nil {
		return
	}
	one, ready := int64(1), int64(1)
	if strings.HasSuffix(tree.String(fields, "spec", "template", "spec", "containers", "0", "image"), "true") {
		ready = 0
	}
	fields["status"] = tree.Map{
		"observedGeneration": tree.Get(fields, "metadata", "generation"),
		"replicas":           one, "updatedReplicas": one, "readyReplicas": ready, "availableReplicas": ready,
		"desiredNumberScheduled": one, "currentNumberScheduled": one, "updatedNumberScheduled": one, "numberReady": ready, "numberAvailable": ready,
		"conditions": tree.List{tree.Map{"type": "Available", "status": "True"}},
	}
}

func (w *world) settleAll() {
	for id := range w.live {
		w.settle(id)
	}
}

func (w *world) install(specs ...spec) {
	w.specs = specs
	w.pass()
	w.settleAll()
}

func app(name string) spec {
	return spec{Kind: "Deployment", Name: name, Addon: name, Mode: "Reconcile"}
}
