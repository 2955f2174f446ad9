// Package observe reads what a plan needs to know of the cluster, and no more.
package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/addonmanager/addon-manager/internal/cluster/cache"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

// lookupRetry is how long a failed read of one object is believed.
const lookupRetry = 30 * time.Second

// View is one set's picture of the cluster.
type View struct {
	// Objects holds what the set may own, and Pods what was read to judge its workloads.
	Objects, Pods *cache.Cache

	client *kube.Client
	set    string
	// narrow holds the queries that are refused across all namespaces.
	narrow    map[kube.Query]bool
	lookups   map[object.Key]lookup
	hasPinned bool
}

type lookup struct {
	err error
	at  time.Time
}

// New reads nothing yet. changed is called when a watch sees something that may matter.
func New(client *kube.Client, set string, changed func()) *View {
	return &View{
		Objects: cache.New(client, cache.Options{Changed: changed}),
		Pods:    cache.New(client, cache.Options{Changed: changed, FactsOnly: true}),
		client:  client, set: set, narrow: map[kube.Query]bool{}, lookups: map[object.Key]lookup{},
	}
}

// Reset forgets everything, so that the next Read lists afresh.
func (v *View) Reset() {
	v.Objects.Reset()
	v.Pods.Reset()
	clear(v.lookups)
	v.hasPinned = false
}

// Scope says where to look.
type Scope struct {
	Catalog *catalog.Catalog
	Desired *manifest.Desired
	// Kinds and Namespaces add to those of the manifests.
	Kinds      []object.Kind
	Namespaces []string
	// Unmarked lists the IDs of objects that no label finds.
	Unmarked []string
	// LookUpMissing asks for each object that no list found. A writer learns the same by trying to create it.
	LookUpMissing bool
}

// Sight is the part of a plan's input that comes from the set's objects.
type Sight struct {
	Live        map[object.Key]*object.Object
	Unread      map[object.Key]error
	UnreadKinds map[object.Kind]error
	// Refused says what may not be listed, or is "".
	Refused string
}

// Read lists what is not yet cached.
func (v *View) Read(ctx context.Context, scope Scope) Sight {
	wide, pinned := v.queries(scope)
	namespaces := slices.Concat(scope.Namespaces, slices.Collect(maps.Keys(scope.Desired.Namespaces)))
	var failed map[kube.Query]error
	for settled := false; !settled; {
		queries := slices.Concat(wide, pinned)
		for _, q := range wide {
			for i := 0; v.narrow[q] && i < len(namespaces); i++ {
				queries = append(queries, kube.Query{Resource: q.Resource, Namespace: namespaces[i], Labels: q.Labels})
			}
		}
		failed, settled = v.Objects.Select(ctx, queries), true
		for _, q := range wide {
			if narrow := q.Resource.Namespaced && apierrors.IsForbidden(failed[q]); narrow != v.narrow[q] {
				v.narrow[q], settled = narrow, false
			}
		}
	}
	sight := Sight{Unread: map[object.Key]error{}, UnreadKinds: map[object.Kind]error{}, Refused: describeRefusals(failed)}
	// blind holds the kinds, with a namespace or "" for all, and the objects that may not be listed.
	blind := map[object.Key]bool{}
	for q, err := range failed {
		key := object.Key{Kind: q.Resource.Kind, Namespace: q.Namespace, Name: q.Name}
		if q.Name != "" || apierrors.IsForbidden(err) && !v.narrow[q] {
			blind[key] = true
		} else if !apierrors.IsForbidden(err) {
			sight.UnreadKinds[key.Kind] = kube.UnwrapURLError(err)
		}
	}
	sight.Live = v.Objects.Objects()
	// An object that was pinned may still be cached in another API version than its kind's.
	if v.hasPinned = v.hasPinned || len(pinned) > 0; v.hasPinned || len(failed) > 0 || scope.LookUpMissing {
		v.lookUp(ctx, scope, blind, &sight)
	}
	return sight
}

