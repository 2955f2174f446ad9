package chart_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/chart"
	"github.com/addonmanager/addon-manager/internal/desired/render/worker"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

var served = catalog.BuiltIn(catalog.NewestMinor, nil)

// tester is a test, or a check of a property.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// release is a chart in a cluster that does nothing but store objects.
type release struct {
	t       tester
	in      chart.Input
	objects map[object.Key]*object.Object
	// applied lists the objects of the last render.
	applied []object.Key
	last    chart.Output
}

func newRelease(t tester) *release {
	return &release{t: t, objects: map[object.Key]*object.Object{}, in: chart.Input{
		Release: manifest.Release{Name: "app", Namespace: "one"}, Set: "mine", From: manifest.Origin{Addon: "app", File: "app.yaml"},
		ChartAddons: []string{"app"}, Served: served, KnowsRelease: true,
	}}
}

func (r *release) Version(context.Context) (string, error) { return "v1.34.0", nil }
func (r *release) IsRecord(*object.Object) bool            { return false }

func (r *release) Get(_ context.Context, _ catalog.Resource, key object.Key) (*object.Object, error) {
	return r.objects[key], nil
}

// List finds only the memories of other sets.
func (r *release) List(_ context.Context, _ catalog.Resource, _, labels string) ([]*object.Object, error) {
	return slices.DeleteFunc(slices.Collect(maps.Values(r.objects)), func(o *object.Object) bool {
		return !strings.HasPrefix(labels, memory.Label) || o.Labels[memory.Label] == "" || o.Labels[memory.Label] == r.in.Set
	}), nil
}

func (r *release) MemoryKey(id string) object.Key {
	return object.Key{Kind: object.Secret, Namespace: "state", Name: r.in.Set + "-memory-" + id}
}

// put stores an object as a server would.
func (r *release) put(document tree.Map, namespace string) object.Key {
	tree.Set(document, namespace, "metadata", "namespace")
	for key, text := range tree.MapAt(document, "stringData") {
		tree.Set(document, base64.StdEncoding.EncodeToString([]byte(tree.String(text))), "data", key)
	}
	delete(document, "stringData")
	o, _, err := object.Parse(schema.FromAPIVersionAndKind(tree.String(document, "apiVersion"), tree.String(document, "kind")), tree.Encode(document))
	if err != nil {
		r.t.Fatalf("%v", err)
	}
	r.objects[o.Key] = o
	return o.Key
}

func (r *release) remember(m *memory.Memory) {
	key := r.MemoryKey(memory.ID(r.in.Release.Namespace, r.in.Release.Name))
	r.put(m.Secret(key.Name, r.in.Set), key.Namespace)
}

func (r *release) render(templates map[string]string, values tree.Map) chart.Output {
	r.in.Files = chart.Files{"Chart.yaml": []byte("{apiVersion: v2, name: app, version: 1.0.0}")}
	for name, text := range templates {
		r.in.Files["templates/"+name] = []byte(text)
	}
	r.in.Values, r.in.Now = tree.Encode(values), cmp.Or(r.in.Now, time.Now())
	r.in.ValuesWritten = object.Digest(string(r.in.Values))
	return chart.Render(context.Background(), &worker.Pool{}, r.in, r)
}

// sync stores the memory, applies the objects and prunes the others. A second render must then change nothing.
func (r *release) sync(templates map[string]string, values tree.Map) {
	r.t.Helper()
	if r.last = r.render(templates, values); r.last.Failure != nil {
		r.t.Fatalf("%v", r.last.Failure)
	}
	if r.last.Update != nil {
		r.remember(r.last.Memory)
	}
	for _, key := range r.applied {
		delete(r.objects, key)
	}
	r.applied = nil
	for _, m := range r.last.Chart.Manifests {
		document := m.Tree()
		tree.Set(document, string(m.JSON), "metadata", "annotations", object.LastAppliedAnnotation)
		tree.Set(document, r.in.Set, "metadata", "labels", object.SetLabel)
		tree.Set(document, object.Key{Kind: m.Kind, Namespace: r.in.Release.Namespace, Name: m.Name}.ID(), "metadata", "annotations", object.ObjectMark)
		r.applied = append(r.applied, r.put(document, r.in.Release.Namespace))
	}
	r.in.KnowsRelease, r.in.Installed, r.in.Former = true, true, manifest.Release{}
	again := r.render(templates, values)
	if again.Failure != nil || again.Update != nil || !slices.EqualFunc(again.Chart.Manifests, r.last.Chart.Manifests, func(a, b *manifest.Manifest) bool { return a.Digest == b.Digest }) {
		r.t.Fatalf("a second render differs: failure %v, update %t", again.Failure, again.Update != nil)
	}
}

func (r *release) moveTo(namespace string) {
	r.in.Former, r.in.KnowsRelease, r.in.Installed = r.in.Release, false, false
	r.in.Release.Namespace = namespace
}

// object returns a live one by its name, with a Secret's data decoded.
func (r *release) object(name string) tree.Map {
	for _, key := range r.applied {
		if key.Name != name {
			continue
		}
		document := r.objects[key].Tree()
		for field, text := range tree.MapAt(document, "data") {
			if plain, err := base64.StdEncoding.DecodeString(tree.String(text)); err == nil && key.Kind == object.Secret {
				tree.Set(document, string(plain), "data", field)
			}
		}
		return document
	}
	return nil
}

func (r *release) data(name, key string) string { return tree.String(r.object(name), "data", key) }

func all(text string) map[string]string { return map[string]string{"all.yaml": text} }

func secretOf(name string, lines ...string) string {
	return "---\napiVersion: v1\nkind: Secret\nmetadata: {name: " + name + "}\nstringData:\n  " + strings.Join(lines, "\n  ") + "\n"
}
