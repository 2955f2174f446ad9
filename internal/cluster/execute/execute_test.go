package execute

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/addonmanager/addon-manager/internal/cluster/cache"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// fakeServer holds one ConfigMap, and takes a write only for its present version.
type fakeServer struct {
	Client
	// versions are what the object becomes, one after each write that is tried.
	versions []*object.Object
	// refusal answers every create.
	refusal error
	writes  []string
}

func (s *fakeServer) Concurrency() int { return 4 }

type reader struct {
	cache.Client
	server *fakeServer
}

func (r reader) Get(context.Context, catalog.Resource, string, string) (*object.Object, error) {
	return r.server.versions[0], nil
}

func (s *fakeServer) conditional(verb string, seen *object.Object) error {
	s.writes = append(s.writes, verb+" "+seen.ResourceVersion)
	if len(s.versions) > 1 {
		s.versions = s.versions[1:]
	}
	switch current := s.versions[0]; {
	case current == nil:
		return apierrors.NewNotFound(schema.GroupResource{}, "a")
	case current.ResourceVersion != seen.ResourceVersion:
		return apierrors.NewConflict(schema.GroupResource{}, "a", errors.New("modified"))
	}
	return nil
}

func (s *fakeServer) Edit(_ context.Context, _ catalog.Resource, live *object.Object, _ tree.Map, _ kube.WriteOptions) (*object.Object, error) {
	return version(99, "u", ""), s.conditional("edit", live)
}

func (s *fakeServer) Delete(_ context.Context, _ catalog.Resource, live *object.Object) (*object.Object, error) {
	return nil, s.conditional("delete", live)
}

func (s *fakeServer) Create(_ context.Context, _ catalog.Resource, _ string, _ []byte, options kube.WriteOptions) (*object.Object, error) {
	s.writes = append(s.writes, fmt.Sprint("create dry=", options.DryRun))
	return version(99, "u", ""), s.refusal
}

func version(number int, uid, label string) *object.Object {
	o, _, _ := object.Parse(catalog.ConfigMaps.GVK(), fmt.Appendf(nil,
		`{"metadata":{"name":"a","namespace":"n","uid":%q,"resourceVersion":"%d","labels":{"l":%q}}}`, uid, number, label))
	return o
}

func TestWritesAreConditional(t *testing.T) {
	planned, touched, relabelled, remade := version(1, "u", ""), version(2, "u", ""), version(2, "u", "x"), version(2, "other", "")
	restless := []*object.Object{touched, version(3, "u", ""), version(4, "u", ""), version(5, "u", ""), version(6, "u", "")}
	exists, invalid := apierrors.NewAlreadyExists(schema.GroupResource{}, "a"), apierrors.NewBadRequest("no")
	for name, c := range map[string]struct {
		operation model.Operation
		then      []*object.Object
		refusal   error
		// want is the writes tried, the outcome, and the version then in the cache.
		want string
	}{
		"an edit":                              {model.Relabel, nil, nil, "[edit 1] wrote 99"},
		"an edit goes on past a status change": {model.Relabel, []*object.Object{touched}, nil, "[edit 1 edit 2] wrote 99"},
		"but not for ever":                     {model.Relabel, restless, nil, "[edit 1 edit 2 edit 3 edit 4 edit 5] transient 6"},
		"nor past a change of labels":          {model.Relabel, []*object.Object{relabelled}, nil, "[edit 1] outdated 2"},
		"nor on to another object":             {model.Relabel, []*object.Object{remade}, nil, "[edit 1] outdated 2"},
		"nor when it is gone":                  {model.Relabel, []*object.Object{nil}, nil, "[edit 1] outdated none"},
		"a prune":                              {model.Prune, nil, nil, "[delete 1] wrote none"},
		"a prune stops at any change":          {model.Prune, []*object.Object{touched}, nil, "[delete 1] outdated 2"},
		"a create that meets an object":        {model.Create, nil, exists, "[create dry=false] outdated 1"},
		"a recreate asks first":                {model.Recreate, nil, exists, "[create dry=true delete 1] wrote none"},
		"and deletes nothing if refused":       {model.Recreate, nil, invalid, "[create dry=true] failed 1"},
	} {
		server := &fakeServer{versions: append([]*object.Object{planned}, c.then...), refusal: c.refusal}
		objects := cache.New(reader{server: server}, cache.Options{})
		objects.Put(planned)
		entry := &manifest.Entry{Manifest: &manifest.Manifest{Object: planned}, Resource: catalog.ConfigMaps}
		action := &model.Action{Operation: c.operation, Key: planned.Key, Live: planned, Entry: entry, Intent: diff.Intent{Manifest: entry.Manifest}}
		x := Executor{Client: server, Catalog: catalog.New([]catalog.Resource{catalog.ConfigMaps}, nil), Objects: objects}

		result, outcome, cached := x.Run(t.Context(), []*model.Action{action})[0], "failed", "none"
		switch {
		case result.Wrote:
			outcome = "wrote"
		case errors.Is(result.Err, model.ErrOutdated):
			outcome = "outdated"
		case result.Transient:
			outcome = "transient"
		}
		if o := objects.Get(planned.Key); o != nil {
			cached = o.ResourceVersion
		}
		if got := fmt.Sprint(server.writes, " ", outcome, " ", cached); got != c.want {
			t.Errorf("%s: got %s (%v), want %s", name, got, result.Err, c.want)
		}
	}
}

