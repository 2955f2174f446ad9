package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Cluster is what a render reads. It must be safe for concurrent use.
type Cluster interface {
	Version(ctx context.Context) (string, error)
	// Get returns nil and no error for an object that does not exist.
	Get(ctx context.Context, r catalog.Resource, key object.Key) (*object.Object, error)
	List(ctx context.Context, r catalog.Resource, namespace, labels string) ([]*object.Object, error)
	// MemoryKey identifies the Secret of a memory.
	MemoryKey(id string) object.Key
	// IsRecord reports whether an object is one of the set's own records.
	IsRecord(o *object.Object) bool
}

// ReadError is a failure to read the cluster, which may pass with no change to the files.
type ReadError struct{ error }

func (e ReadError) Unwrap() error { return e.error }

// Read is an object or, with no name, a list that a render rests on.
type Read struct {
	Resource catalog.Resource
	Key      object.Key
}

// Fingerprint changes with all that a chart can see of an object, which may be nil.
func Fingerprint(o *object.Object) string { return object.Digest(string(tree.Encode(shown(o)))) }

// shown leaves out what changes at each write.
func shown(o *object.Object) tree.Map {
	if o == nil {
		return nil
	}
	fields := o.Tree("managedFields", "resourceVersion")
	tree.Set(fields, nil, "metadata", "annotations", object.LastAppliedAnnotation)
	return fields
}

// reader asks the cluster each question once, however often the chart is rendered for one result.
type reader struct {
	*Input
	objects map[Read]*object.Object
	lists   map[Read]tree.List
	// failure is the first failed read. Helm keeps only its text.
	failure  error
	lookedUp bool
	// probing is true during a run that finds out whether the memory is needed.
	probing bool
}

// needMemory ends a probing run.
func (r *reader) needMemory() error {
	if !r.probing {
		return nil
	}
	r.probing = false
	return errors.New("the memory is needed")
}

// followsFromCharts is true for an object that may change because a chart of the set did.
// Were a chart to follow such an object, it could feed on its own output.
func (r *reader) followsFromCharts(o *object.Object) bool {
	switch {
	case o == nil:
		return false
	case o.Set() == r.Set:
		return o.Addon() == r.From.Addon || slices.Contains(r.ChartAddons, o.Addon())
	}
	madeByController := o.ControllerUID != "" || o.Kind == object.Event || o.Kind.Kind == "Endpoints"
	return madeByController && o.Namespace == r.Release.Namespace || r.Cluster.IsRecord(o)
}

func (r *reader) failed(what string, err error) error {
	err = ReadError{fmt.Errorf("cannot read %s: %w", what, err)}
	if r.failure == nil {
		r.failure = err
	}
	return err
}

func (r *reader) get(ctx context.Context, read Read) (*object.Object, error) {
	o, known := r.objects[read]
	if !known {
		var err error
		if o, err = r.Cluster.Get(ctx, read.Resource, read.Key); err != nil {
			return nil, r.failed(read.Key.String(), err)
		}
		r.objects[read] = o
	}
	return o, nil
}

func (r *reader) list(ctx context.Context, read Read) (tree.List, error) {
	if items, known := r.lists[read]; known {
		return items, nil
	}
	objects, err := r.Cluster.List(ctx, read.Resource, read.Key.Namespace, "")
	if err != nil {
		return nil, r.failed("the list of "+read.Resource.Plural, err)
	}
	items := tree.List{}
	for _, o := range objects {
		// The addon's own objects are in no list, so that it is the same before and after they are applied.
		if !r.followsFromCharts(o) {
			items = append(items, shown(o))
		}
	}
	r.lists[read] = items
	return items, nil
}

// lookups answers lookup during one render.
type lookups struct {
	*reader
	memory *memory.Memory
	// asked holds what was answered from the cluster, and not from the memory.
	asked sets.Set[Read]
}

func (l *lookups) lookup(ctx context.Context, apiVersion, kind, namespace, name string) (tree.Map, error) {
	if l.Cluster == nil {
		return tree.Map{}, nil
	}
	l.lookedUp = true
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	resource, served := l.Served.Find(gvk)
	switch {
	case !served && l.Served.GroupFailed(gvk.Group):
		return nil, l.failed(kind, errors.New(l.Served.WhyUnserved(gvk)))
	case !served || resource.Namespaced && namespace == "" && name != "":
		return tree.Map{}, nil
	case !resource.Namespaced:
		namespace = ""
	}
	read := Read{resource, object.Key{Kind: resource.Kind, Namespace: namespace, Name: name}}
	if name == "" {
		items, err := l.list(ctx, read)
		l.asked.Insert(read)
		return tree.Clone(tree.Map{"apiVersion": apiVersion, "kind": kind + "List", "metadata": tree.Map{}, "items": items}), err
	}
	if err := l.needMemory(); err != nil {
		return nil, err
	}
	seen, remembered := l.memory.Lookups[read.Key.ID()]
	if !remembered {
		o, err := l.get(ctx, read)
		if err != nil {
			return nil, err
		}
		seen = shown(o)
		l.asked.Insert(read)
	}
	// Decoding gives a copy, with the same types of numbers whichever way it came.
	if seen == nil {
		return tree.Map{}, nil
	}
	return tree.Decode(tree.Encode(seen))
}

// settle moves into the memory the answers that the chart's own objects would change, and returns
// the fingerprints of the others.
func (l *lookups) settle(rendered []*manifest.Manifest) map[Read]string {
	reads := map[Read]string{}
	for read := range l.asked {
		o := l.objects[read]
		switch {
		case read.Key.Name == "":
			reads[read] = listFingerprint(l.lists[read])
		case l.followsFromCharts(o) || l.isAmong(read, rendered):
			if l.memory.Lookups == nil {
				l.memory.Lookups = map[string]tree.Map{}
			}
			l.memory.Lookups[read.Key.ID()] = shown(o)
		default:
			reads[read] = Fingerprint(o)
		}
	}
	return reads
}

func (r *reader) isAmong(read Read, rendered []*manifest.Manifest) bool {
	return slices.ContainsFunc(rendered, func(m *manifest.Manifest) bool {
		return m.Kind == read.Key.Kind && m.Name == read.Key.Name && (!read.Resource.Namespaced || cmp.Or(m.Namespace, r.Release.Namespace) == read.Key.Namespace)
	})
}

// foundOwn reports whether a lookup found one of the objects that the chart renders.
func (r *reader) foundOwn(rendered []*manifest.Manifest) bool {
	for read, o := range r.objects {
		if o != nil && r.isAmong(read, rendered) {
			return true
		}
	}
	return false
}

func listFingerprint(items tree.List) string { return object.Digest(string(tree.Encode(items))) }
