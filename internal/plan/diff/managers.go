package diff

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

func managedFields(live *object.Object) []metav1.ManagedFieldsEntry {
	var partial metav1.PartialObjectMetadata
	_ = object.Unmarshal(live.JSON, &partial)
	return partial.ManagedFields
}

// PutThere reports whether the manifest that was last applied gave the object this label or
// annotation, with the value that it has now. section is "labels" or "annotations".
func PutThere(live *object.Object, section, key string) bool {
	current := live.Tree()
	if applied := object.LastApplied(current); applied != nil {
		return tree.Get(applied, "metadata", section, key) == tree.Get(current, "metadata", section, key)
	}
	// An object too large for the annotation has the server's record instead.
	return slices.ContainsFunc(managedFields(live), func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == object.FieldManager && tree.Get(fieldSet(e), "f:metadata", "f:"+section, "f:"+key) != nil
	})
}

func fieldSet(e metav1.ManagedFieldsEntry) tree.Map {
	fields, _ := tree.Decode(tree.Encode(e.FieldsV1))
	return fields
}

// otherWriters returns the managedFields entries of others, but not of the status, newest first.
func otherWriters(live *object.Object) []metav1.ManagedFieldsEntry {
	writers := slices.DeleteFunc(managedFields(live), func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == object.FieldManager || e.Subresource == "status" || e.FieldsV1 == nil
	})
	slices.SortStableFunc(writers, func(a, b metav1.ManagedFieldsEntry) int { return writtenAt(b).Compare(writtenAt(a)) })
	return writers
}

func writtenAt(e metav1.ManagedFieldsEntry) time.Time {
	if e.Time == nil {
		return time.Time{}
	}
	return e.Time.Time
}

// ManagerOf names who else last wrote a field. Whoever removes a field leaves no trace.
func ManagerOf(live *object.Object, field string) string {
	leaf, _, _ := strings.Cut(field[strings.LastIndexAny(field, "./")+1:], "[")
	for _, writer := range otherWriters(live) {
		if bytes.Contains(tree.Encode(writer.FieldsV1), []byte(leaf+`"`)) {
			return writer.Manager
		}
	}
	return "an unknown manager"
}

// AddedSince lists the fields that others have written since a time and that the last-applied
// manifest does not have, so that a three-way apply leaves them.
func AddedSince(live *object.Object, since time.Time) []string {
	applied := object.LastApplied(live.Tree())
	if applied == nil {
		return nil
	}
	normalise(live.Kind, applied)
	var added []string
	for _, writer := range otherWriters(live) {
		if writer.Manager == "kube-controller-manager" || writtenAt(writer).Before(since.Truncate(time.Second)) {
			continue
		}
		added = append(added, notIn(applied, fieldSet(writer), "")...)
	}
	slices.Sort(added)
	return slices.Compact(added)
}

// notIn walks a managedFields set, whose keys are "f:name" for a field and "k:{…}" for a list element.
func notIn(applied tree.Value, fields tree.Map, path string) []string {
	var added []string
	for _, step := range slices.Sorted(maps.Keys(fields)) {
		var child tree.Value
		var childPath string
		if name, isField := strings.CutPrefix(step, "f:"); isField {
			child, childPath = tree.MapAt(applied)[name], strings.TrimPrefix(path+"."+name, ".")
		} else if key, isElement := strings.CutPrefix(step, "k:"); isElement {
			child, childPath = element(tree.ListAt(applied), key, path)
		} else {
			continue
		}
		inner := notIn(child, tree.MapAt(fields[step]), childPath)
		switch {
		case strings.HasSuffix(childPath, object.LastAppliedAnnotation):
		case len(inner) > 0 && (child != nil || strings.HasPrefix(step, "f:")):
			added = append(added, inner...)
		case child == nil:
			added = append(added, childPath)
		}
	}
	return added
}

func element(list tree.List, encodedKey, path string) (tree.Value, string) {
	key, _ := tree.Decode([]byte(encodedKey))
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(key)) {
		text := string(tree.Encode(key[name]))
		if plain, err := strconv.Unquote(text); err == nil {
			text = plain
		}
		parts = append(parts, name+"="+text)
	}
	path += "[" + strings.Join(parts, ",") + "]"
	for _, item := range list {
		// A key that the manifest leaves out has its default.
		if !slices.ContainsFunc(slices.Collect(maps.Keys(key)), func(name string) bool {
			value := tree.Get(item, name)
			return value != nil && value != key[name]
		}) {
			return item, path
		}
	}
	return nil, path
}
