package diff

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/shape"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Comparison says how a live object departs from its manifest. It holds no values.
type Comparison struct {
	// Fields are the paths that differ, sorted.
	Fields []string
	// Missing are those of them that the live object lacks altogether.
	Missing []string
	// Fingerprint stands for exactly these differences on this object. It is "" when there are none.
	Fingerprint string
}

// Compare finds the manifest's fields that the live object does not have as written.
// Fields that only the live object has are defaults or other people's, and do not count,
// except in a list that an apply would replace whole.
func (in Intent) Compare(live *object.Object) Comparison {
	current := live.Tree("status", "managedFields")
	d := differFor(live.Kind)
	d.compare(in.wanted(live, current), current, shape.Of(live.GVK()), make([]string, 0, 16), false)
	if len(d.Fields) == 0 {
		return Comparison{}
	}
	slices.Sort(d.Fields)
	slices.Sort(d.Missing)
	slices.Sort(d.values)
	if live.Kind == object.Secret {
		// The fingerprint is stored where it must not help to guess a value.
		d.values = []string{live.ResourceVersion}
	}
	d.Fingerprint = object.Digest(append(d.values, live.UID)...)
	return d.Comparison
}

type differ struct {
	Comparison
	values    []string
	omitsZero bool
}

func differFor(kind object.Kind) *differ {
	// These two are built in, but their types are not compiled in.
	return &differ{omitsZero: kind == object.CRD || kind == object.APIService}
}

func (d *differ) note(path []string, have tree.Value) {
	field := tree.Dotted(path)
	d.Fields = append(d.Fields, field)
	d.values = append(d.values, field+"="+string(tree.Encode(have)))
	if have == nil {
		d.Missing = append(d.Missing, field)
	}
}

func (d *differ) compare(want, have tree.Value, s shape.Shape, path []string, whole bool) {
	if have == nil {
		if !d.absentIsEqual(want, s) {
			d.note(path, nil)
		}
		return
	}
	switch node := want.(type) {
	case tree.Map:
		if fields, isMap := have.(tree.Map); isMap {
			d.compareMaps(node, fields, s, path, whole)
			return
		}
	case tree.List:
		if items, isList := have.(tree.List); isList {
			d.compareLists(node, items, s, path, whole)
			return
		}
	default:
		if sameScalar(want, have, s) {
			return
		}
	}
	d.note(path, have)
}

func (d *differ) absentIsEqual(want tree.Value, s shape.Shape) bool {
	if fields, isMap := want.(tree.Map); isMap && (s.OmitsZero() || d.omitsZero) {
		for name, child := range fields {
			if field, _ := s.Field(name); !d.absentIsEqual(child, field) {
				return false
			}
		}
		return true
	}
	return want == nil || tree.IsZero(want) && (s.OmitsZero() || d.omitsZero)
}

func (d *differ) compareMaps(want, have tree.Map, s shape.Shape, path []string, whole bool) {
	for name, child := range want {
		field, _ := s.Field(name)
		d.compare(child, have[name], field, append(path, name), whole)
	}
	if whole {
		for name, extra := range have {
			if want[name] == nil && !tree.IsZero(extra) {
				d.note(append(path, name), extra)
			}
		}
	}
}

func (d *differ) compareLists(want, have tree.List, s shape.Shape, path []string, whole bool) {
	element := s.Element()
	at := func(i int) []string { return append(path, strconv.Itoa(i)) }
	if !s.Merged || ambiguous(want, s) || ambiguous(have, s) {
		if len(want) != len(have) {
			d.note(path, have)
			return
		}
		for i := range want {
			d.compare(want[i], have[i], element, at(i), whole || !s.Merged)
		}
		return
	}
	previous, reordered := -1, false
	for i, item := range want {
		id := identity(item, s)
		found := slices.IndexFunc(have, func(other tree.Value) bool { return reflect.DeepEqual(identity(other, s), id) })
		if found < 0 {
			d.note(at(i), nil)
			continue
		}
		reordered, previous = reordered || found < previous, found
		d.compare(item, have[found], element, at(i), whole)
	}
	if reordered {
		d.note(path, have)
	}
}

func identity(item tree.Value, s shape.Shape) tree.Value {
	if s.MergeKey == "" {
		return item
	}
	return tree.Get(item, s.MergeKey)
}

// ambiguous reports whether the merge key fails to tell a list's elements apart, as with one
// port number on two protocols.
func ambiguous(list tree.List, s shape.Shape) bool {
	if s.MergeKey == "" {
		return false
	}
	seen := make(map[tree.Value]bool, len(list))
	for _, item := range list {
		id := identity(item, s)
		if id == nil || !reflect.TypeOf(id).Comparable() || seen[id] {
			return true
		}
		seen[id] = true
	}
	return false
}

func sameScalar(want, have tree.Value, s shape.Shape) bool {
	if want == have {
		return true
	}
	switch s.Form {
	case shape.Quantity:
		a, errA := resource.ParseQuantity(strings.TrimSpace(fmt.Sprint(want)))
		b, errB := resource.ParseQuantity(fmt.Sprint(have))
		return errA == nil && errB == nil && a.Cmp(b) == 0
	case shape.Bytes:
		data, err := base64.StdEncoding.DecodeString(fmt.Sprint(want))
		return err == nil && base64.StdEncoding.EncodeToString(data) == have
	default:
		return false
	}
}

// RevertedByKubectl lists the fields that a plain kubectl apply of the last-applied manifest would set back.
func RevertedByKubectl(live *object.Object) []string {
	current := live.Tree()
	applied := object.LastApplied(current)
	if applied == nil {
		return nil
	}
	normaliseForm(live.Kind, applied)
	delete(applied, "apiVersion")
	d := differFor(live.Kind)
	d.compare(applied, current, shape.Of(live.GVK()), nil, false)
	slices.Sort(d.Fields)
	return d.Fields
}
