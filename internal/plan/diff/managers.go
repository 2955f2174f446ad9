package diff

import (
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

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
		return e.Manager == object.FieldManager && fieldSet(e).Has(fieldpath.MakePathOrDie("metadata", section, key))
	})
}

// fieldSet is empty for an entry that cannot be read.
func fieldSet(e metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := fieldpath.NewSet()
	if e.FieldsV1 == nil || fields.FromJSON(e.FieldsV1.GetRawReader()) != nil {
		return fieldpath.NewSet()
	}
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

// ManagerOf names who else last wrote a field, or something inside it. field is a path as in
// Comparison.Fields, or object.LastAppliedAnnotation. Whoever removes a field leaves no trace.
func ManagerOf(live *object.Object, field string) string {
	if field == object.LastAppliedAnnotation {
		field = "metadata.annotations." + field
	}
	// A Comparison counts list elements as the manifest does, and others may have inserted some.
	document := live.Tree()
	if applied := object.LastApplied(document); applied != nil {
		document = applied
	}
	everyones := fieldpath.NewSet()
	for _, entry := range managedFields(live) {
		everyones = everyones.Union(fieldSet(entry))
	}
	// A value with no managed parts is atomic: its manager wrote all that is inside it.
	atomic := everyones.Leaves()
	for _, writer := range otherWriters(live) {
		for path := range fieldSet(writer).All() {
			steps := resolve(document, path)
			owned := tree.Dotted(steps)
			if isWithin(owned, field) || len(steps) == len(path) && atomic.Has(path) && isWithin(field, owned) {
				return writer.Manager
			}
		}
	}
	return "an unknown manager"
}

func isWithin(inner, outer string) bool {
	rest, found := strings.CutPrefix(inner, outer)
	return found && (rest == "" || rest[0] == '.' || rest[0] == '[')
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
		for path := range fieldSet(writer).Leaves().All() {
			field := formatPath(addedPart(applied, path))
			if field != "" && !strings.HasSuffix(field, object.LastAppliedAnnotation) {
				added = append(added, field)
			}
		}
	}
	slices.Sort(added)
	return slices.Compact(added)
}

// addedPart cuts a path down to what the manifest lacks: a whole list element, or else a single
// field. It returns nil if the manifest has it.
func addedPart(applied tree.Map, path fieldpath.Path) fieldpath.Path {
	steps := resolve(applied, path)
	switch {
	case len(steps) < len(path) && path[len(steps)].Key != nil:
		return path[:len(steps)+1]
	case tree.Get(applied, steps...) == nil:
		return path[:len(steps)]
	default:
		return nil
	}
}

// resolve turns a path into the names and indexes that tree.Get takes. It stops before the
// first list element that it cannot find by its key.
func resolve(document tree.Map, path fieldpath.Path) []string {
	var steps []string
	for _, element := range path {
		if element.FieldName != nil {
			steps = append(steps, *element.FieldName)
			continue
		}
		if element.Key == nil {
			break
		}
		i := indexByKey(tree.ListAt(document, steps...), *element.Key)
		if i < 0 {
			break
		}
		steps = append(steps, strconv.Itoa(i))
	}
	return steps
}

// indexByKey prefers an element that spells out the whole key to one that leaves part of it to a default.
func indexByKey(list tree.List, key value.FieldList) int {
	found := -1
	for i, item := range list {
		matches, complete := true, true
		for _, part := range key {
			have := tree.Get(item, part.Name)
			complete = complete && have != nil
			matches = matches && (have == nil || value.Equals(value.NewValueInterface(have), part.Value))
		}
		if matches && complete {
			return i
		}
		if matches && found < 0 {
			found = i
		}
	}
	return found
}

// formatPath writes spec.containers[name=main].image. Path.String would quote the key's values.
func formatPath(path fieldpath.Path) string {
	var text strings.Builder
	for _, element := range path {
		if element.Key == nil {
			text.WriteString(element.String())
			continue
		}
		var parts []string
		for _, part := range *element.Key {
			if part.Value.IsString() {
				parts = append(parts, part.Name+"="+part.Value.AsString())
			} else {
				parts = append(parts, part.Name+"="+string(tree.Encode(part.Value.Unstructured())))
			}
		}
		text.WriteString("[" + strings.Join(parts, ",") + "]")
	}
	return strings.TrimPrefix(text.String(), ".")
}