// gatedServer answers no delete until its gate is closed.
type gatedServer struct {
	Client
	gate    chan struct{}
	arrived atomic.Int32
}

func (s *gatedServer) Concurrency() int { return 4 }

func (s *gatedServer) Delete(context.Context, catalog.Resource, *object.Object) (*object.Object, error) {
	s.arrived.Add(1)
	<-s.gate
	return nil, nil
}

func TestActionsRunSideBySideWithinTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &gatedServer{gate: make(chan struct{})}
		x := Executor{Client: server, Catalog: catalog.New([]catalog.Resource{catalog.ConfigMaps}, nil), Objects: cache.New(nil, cache.Options{})}
		var actions []*model.Action
		for i := range 20 {
			actions = append(actions, model.NewAction(model.Prune, report.Prune, version(i, fmt.Sprint(i), ""), "", ""))
		}
		done := make(chan []model.Result)
		go func() { done <- x.Run(t.Context(), actions) }()
		synctest.Wait()
		if got := server.arrived.Load(); got != 4 {
			t.Errorf("%d are in flight", got)
		}
		close(server.gate)
		for i, result := range <-done {
			if result.Action != actions[i] || !result.Wrote {
				t.Errorf("result %d is %+v", i, result)
			}
		}
	})
}

func TestErrorsAreClassified(t *testing.T) {
	invalid := func(cause *field.Error) error {
		return apierrors.NewInvalid(object.Deployment, "a", field.ErrorList{cause})
	}
	selector := field.NewPath("spec", "selector")
	for _, c := range []struct {
		err       error
		transient bool
		immutable string
	}{
		{apierrors.NewInternalError(errors.New("a webhook is down")), true, ""},
		{&url.Error{Err: errors.New("refused")}, true, ""},
		{apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New("no right")), false, ""},
		{apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New("error looking up service account")), true, ""},
		{apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "n"), false, ""},
		{invalid(field.Invalid(selector, map[string]string{"a": "b"}, "field is immutable")), false, "spec.selector"},
		{invalid(field.Invalid(selector, map[string]string{"a": "immutable"}, "does not match")), false, ""},
	} {
		result := withError(model.Result{Action: &model.Action{Operation: model.Apply}}, c.err)
		if result.Transient != c.transient || strings.Join(result.Immutable, " ") != c.immutable {
			t.Errorf("%v: got transient %t, immutable %v", c.err, result.Transient, result.Immutable)
		}
	}
}
