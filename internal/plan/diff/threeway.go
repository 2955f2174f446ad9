package diff

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/shape"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// ErrUnmergeable marks a manifest that the three-way merge refuses.
var ErrUnmergeable = errors.New("cannot merge the manifest into the live object")

// adopts reports whether an apply leaves the object marked as not created by its named set.
func (in Intent) adopts(live *object.Object) bool {
	return in.Set != object.DefaultSet && (live.Set() == "" || live.Is(object.AdoptedMark))
}

// ApplyBody returns what to send with server-side apply.
func (in Intent) ApplyBody(live *object.Object) tree.Map {
	body := in.wanted(live, live.Tree())
	if live.AppliedDigest != in.Manifest.Digest {
		in.restoreNulls(body)
	}
	in.mark(body, in.adopts(live))
	return body
}

// Merged returns the live object as kubectl's three-way merge of the manifest would leave it.
// It is made locally, so that the write itself can carry a precondition and a context.
func (in Intent) Merged(live *object.Object) (tree.Map, error) {
	current := live.Tree()
	original := object.LastApplied(current)
	if original == nil {
		original = tree.Map{}
	}
	modified := in.wanted(live, live.Tree())
	keepHandoverRecord(in, live, original, current)
	normalise(live.Kind, original)
	for _, section := range []string{"labels", "annotations"} {
		// Without this, a manifest that drops its last label would remove everyone else's.
		if tree.Get(modified, "metadata", section) == nil {
			tree.Set(modified, tree.Map{}, "metadata", section)
		}
	}
	tree.Set(current, nil, "metadata", "managedFields")
	s := shape.Of(live.GVK())
	if live.AppliedDigest != in.Manifest.Digest {
		in.clearNulls(current)
	}
	if live.AppliedDigest == "" {
		eachPair(original, modified, current, s, dropOtherPorts)
	}
	eachPair(original, modified, current, s, dropOtherArms)
	eachPair(original, modified, current, s, alignAccount)
	settleAmbiguousLists(original, modified, current, s)

	merged, err := threeWay(live.GVK(), original, modified, current)
	if err != nil {
		// Its outer messages quote all three versions of the object.
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
		if live.Kind == object.Secret {
			err = errors.New("the cause is withheld, since it may quote a value")
		}
		return nil, fmt.Errorf("%w: %w", ErrUnmergeable, err)
	}
	for _, spent := range []string{object.IncomingMark, object.DigestMark, object.AdoptedMark} {
		tree.Set(merged, nil, "metadata", "annotations", spent)
	}
	in.mark(merged, in.adopts(live))
	return merged, nil
}

// Patch returns the JSON merge patch that applies the manifest. It is empty when nothing would change.
func (in Intent) Patch(live *object.Object) (tree.Map, error) {
	merged, err := in.Merged(live)
	if err != nil {
		return nil, err
	}
	current := live.Tree()
	tree.Set(current, nil, "metadata", "managedFields")
	return tree.MergePatch(current, merged), nil
}

// settleAmbiguousLists gives all three versions the manifest's list wherever a merge by key
// would go wrong, so that the merge has nothing to do there.
func settleAmbiguousLists(original, modified, current tree.Map, s shape.Shape) {
	for name, have := range current {
		field, _ := s.Field(name)
		switch node := have.(type) {
		case tree.Map:
			if wanted := tree.MapAt(modified, name); wanted != nil && field.Form == shape.Struct {
				settleAmbiguousLists(tree.MapAt(original, name), wanted, node, field)
			}
		case tree.List:
			if field.MergeKey != "" {
				settleList(original, modified, current, name, field)
			}
		}
	}
}

func settleList(original, modified, current tree.Map, name string, s shape.Shape) {
	before, wanted, have := tree.ListAt(original, name), tree.ListAt(modified, name), tree.ListAt(current, name)
	if wanted == nil {
		return
	}
	if ambiguous(before, s) || ambiguous(wanted, s) || ambiguous(have, s) {
		var settled differ
		if settled.compareLists(wanted, have, s, nil, false); len(settled.Fields) == 0 && len(have) == len(wanted) && reflect.DeepEqual(before, wanted) {
			wanted = have // equal but for defaults, which there is no need to take out
		}
		current[name] = wanted
		delete(modified, name)
		delete(original, name)
		return
	}
	for _, item := range wanted {
		if live := twinIn(have, item, s); live != nil {
			settleAmbiguousLists(twinIn(before, item, s), tree.MapAt(item), live, s.Element())
		}
	}
}

// Unmark returns the patch that removes our marks. What a named set gives up keeps the one that
// names the object if it has a Reconcile label, since the default set then does not inherit it.
func Unmark(live *object.Object) tree.Map {
	annotations := tree.Map{}
	for _, mark := range object.MarkAnnotations {
		annotations[mark] = nil
	}
	if live.Set() != object.DefaultSet && live.Mode() == object.Reconcile {
		delete(annotations, object.ObjectMark)
	}
	return tree.Map{"metadata": tree.Map{"labels": tree.Map{object.SetLabel: nil}, "annotations": annotations}}
}
