package diff

import (
	"cmp"
	"io"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kubectl/pkg/cmd/apply"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/shape"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// threeWay merges with kubectl's Patcher, and changes its arguments. The Patcher fails on a subtree
// that its types lack, unless the versions agree there. So such subtrees are merged first.
func threeWay(gvk schema.GroupVersionKind, original, modified, current tree.Map) (tree.Map, error) {
	if shape.TypeOf(gvk) == nil {
		merged, err := mergeUntyped(original, modified, current)
		return tree.MapAt(merged), err
	}
	var failed error
	eachPair(original, modified, current, shape.Of(gvk), func(before, want, have tree.Map, s shape.Shape) {
		for _, name := range untypedFields(want, s) {
			merged, err := mergeUntyped(before[name], want[name], have[name])
			want[name], have[name] = merged, merged
			failed = cmp.Or(failed, err)
		}
	})
	if failed != nil {
		return nil, failed
	}
	// A walk of its own, since the live object may lack the parent of such a subtree.
	eachPair(nil, modified, original, shape.Of(gvk), func(_, want, before tree.Map, s shape.Shape) {
		for _, name := range untypedFields(want, s) {
			delete(before, name)
		}
	})
	return patchLocal(gvk, original, modified, current)
}

// untypedFields names the maps and lists in a typed map that have no type themselves.
func untypedFields(fields tree.Map, s shape.Shape) (names []string) {
	for name, value := range fields {
		if field, _ := s.Field(name); s.Form != shape.Unknown && field.Form == shape.Unknown && (tree.MapAt(value) != nil || tree.ListAt(value) != nil) {
			names = append(names, name)
		}
	}
	return names
}

// mergeUntyped wraps the values in a kind that the Patcher does not know, and so merges as JSON.
// A whole custom resource is wrapped too: the Patcher would take one with a field "items" for a List.
func mergeUntyped(original, modified, current tree.Value) (tree.Value, error) {
	wrap := func(value tree.Value) tree.Map { return tree.Map{"kind": "Untyped", "value": value} }
	merged, err := patchLocal(schema.GroupVersionKind{Kind: "Untyped"}, wrap(original), wrap(modified), wrap(current))
	return merged["value"], err
}

func patchLocal(gvk schema.GroupVersionKind, original, modified, current tree.Map) (tree.Map, error) {
	tree.Set(current, string(tree.Encode(original)), "metadata", "annotations", object.LastAppliedAnnotation)
	patcher := apply.Patcher{Mapping: &meta.RESTMapping{GroupVersionKind: gvk}, Overwrite: true}
	_, merged, err := patcher.PatchLocal(&unstructured.Unstructured{Object: current}, tree.Encode(modified), io.Discard)
	if err != nil {
		return nil, err
	}
	return merged.(runtime.Unstructured).UnstructuredContent(), nil
}
