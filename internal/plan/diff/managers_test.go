package diff

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// entryOf is a managedFields entry that was written at a minute past midnight.
func entryOf(manager string, minute int, fields string) string {
	return fmt.Sprintf(`{manager: %s, operation: Update, time: "2026-01-01T00:%02d:00Z", fieldsType: FieldsV1, fieldsV1: {%s}}`, manager, minute, fields)
}

// managedPod takes YAML. applied is "" for a pod without the last-applied annotation.
func managedPod(t *testing.T, applied, live string, entries ...string) *object.Object {
	t.Helper()
	fromYAML := func(text string) []byte {
		data, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	pod, err := tree.Decode(fromYAML("{" + live + "}"))
	if err != nil {
		t.Fatal(err)
	}
	tree.Set(pod, json.RawMessage(fromYAML("["+strings.Join(entries, ",")+"]")), "metadata", "managedFields")
	if applied != "" {
		tree.Set(pod, string(fromYAML("{"+applied+"}")), "metadata", "annotations", object.LastAppliedAnnotation)
	}
	return &object.Object{Key: object.Key{Kind: object.Pod, Name: "a"}, Version: "v1", JSON: tree.Encode(pod)}
}

func inContainer(name, fields string) string {
	return fmt.Sprintf(`f:spec: {f:containers: {'k:{"name":%q}': {%s}}}`, name, fields)
}

func TestPutThere(t *testing.T) {
	const live, owned = `metadata: {labels: {a.b/c: x}}`, `f:metadata: {f:labels: {f:a.b/c: {}}}`
	for _, c := range []struct {
		name, applied, entry string
		want                 bool
	}{
		{"applied with this value", live, entryOf("other", 0, owned), true},
		{"applied with another value", `metadata: {labels: {a.b/c: z}}`, entryOf(object.FieldManager, 0, owned), false},
		{"not applied", `metadata: {}`, entryOf("other", 0, owned), false},
		{"ours by managedFields", "", entryOf(object.FieldManager, 0, owned), true},
		{"another's by managedFields", "", entryOf("other", 0, owned), false},
		{"ours as an annotation", "", entryOf(object.FieldManager, 0, `f:metadata: {f:annotations: {f:a.b/c: {}}}`), false},
		{"an entry without fields", "", `{manager: addon-manager}`, false},
	} {
		if got := PutThere(managedPod(t, c.applied, live, c.entry), "labels", "a.b/c"); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}

func TestManagerOf(t *testing.T) {
	const (
		applied = `spec: {containers: [{name: main, ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]}, {name: log}]}`
		live    = `spec: {containers: [{name: sidecar}, {name: main}, {name: log}]}`
		nobody  = "an unknown manager"
		node    = `f:spec: {f:nodeName: {}}`
		image   = `f:image: {}`
	)
	only := func(fields string) []string { return []string{entryOf("a", 0, fields)} }
	port := func(protocol string) string {
		return inContainer("main", `f:ports: {'k:{"containerPort":53,"protocol":"`+protocol+`"}': {f:name: {}}}`)
	}
	images := []string{entryOf("a", 0, inContainer("main", image)), entryOf("b", 1, inContainer("sidecar", image))}
	for _, c := range []struct {
		name, applied, field string
		entries              []string
		want                 string
	}{
		{"a plain field", applied, "spec.nodeName", only(node), "a"},
		{"the newest writer", applied, "spec.nodeName", []string{entryOf("a", 0, node), entryOf("b", 2, node), entryOf("c", 1, node)}, "b"},
		{"not us", applied, "spec.nodeName", []string{entryOf(object.FieldManager, 0, node)}, nobody},
		{"not a status writer", applied, "spec.nodeName", []string{`{manager: a, subresource: status, fieldsV1: {` + node + `}}`}, nobody},
		{"a key with dots", applied, "metadata.labels.a.b/c", only(`f:metadata: {f:labels: {f:a.b/c: {}}}`), "a"},
		{"the last-applied annotation", applied, object.LastAppliedAnnotation, only(`f:metadata: {f:annotations: {f:` + object.LastAppliedAnnotation + `: {}}}`), "a"},
		{"a list with a new element", applied, "spec.containers", only(inContainer("sidecar", image)), "a"},
		{"a set with a new value", applied, "metadata.finalizers", only(`f:metadata: {f:finalizers: {'v:"x"': {}}}`), "a"},
		{"a key with a default", applied, "spec.containers[0].ports[0].name", only(port("TCP")), "a"},
		{"the same port on another protocol", applied, "spec.containers[0].ports[0].name", only(port("UDP")), nobody},
		{"the same word elsewhere", applied, "spec.nodeName", only(`f:metadata: {f:labels: {f:nodeName: {}}}`), nobody},
		{"a longer word", applied, "spec.host", only(`f:spec: {f:hostname: {}, f:localhost: {}}`), nobody},
		{"an index counts in the manifest", applied, "spec.containers[0].image", images, "a"},
		{"or else in the live object", "", "spec.containers[1].image", images, "a"},
		{"another element", applied, "spec.containers[1].image", images, nobody},
		{"inside an atomic list", applied, "spec.tolerations[0].effect", only(`f:spec: {f:tolerations: {}}`), "a"},
		{"a map's creator does not own its keys", applied, "metadata.labels.x", []string{
			entryOf("a", 0, `f:metadata: {f:labels: {}}`), entryOf(object.FieldManager, 0, `f:metadata: {f:labels: {f:z: {}}}`),
		}, nobody},
	} {
		if got := ManagerOf(managedPod(t, c.applied, live, c.entries...), c.field); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAddedSince(t *testing.T) {
	const (
		applied = `metadata: {labels: {app: a}}, spec: {containers: [{name: main, image: i, ports: [{containerPort: 53}]}]}`
		label   = `f:metadata: {f:labels: {.: {}, f:app: {}, f:debug: {}}}`
	)
	// managedFields has whole seconds, so an entry of minute 10 may be later than this.
	since := time.Date(2026, 1, 1, 0, 10, 0, 500, time.UTC)
	only := func(fields string) []string { return []string{entryOf("kubectl-edit", 10, fields)} }
	for _, c := range []struct {
		name          string
		entries, want []string
	}{
		{"a label", only(label), []string{"metadata.labels.debug"}},
		{"a changed field", only(inContainer("main", `f:image: {}`)), nil},
		{"a new map, by its keys", only(`f:spec: {f:nodeSelector: {.: {}, f:b: {}, f:a: {}}}`), []string{"spec.nodeSelector.a", "spec.nodeSelector.b"}},
		{"a new element, as a whole", only(inContainer("debug", `.: {}, f:name: {}, f:image: {}`)), []string{"spec.containers[name=debug]"}},
		{"an element of a new list", only(inContainer("main", `f:env: {.: {}, 'k:{"name":"DEBUG"}': {.: {}, f:value: {}}}`)),
			[]string{"spec.containers[name=main].env[name=DEBUG]"}},
		{"a key with a default", only(inContainer("main", `f:ports: {'k:{"containerPort":53,"protocol":"TCP"}': {f:name: {}}, 'k:{"containerPort":80,"protocol":"TCP"}': {}}`)),
			[]string{"spec.containers[name=main].ports[containerPort=53,protocol=TCP].name", "spec.containers[name=main].ports[containerPort=80,protocol=TCP]"}},
		{"a new set, as a whole", only(`f:metadata: {f:finalizers: {.: {}, 'v:"a"': {}, 'v:"b"': {}}}`), []string{"metadata.finalizers"}},
		{"not the last-applied annotation", only(`f:metadata: {f:annotations: {f:note: {}, f:` + object.LastAppliedAnnotation + `: {}}}`), []string{"metadata.annotations.note"}},
		{"once for two writers", []string{entryOf("a", 11, label), entryOf("b", 12, label)}, []string{"metadata.labels.debug"}},
		{"not what is older", []string{entryOf("a", 9, label)}, nil},
		{"not ours or a controller's", []string{entryOf(object.FieldManager, 11, label), entryOf("kube-controller-manager", 11, label)}, nil},
	} {
		if got := AddedSince(managedPod(t, applied, "", c.entries...), since); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
	if got := AddedSince(managedPod(t, "", "", only(label)...), since); got != nil {
		t.Errorf("with no last-applied manifest: got %q", got)
	}
}