// queries selects by label on the server, so that other people's objects cost nothing.
func (v *View) queries(scope Scope) (wide, pinned []kube.Query) {
	resources := map[object.Kind]catalog.Resource{}
	unmarked := map[object.Key]bool{}
	for _, id := range scope.Unmarked {
		if key, err := object.ParseID(id); err == nil {
			unmarked[key] = true
		}
	}
	scalable := false
	for _, e := range scope.Desired.Entries {
		if e.Unserved || !e.Resource.Stored {
			continue
		}
		listed, known := resources[e.Kind]
		if !known {
			resources[e.Kind], listed = e.Resource, e.Resource
		}
		if e.Usable() && (listed != e.Resource || unmarked[e.Key]) {
			pinned = append(pinned, kube.QueryFor(e.Resource, e.Namespace, e.Name))
		}
		scalable = scalable || e.Workload != nil && e.Workload.HasReplicas
	}
	if scalable {
		scope.Kinds = append(slices.Clip(scope.Kinds), object.Autoscaler)
	}
	for _, kind := range scope.Kinds {
		if preferred, served := scope.Catalog.Preferred(kind); served && preferred.Stored && resources[kind].Plural == "" {
			resources[kind] = preferred
		}
	}
	for kind, resource := range resources {
		if kind == object.Autoscaler && scalable {
			// Anyone's autoscaler may target one of our workloads.
			wide = append(wide, kube.Query{Resource: resource})
			continue
		}
		for _, selector := range plan.Selectors(v.set) {
			wide = append(wide, kube.Query{Resource: resource, Labels: selector})
		}
	}
	return wide, pinned
}

// lookUp reads one by one the objects that the lists say nothing certain about.
func (v *View) lookUp(ctx context.Context, scope Scope, blind map[object.Key]bool, sight *Sight) {
	var wanted []*manifest.Entry
	for _, e := range scope.Desired.Entries {
		if !e.Usable() {
			continue
		}
		held := sight.Live[e.Key]
		switch {
		case sight.UnreadKinds[e.Kind] != nil:
			sight.Unread[e.Key] = sight.UnreadKinds[e.Kind]
		case held != nil && held.Version != e.Resource.Version:
			wanted = append(wanted, e)
		case held == nil && scope.LookUpMissing || len(blind) > 0 && (blind[e.Key] || blind[object.Key{Kind: e.Kind, Namespace: e.Namespace}]):
			if last, looked := v.lookups[e.Key]; !looked || last.err != nil && time.Since(last.at) > lookupRetry {
				wanted = append(wanted, e)
			} else if last.err != nil {
				sight.Unread[e.Key] = last.err
			}
		}
	}
	if len(wanted) == 0 {
		return
	}
	failures := make([]error, len(wanted))
	var readers sync.WaitGroup
	for i, e := range wanted {
		readers.Go(func() { _, failures[i] = v.Objects.Refresh(ctx, e.Resource, e.Key) })
	}
	readers.Wait()
	for i, e := range wanted {
		if v.lookups[e.Key] = (lookup{failures[i], time.Now()}); failures[i] != nil {
			sight.Unread[e.Key] = failures[i]
		}
	}
	sight.Live = v.Objects.Objects()
}

func describeRefusals(failed map[kube.Query]error) string {
	places := map[string][]string{}
	for q, err := range failed {
		if apierrors.IsForbidden(err) && q.Name == "" {
			place := "across the cluster"
			if q.Namespace != "" {
				place = "in " + q.Namespace
			}
			places[place] = append(places[place], q.Resource.Plural)
		}
	}
	var parts []string
	for _, place := range slices.Sorted(maps.Keys(places)) {
		slices.Sort(places[place])
		parts = append(parts, strings.Join(slices.Compact(places[place]), ", ")+" "+place)
	}
	if len(parts) == 0 {
		return ""
	}
	return fmt.Sprintf("may not list %s; what cannot be listed is neither watched nor pruned", strings.Join(parts, "; "))
}

// Kinds parses the kinds that a ledger lists.
func Kinds(names []string) []object.Kind {
	kinds := make([]object.Kind, len(names))
	for i, name := range names {
		kinds[i] = schema.ParseGroupKind(name)
	}
	return kinds
}
