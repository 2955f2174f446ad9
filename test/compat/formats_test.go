// Package compat holds the releases' promises: what one stored or printed, every later one reads,
// and what one exported stays. Files in testdata may be added to, and are never changed.
package compat

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/addonmanager/addon-manager/internal/catalog"
	"github.com/addonmanager/addon-manager/internal/health"
	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/manifest"
	"github.com/addonmanager/addon-manager/internal/merge"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/operate"
	"github.com/addonmanager/addon-manager/internal/publish"
	"github.com/addonmanager/addon-manager/internal/report"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/internal/validate"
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

func TestFormatsAreReadWhole(t *testing.T) {
	for name, reread := range map[string]func([]byte) []byte{
		"v1-ledger.json": func(data []byte) []byte {
			stored := ledger.From(configMap("ledger.json", data))
			return []byte(must(stored.Encode(), stored.Unreadable))
		},
		"v1-report.json":   func(data []byte) []byte { return tree.Encode(must(publish.StatusIn(configMap("status.json", data)))) },
		"v1-validate.json": roundTrip[validate.Result],
		"v1-operator.json": roundTrip[operate.Result],
	} {
		old := must(tree.Decode(fixture(name)))
		now := must(tree.Decode(reread(fixture(name))))
		if !holds(now, old) {
			t.Errorf("%s is read as %s", name, tree.Encode(now))
		}
	}
}

func TestEveryFieldHasAFixture(t *testing.T) {
	for name, format := range map[string]reflect.Type{
		"v1-ledger.json": reflect.TypeFor[ledger.Ledger](), "v1-report.json": reflect.TypeFor[report.Report](),
		"v1-validate.json": reflect.TypeFor[validate.Result](), "v1-operator.json": reflect.TypeFor[operate.Result](),
	} {
		eachField(format, func(_ reflect.Type, field reflect.StructField) {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); !strings.Contains(string(fixture(name)), `"`+key+`":`) {
				t.Errorf("%s lacks %q", name, key)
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
			if field.IsExported() && strings.Contains(t.PkgPath(), "addon-manager") {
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
	if got := string(tree.Encode(merge.PosturePatch(live, merge.Normal))); merge.PostureOf(live) != merge.Parked || got != restore {
		t.Errorf("the handover is undone by %s", got)
	}

	// Ledgers hold these digests: other ones would run Jobs again and take released addons back.
	dir := manifest.NewReader(filepath.Join("testdata", "v1-manifest.yaml"), "").Read()
	desired := (&manifest.Binder{Namespace: "kube-system", Set: "default"}).Bind(dir, catalog.BuiltIn(catalog.NewestMinor, nil))
	if got := desired.Entries[0].Digest + " " + desired.Addons[0].Digest; got != "2e9cec77c414207f aea17a9f14c1d64e" || live.AppliedDigest != desired.Entries[0].Digest {
		t.Errorf("the digests are %s, and the live object's %s", got, live.AppliedDigest)
	}
}
