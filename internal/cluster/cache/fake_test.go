package cache

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

var (
	blue  = kube.Query{Resource: catalog.Pods, Labels: "color=blue"}
	green = kube.Query{Resource: catalog.Pods, Labels: "color=green"}

	errInternal  = apierrors.NewInternalError(errors.New("etcd is down"))
	errForbidden = apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "", errors.New("no role"))
)

func pod(name, color string, version int) *object.Object {
	return &object.Object{
		Key: object.Key{Kind: object.Pod, Namespace: "ns", Name: name}, Version: "v1", JSON: []byte("{}"),
		UID: name, ResourceVersion: strconv.Itoa(version), Labels: map[string]string{"color": color},
	}
}

// fakeServer answers lists from its pods. Its watches deliver only what a test sends.
type fakeServer struct {
	mu                sync.Mutex
	pods              []*object.Object
	version           int
	listErr, watchErr error
	// gate delays the reply to the next list until it is closed.
	gate     chan struct{}
	listedAt []time.Time
	watches  map[kube.Query]*fakeWatch
}

type fakeWatch struct {
	since  string
	handle func(watch.EventType, *object.Object)
	end    chan error
}

func (s *fakeServer) Get(_ context.Context, _ catalog.Resource, _, name string) (*object.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.pods, func(o *object.Object) bool { return o.Name == name }); i >= 0 {
		return s.pods[i], nil
	}
	return nil, nil
}

func (s *fakeServer) List(ctx context.Context, q kube.Query) ([]*object.Object, string, error) {
	s.mu.Lock()
	s.listedAt = append(s.listedAt, time.Now())
	pods := slices.DeleteFunc(slices.Clone(s.pods), func(o *object.Object) bool { return "color="+o.Labels["color"] != q.Labels })
	version, err, gate := strconv.Itoa(s.version), s.listErr, s.gate
	s.gate = nil
	s.mu.Unlock()
	if gate != nil {
		select {
		case <-gate:
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return nil, "", ctx.Err()
	}
	if err != nil {
		return nil, "", err
	}
	return pods, version, nil
}

func (s *fakeServer) Watch(ctx context.Context, q kube.Query, since string, handle func(watch.EventType, *object.Object)) error {
	w := &fakeWatch{since: since, handle: handle, end: make(chan error)}
	s.mu.Lock()
	err := s.watchErr
	s.watches[q] = w
	s.mu.Unlock()
	if err == nil {
		select {
		case err = <-w.end:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watches[q] == w {
		delete(s.watches, q)
	}
	return err
}

func (s *fakeServer) serve(version int, pods ...*object.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version, s.pods = version, pods
}

func (s *fakeServer) fail(lists, watches error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listErr, s.watchErr = lists, watches
}

func (s *fakeServer) lists() []time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.listedAt)
}

// watchOf returns the open watch, or nil, once every goroutine is at rest.
func (s *fakeServer) watchOf(q kube.Query) *fakeWatch {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watches[q]
}

// fixture is a cache on a server that starts with the blue pod a, at version 1.
type fixture struct {
	*testing.T
	server  *fakeServer
	cache   *Cache
	changed atomic.Int32
}

// run gives a test a fake clock, and fails it if a goroutine outlives Close.
func run(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, server: &fakeServer{watches: map[kube.Query]*fakeWatch{}}}
		f.server.serve(1, pod("a", "blue", 1))
		f.cache = New(f.server, Options{Changed: func(object.Key) { f.changed.Add(1) }})
		defer f.cache.Close()
		test(f)
	})
}

// advance moves the fake clock, which takes no real time.
func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (f *fixture) watch(queries ...kube.Query) {
	f.cache.Select(f.Context(), queries)
	f.cache.Watch(f.Context())
	synctest.Wait()
}

func (f *fixture) relist(ctx context.Context) {
	f.cache.Relist(ctx, func(kube.Query) bool { return true })
}

// delayNextList makes the next list read the server at once, but reply only after finish.
func (f *fixture) delayNextList() (finish func()) {
	gate := make(chan struct{})
	f.server.mu.Lock()
	defer f.server.mu.Unlock()
	f.server.gate = gate
	return func() {
		close(gate)
		synctest.Wait()
	}
}

// startSlowList breaks the watch, and returns while the list that follows awaits its reply.
func (f *fixture) startSlowList() (finish func()) {
	finish = f.delayNextList()
	f.openWatch(blue).end <- errInternal
	advance(time.Second)
	return finish
}

func (f *fixture) openWatch(q kube.Query) *fakeWatch {
	f.Helper()
	w := f.server.watchOf(q)
	if w == nil {
		f.Fatalf("%s is not watched", q.Labels)
	}
	return w
}

func (f *fixture) send(q kube.Query, event watch.EventType, o *object.Object) {
	f.Helper()
	f.openWatch(q).handle(event, o)
}

// wantObjects takes "name@version" for each object, sorted.
func (f *fixture) wantObjects(want string) {
	f.Helper()
	var got []string
	for o := range maps.Values(f.cache.Objects()) {
		got = append(got, o.Name+"@"+o.ResourceVersion)
	}
	slices.Sort(got)
	if strings.Join(got, " ") != want {
		f.Errorf("the cache holds %q, want %q", got, want)
	}
}

// wantError checks what Select says of the blue selection.
func (f *fixture) wantError(want error) {
	f.Helper()
	if got := f.cache.Select(f.Context(), []kube.Query{blue})[blue]; !errors.Is(got, want) {
		f.Errorf("Select returns %v, want %v", got, want)
	}
}

// wantChanged checks the calls of Changed since the last check.
func (f *fixture) wantChanged(want int32) {
	f.Helper()
	synctest.Wait()
	if got := f.changed.Swap(0); got != want {
		f.Errorf("Changed was called %d times, want %d", got, want)
	}
}
