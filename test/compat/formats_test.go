// Package compat holds the releases' promises: what one stored or printed, every later one reads,
// and what one exported stays. Files in testdata may be added to, and are never changed.
package compat

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/addonmanager/addon-manager/internal/admin"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan/addon/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/masters"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/internal/validate"
	"github.com/addonmanager/addon-manager/pkg/report"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fixture(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", name))) }

// holds reports whether every field of old is in now, unchanged. Fields may be added.
func holds(now, old tree.Value) bool {
	switch node := old.(type) {
	case tree.Map:
		for key, child := range node {
			if !holds(tree.MapAt(now)[key], child) {
				return false
			}
		}
		return true
	case tree.List:
		list := tree.ListAt(now)
		for i := range min(len(node), len(list)) {
			if !holds(list[i], node[i]) {
				return false
			}
		}
		return len(list) == len(node)
	}
	return reflect.DeepEqual(now, old)
}

func roundTrip[T any](data []byte) []byte {
	var value T
	must(0, json.Unmarshal(data, &value))
	return must(json.Marshal(value))
}

func configMap(key string, data []byte) *object.Object {
	return must(health.Parse(object.ConfigMap.WithVersion("v1"), tree.Encode(tree.Map{"data": tree.Map{key: string(data)}})))
}

// formats are what releases store or print. Each has a fixture of the first release, and one more
// for each later release that added fields.
var formats = map[string]struct {
	goType reflect.Type
	reread func([]byte) []byte
}{
	"ledger": {ledger.StoredType(), func(data []byte) []byte {
		stored := store.From(configMap("ledger.json", data))
		return []byte(must(stored.Encode(), stored.Unreadable))
	}},
	"report": {reflect.TypeFor[report.Report](), func(data []byte) []byte {
		return tree.Encode(must(store.StatusIn(configMap("status.json", data))))
	}},
	"memory":          {reflect.TypeFor[memory.Memory](), func(data []byte) []byte { return must(memory.Decode(data)).Encode() }},
	"applied":         {reflect.TypeFor[applied.Header](), roundTrip[applied.Header]},
	"history-header":  {reflect.TypeFor[history.Header](), roundTrip[history.Header]},
	"history-content": {reflect.TypeFor[history.Content](), roundTrip[history.Content]},
	"versions":        {reflect.TypeFor[admin.HistoryResult](), roundTrip[admin.HistoryResult]},
	"master":          {reflect.TypeFor[masters.Presence](), roundTrip[masters.Presence]},
	"render":          {reflect.TypeFor[validate.Rendering](), roundTrip[validate.Rendering]},
	"validate":        {reflect.TypeFor[validate.Result](), roundTrip[validate.Result]},
	"operator":        {reflect.TypeFor[admin.Result](), roundTrip[admin.Result]},
}

func fixturesOf(format string) []string {
	return must(fs.Glob(os.DirFS("testdata"), "v*-"+format+"*.json"))
}

func TestFormatsAreReadWhole(t *testing.T) {
	for format, f := range formats {
		for _, name := range fixturesOf(format) {
			old := must(tree.Decode(fixture(name)))
			now := must(tree.Decode(f.reread(fixture(name))))
			if !holds(now, old) {
				t.Errorf("%s is read as %s", name, tree.Encode(now))
			}
		}
	}
}

func TestEveryFieldHasAFixture(t *testing.T) {
	for format, f := range formats {
		var all []byte
		for _, name := range fixturesOf(format) {
			all = append(all, fixture(name)...)
		}
		eachField(f.goType, func(_ reflect.Type, field reflect.StructField) {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous && !strings.Contains(string(all), `"`+key+`":`) {
				t.Errorf("no fixture of the %s has %q", format, key)
			}
		})
	}
}

// eachField visits the exported fields of our own structs that a type leads to.
func eachField(t reflect.Type, visit func(reflect.Type, reflect.StructField)) {
	switch t.Kind() {
	case reflect.Slice, reflect.Map, reflect.Pointer:
		eachField(t.Elem(), visit)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() && field.Tag.Get("json") != "-" && strings.Contains(t.PkgPath(), "addon-manager") {
				visit(t, field)
				eachField(field.Type, visit)
			}
		}
	default:
	}
}

func TestMarksDigestsAndHandoverState(t *testing.T) {
	live := must(health.Parse(schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "DaemonSet"}, fixture("v1-parked-daemonset.json")))
	if live.Set() != "default" || live.Addon() != "v1-manifest" || live.Source() != "v1-manifest.yaml" || !live.Incoming() || !live.Is(object.AdoptedMark) {
		t.Errorf("the marks are read as %q, %q, %q", live.Set(), live.Addon(), live.Source())
	}
	const restore = `{"metadata":{"annotations":{"addon-manager/handover":null}},` +
		`"spec":{"template":{"spec":{"schedulerName":"theirs"}},"updateStrategy":{"rollingUpdate":{"maxUnavailable":2},"type":"RollingUpdate"}}}`
	if got := string(tree.Encode(diff.PhasePatch(live, diff.Normal))); diff.PhaseOf(live) != diff.Parked || got != restore {
		t.Errorf("the handover is undone by %s", got)
	}

	// Ledgers hold these digests: other ones would run Jobs again and take released addons back.
	loaded := desired.Load(desired.Config{Directory: filepath.Join("testdata", "v1-manifest.yaml"), Namespace: "kube-system", Set: "default"}, catalog.BuiltIn(catalog.NewestMinor, nil))
	if got := loaded.Entries[0].Digest + " " + loaded.Addons[0].Version.Objects; got != "2e9cec77c414207f aea17a9f14c1d64e" || live.AppliedDigest != loaded.Entries[0].Digest {
		t.Errorf("the digests are %s, and the live object's %s", got, live.AppliedDigest)
	}
}

