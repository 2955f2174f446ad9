package observe

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/addonmanager/addon-manager/internal/cluster/cache"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan/backoff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

// contentsLifetime is how long a kept Namespace or CRD goes without being looked into.
const contentsLifetime = 3 * time.Minute

// ContentsReader lists what a Namespace or a CRD holds.
type ContentsReader func(ctx context.Context, containers []*object.Object) []model.Answer

// Facts answers a plan's needs, and keeps the answers current for as long as plans have those needs.
type Facts struct {
	// Pods holds pods, and all else that a watch follows for a need.
	Pods *cache.Cache

	clock        clock.PassiveClock
	readContents ContentsReader
	watched      map[model.NeedID]watch
	contents     map[model.NeedID]*listing
	podsRefusal  error
}

// watch is the selections that keep one answer current.
type watch struct {
	need    model.Need
	queries []kube.Query
}

// listing is an answer that no watch keeps current.
type listing struct {
	model.Answer
	// retries is nil unless it failed.
	retries wait.DelayFunc
}

// NewFacts reads nothing yet. changed is called when a watch sees something that may matter.
func NewFacts(client cache.Client, readContents ContentsReader, now clock.PassiveClock, changed func(object.Key)) *Facts {
	return &Facts{
		Pods:  cache.New(client, cache.Options{Changed: changed, FactsOnly: true}),
		clock: now, readContents: readContents, contents: map[model.NeedID]*listing{},
	}
}

// Reset forgets every answer.
func (f *Facts) Reset() {
	f.Pods.Reset()
	f.watched, f.podsRefusal = nil, nil
	f.ForgetContents()
}

// ForgetContents makes the next Fetch list the contents of each container again.
func (f *Facts) ForgetContents() { clear(f.contents) }

// Fetch reads what these needs lack, and stops following any others.
func (f *Facts) Fetch(ctx context.Context, served *catalog.Catalog, needs []model.Need) {
	f.watched = map[model.NeedID]watch{}
	contents := map[model.NeedID]*listing{}
	var unlisted []*object.Object
	for _, need := range needs {
		if need.Topic != model.Contents {
			f.watched[need.ID()] = watch{need, queriesFor(served, need)}
			continue
		}
		contents[need.ID()] = cmp.Or(f.contents[need.ID()], &listing{})
		if f.expired(contents[need.ID()]) {
			unlisted = append(unlisted, need.Of)
		}
	}
	f.contents = contents
	widen(f.watched)
	f.selectWatched(ctx)
	if len(unlisted) == 0 {
		return
	}
	for i, answer := range f.readContents(ctx, unlisted) {
		f.contents[model.ContentsOf(unlisted[i]).ID()].set(answer, f.clock.Now())
	}
}

func (f *Facts) expired(l *listing) bool { return !f.clock.Now().Before(l.RereadAt) }

func (l *listing) set(answer model.Answer, now time.Time) {
	l.Answer = answer
	if !answer.Transient {
		l.retries, l.RereadAt = nil, now.Add(contentsLifetime)
		return
	}
	if l.retries == nil {
		l.retries = backoff.Retries()
	}
	l.RereadAt = now.Add(l.retries())
}

func (f *Facts) selectWatched(ctx context.Context) map[kube.Query]error {
	var queries []kube.Query
	for _, w := range f.watched {
		queries = append(queries, w.queries...)
	}
	return f.Pods.Select(ctx, queries)
}

// widen makes one selection of a namespace out of many by label, so that watches stay few.
func widen(watched map[model.NeedID]watch) {
	const most = 16
	all := func(q kube.Query) kube.Query { return kube.Query{Resource: q.Resource, Namespace: q.Namespace} }
	counts := map[kube.Query]int{}
	for _, w := range watched {
		for _, q := range w.queries {
			if q.Labels != "" {
				counts[all(q)]++
			}
		}
	}
	for _, w := range watched {
		for i, q := range w.queries {
			if q.Labels != "" && counts[all(q)] > most {
				w.queries[i] = all(q)
			}
		}
	}
}

// Known returns the answers to the needs of the last Fetch, as they are now. It makes no request.
func (f *Facts) Known(ctx context.Context) model.Facts {
	failed := f.selectWatched(ctx)
	objects := f.Pods.Objects()
	known := model.Facts{Answers: map[model.NeedID]model.Answer{}, Pods: health.NewPodIndex(objects)}
	for id, w := range f.watched {
		var err error
		for _, q := range w.queries {
			if q.Resource == catalog.Pods && f.podsRefusal == nil && apierrors.IsForbidden(failed[q]) {
				f.podsRefusal = failed[q]
			}
			// Minimal RBAC has no right to nodes. Every node then counts as alive, which is the safe side.
			if q.Resource != catalog.Nodes || !apierrors.IsForbidden(failed[q]) {
				err = cmp.Or(err, failed[q])
			}
		}
		answer := Failed(err)
		if err == nil && w.need.Topic == model.Objects {
			answer.Objects = selected(objects, w.need.Selection)
		}
		known.Answers[id] = answer
	}
	known.PodsRefusal = f.podsRefusal
	for id, l := range f.contents {
		if !f.expired(l) {
			known.Answers[id] = l.Answer
		}
	}
	return known
}

// Failed returns the answer for a request's error, which may be nil.
func Failed(err error) model.Answer {
	forbidden := apierrors.IsForbidden(err)
	return model.Answer{Err: kube.UnwrapURLError(err), Forbidden: forbidden, Transient: err != nil && !forbidden && !apierrors.IsUnauthorized(err)}
}

func selected(objects map[object.Key]*object.Object, s model.Selection) []*object.Object {
	selector, err := labels.Parse(s.Labels)
	var found []*object.Object
	for key, o := range objects {
		if key.Kind == s.Kind && cmp.Or(s.Namespace, key.Namespace) == key.Namespace && cmp.Or(s.Name, key.Name) == key.Name &&
			err == nil && selector.Matches(labels.Set(o.Labels)) {
			found = append(found, o)
		}
	}
	slices.SortFunc(found, func(a, b *object.Object) int { return a.Compare(b.Key) })
	return found
}

func queriesFor(served *catalog.Catalog, need model.Need) []kube.Query {
	if need.Topic == model.Objects {
		s := need.Selection
		resource, found := served.Preferred(s.Kind)
		// No object has a label that is not valid.
		if _, err := labels.Parse(s.Labels); !found || err != nil {
			return nil
		}
		return []kube.Query{{Resource: resource, Namespace: s.Namespace, Name: s.Name, Labels: s.Labels}}
	}
	w := need.Of
	if need.Topic == model.Events {
		return []kube.Query{{Resource: catalog.Events, Namespace: w.Namespace, Fields: "type=Warning"}}
	}
	queries := []kube.Query{{Resource: catalog.Pods, Namespace: w.Namespace, Labels: w.Workload.Selector}}
	switch {
	case w.Kind == object.Deployment:
		queries = append(queries, kube.Query{Resource: catalog.ReplicaSets, Namespace: w.Namespace, Labels: w.Workload.Selector})
	case w.Kind == object.DaemonSet && w.Health.Wanted > 0:
		queries = append(queries, kube.Query{Resource: catalog.Nodes})
	}
	return queries
}
