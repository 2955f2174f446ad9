package chart

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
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

func listFingerprint(items tree.List) string { return object.Digest(string(tree.Encode(items))) }

// question is what the worker asks of the cluster. Labels selects from a list.
type question struct {
	Read
	Labels string
}

func (q question) read(ctx context.Context, cluster Cluster) ([]*object.Object, error) {
	if q.Key.Name == "" {
		return cluster.List(ctx, q.Resource, q.Key.Namespace, q.Labels)
	}
	o, err := cluster.Get(ctx, q.Resource, q.Key)
	if o == nil {
		return nil, err
	}
	return []*object.Object{o}, err
}

type answer struct {
	Objects [][]byte
	// Records lists those that are the set's own records.
	Records []object.Key
	Failure *Failure
}

func answerOf(cluster Cluster, objects []*object.Object, err error) (a answer) {
	if err != nil {
		return answer{Failure: &Failure{err.Error(), CauseOf(err)}}
	}
	for _, o := range objects {
		if a.Objects = append(a.Objects, o.JSON); cluster.IsRecord(o) {
			a.Records = append(a.Records, o.Key)
		}
	}
	return a
}

// reader asks the cluster each question once, however often the chart is rendered for one result.
type reader struct {
	request
	ask     func(question) answer
	objects map[Read]*object.Object
	lists   map[Read]tree.List
	records sets.Set[object.Key]
	// failure is the first failed read. Helm keeps only its text.
	failure  *Failure
	lookedUp bool
	// probing is true during a run that finds out whether the memory is needed.
	probing bool
}

func newReader(req request, ask func(question) answer) *reader {
	return &reader{request: req, ask: ask, objects: map[Read]*object.Object{}, lists: map[Read]tree.List{}, records: sets.New[object.Key]()}
}

func (r *reader) hasCluster() bool { return r.Served != nil }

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
	return madeByController && o.Namespace == r.Release.Namespace || r.records.Has(o.Key)
}

// failed fails the render, whatever the templates make of the error.
func (r *reader) failed(what string, why *Failure) error {
	failure := &Failure{"cannot read " + what + ": " + why.Message, why.Cause}
	r.failure = cmp.Or(r.failure, failure)
	return failure
}

func (r *reader) fetch(q question) (objects []*object.Object, _ *Failure) {
	a := r.ask(q)
	r.records.Insert(a.Records...)
	for _, data := range a.Objects {
		// The caller has parsed it already.
		o, _, _ := object.Parse(q.Resource.GVK(), data)
		objects = append(objects, o)
	}
	return objects, a.Failure
}

// fetchOne returns nil for an object that does not exist.
func (r *reader) fetchOne(read Read) (*object.Object, *Failure) {
	objects, failure := r.fetch(question{Read: read})
	return cmp.Or(objects...), failure
}

func (r *reader) get(read Read) (*object.Object, error) {
	if _, known := r.objects[read]; !known {
		o, failure := r.fetchOne(read)
		if failure != nil {
			return nil, r.failed(read.Key.String(), failure)
		}
		r.objects[read] = o
	}
	return r.objects[read], nil
}

func (r *reader) list(read Read) (tree.List, error) {
	if items, known := r.lists[read]; known {
		return items, nil
	}
	objects, failure := r.fetch(question{Read: read})
	if failure != nil {
		return nil, r.failed("the list of "+read.Resource.Plural, failure)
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
