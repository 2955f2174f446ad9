package diff

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/addonmanager/addon-manager/internal/tree"
)

// No server that the tests can run has a field that our types lack.
func TestMergingWhatOurTypesLack(t *testing.T) {
	const container, volume = `"spec":{"containers":[{"name":"main",%}]}`, `"spec":{"volumes":[{"name":"data",%}]}`
	for name, c := range map[string]struct{ apiVersion, kind, around, original, modified, current, want string }{
		"new fields in a list's item": {"v1", "Pod", container,
			`"image":"a","newMap":{"dropped":1,"inner":{"list":[1]}},"newList":[{"a":1}]`,
			`"image":"b","newMap":{"inner":{"list":[2]}},"newList":[{"a":2}]`,
			`"image":"a","newMap":{"dropped":1,"inner":{"list":[1]},"theirs":1},"newList":[{"a":1}],"tty":true`,
			`"image":"b","newMap":{"inner":{"list":[2]},"theirs":1},"newList":[{"a":2}],"tty":true`},
		"one is added and one removed": {"v1", "Pod", container, `"old":{"a":1}`, `"new":{"a":1}`, `"old":{"a":1},"theirs":{"a":1}`, `"new":{"a":1},"theirs":{"a":1}`},
		"a new kind of volume":         {"v1", "Pod", volume, `"emptyDir":{},"new":{"a":1}`, `"new":{"a":2}`, `"emptyDir":{},"new":{"a":1,"b":1}`, `"new":{"a":2,"b":1}`},
		"the live object lacks the parent": {"v1", "Pod", `"spec":{%}`,
			`"affinity":{"new":{"a":1}}`, `"affinity":{"new":{"a":2}}`, `"hostname":"a"`, `"affinity":{"new":{"a":2}},"hostname":"a"`},
		"a field that holds any JSON": {"apps/v1", "ControllerRevision", `"data":{"spec":{%}}`, `"a":1,"b":[1]`, `"b":[2]`, `"a":1,"b":[1],"c":1`, `"b":[2],"c":1`},
		"a custom resource with items": {"example.com/v1", "Menu", `%`,
			`"items":["a"],"old":1`, `"items":["b"]`, `"items":["a"],"old":1,"theirs":1`, `"items":["b"],"theirs":1`},
	} {
		decode := func(fields string) tree.Map {
			return must(tree.Decode([]byte(`{"apiVersion":"` + c.apiVersion + `","kind":"` + c.kind + `",` + strings.Replace(c.around, "%", fields, 1) + `}`)))
		}
		merged, err := threeWay(schema.FromAPIVersionAndKind(c.apiVersion, c.kind), decode(c.original), decode(c.modified), decode(c.current))
		delete(merged, "metadata")
		if got := string(tree.Encode(merged)); err != nil || got != string(tree.Encode(decode(c.want))) {
			t.Errorf("%s: got %s and %v", name, got, err)
		}
	}
}