func TestHandoverRecordDatesTheTemplate(t *testing.T) {
	for record, want := range map[string]int{`{"version":1}`: 6, `{"version":1,"sameSince":2,"sameUntil":6}`: 2, `{"version":1,"sameSince":2,"sameUntil":5}`: 6} {
		live := &object.Object{Annotations: map[string]string{object.HandoverMark: record, "deprecated.daemonset.template.generation": "6"}}
		if got := diff.TemplateSince(live); got != want {
			t.Errorf("%s gives generation %d, want %d", record, got, want)
		}
	}
}

// Another name, packing or way to identify a call would give every chart new passwords.
func TestAStoredMemoryGivesTheSameObjects(t *testing.T) {
	stored := must(health.Parse(object.Secret.WithVersion("v1"), fixture("v1-chart-secret.json")))
	id := memory.ID("kube-system", "v1-chart")
	if key := (store.Home{Namespace: "kube-system", Set: "default"}).MemoryKey(id); key != stored.Key {
		t.Errorf("it is looked for in %s", key)
	}
	results := must(memory.From(stored)).Results
	config := desired.Config{Directory: filepath.Join("testdata", "v1-chart"), Namespace: "kube-system", Results: map[string][]memory.Result{id: slices.Clone(results)}}
	data := desired.Load(config, catalog.BuiltIn(catalog.NewestMinor, nil)).Entries[0].Tree()["data"]
	if got := string(tree.Encode(data)); got != `{"first":"GPJPzVJR","made":"1798218095","second":"SAFYWPTspMkZAApq"}` {
		t.Errorf("the chart gives %s", got)
	}
	if !slices.EqualFunc(config.Results[id], results, func(a, b memory.Result) bool {
		return a.Call == b.Call && bytes.Equal(a.Value, b.Value) && len(a.Places) > 0
	}) {
		t.Errorf("the results are now %s", tree.Encode(config.Results[id]))
	}
}

// Another name or digest would lose every history, or carry out a standing rollback again.
func TestAStoredVersionCanBeRestored(t *testing.T) {
	secret := must(health.Parse(object.Secret.WithVersion("v1"), fixture("v1-version-secret.json")))
	id := ledger.HistoryID(nil, "dns")
	if secret.Labels[history.IDLabel] != id || secret.Labels[history.SetLabel] != "default" {
		t.Errorf("it is looked for under the ID %s", id)
	}
	stored := history.From([]*object.Object{secret})
	content, err := stored.Content(3)
	restored := rollback.Target{Addon: "dns", ID: id, Number: stored.LastHealthy()}.Restoration(content, err, nil)
	m := must(restored, restored.Err).Manifests[0]
	if got := m.ID() + " " + restored.Restarts[m.Key] + " " + restored.Version.Objects; got != "Deployment.apps/kube-system/dns 2026-01-02T03:04:05.678Z 8341ee2828eecf14" {
		t.Errorf("it is restored as %s", got)
	}
}

func TestMarksOnTemplatesAndHooks(t *testing.T) {
	live := must(health.Parse(object.Job.WithVersion("v1"), fixture("v1-marked-job.json")))
	if live.Workload.Restart != "2026-01-02T03:04:05.678Z" || live.Annotations[object.HookRunMark] == "" {
		t.Errorf("the marks are read as %q and %q", live.Workload.Restart, live.Annotations[object.HookRunMark])
	}
}

// Another name or way to seal would end the releases, approvals and rollbacks of every addon that has a Secret.
func TestAStoredKeyGivesTheSameDigest(t *testing.T) {
	stored := must(health.Parse(object.Secret.WithVersion("v1"), fixture("v1-key-secret.json")))
	if name := (store.Home{Namespace: "kube-system", Set: "default"}).KeyName(); name != stored.Name {
		t.Errorf("it is looked for in %s", name)
	}
	loader := desired.NewLoader(desired.Config{Directory: filepath.Join("testdata", "v1-secret-manifest.yaml"), Namespace: "kube-system", Set: "default"})
	loader.UseKey(store.KeyIn(stored))
	loader.Read()
	if got := loader.Desired(catalog.BuiltIn(catalog.NewestMinor, nil)).Addons[0].Version.Objects; got != "c1aa77e62b36cde6" {
		t.Errorf("the digest is %s", got)
	}
}
