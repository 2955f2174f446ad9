package engine

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

var served = catalog.BuiltIn(catalog.NewestMinor, nil)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fakeCluster stores what it is sent, with no merging. What apply means is tested against a real server.
type fakeCluster struct {
	served *catalog.Catalog
	live   map[object.Key]*object.Object
	ledger ledger.State
	status report.Report
	needs  []model.Need
	// versions are the Secrets of one addon's history.
	versions []*object.Object
	// factsErr answers every need.
	factsErr error
	// calls lists the requests that matter to the order of a pass.
	calls []string
	// on runs before the call of that name, and its error is the call's.
	on      map[string]func() error
	changed func(object.Key)
}

func (c *fakeCluster) call(name string) error {
	c.calls = append(c.calls, name)
	if hook := c.on[name]; hook != nil {
		return hook()
	}
	return nil
}

// succeeding makes a hook that lets its call go through.
func succeeding(f func()) func() error {
	return func() error {
		f()
		return nil
	}
}

// once makes a hook of something that happens at the first call only.
func once(f func() error) func() error {
	done := false
	return func() error {
		if done {
			return nil
		}
		done = true
		return f()
	}
}

func (c *fakeCluster) Watch(context.Context)    {}
func (c *fakeCluster) Resync(context.Context)   { c.Reset() }
func (c *fakeCluster) Reset()                   { c.served = nil }
func (c *fakeCluster) Served() *catalog.Catalog { return c.served }
func (c *fakeCluster) Ledger() ledger.State     { return c.ledger }

func (c *fakeCluster) Discover(context.Context) error {
	if hook := c.on["discover"]; hook != nil {
		if err := hook(); err != nil {
			return err
		}
	}
	c.served = served
	return nil
}

func (c *fakeCluster) Observe(context.Context, model.Scope) model.Snapshot {
	return model.Snapshot{Live: maps.Clone(c.live)}
}

func (c *fakeCluster) Fetch(_ context.Context, needs []model.Need) { c.needs = needs }

func (c *fakeCluster) Facts(context.Context) model.Facts {
	facts := model.Facts{Answers: map[model.NeedID]model.Answer{}}
	for _, need := range c.needs {
		facts.Answers[need.ID()] = model.Answer{Err: c.factsErr}
	}
	return facts
}

func (c *fakeCluster) Refresh(context.Context, []*model.Action) error { return c.call("refresh") }
func (c *fakeCluster) CheckNoDaemon(context.Context) error            { return c.call("may write") }

func (c *fakeCluster) OpenLedger(context.Context, bool) (bool, error) {
	c.ledger.Unwritable = nil
	return false, nil
}

func (c *fakeCluster) ReloadLedger(context.Context) (bool, error) {
	before := c.ledger.Encoded
	err := c.call("reload ledger")
	return c.ledger.Encoded != before, err
}

func (c *fakeCluster) store(l ledger.Ledger) {
	c.ledger = ledger.State{Ledger: must(ledger.Decode(l.Encode())), Exists: true, Encoded: l.Encode()}
}

func (c *fakeCluster) SaveLedger(_ context.Context, next ledger.Ledger) (bool, error) {
	before := c.ledger.Encoded
	c.ledger.Unwritable = c.call("save ledger")
	if c.ledger.Unwritable != nil || c.ledger.Encoded != before {
		return false, nil
	}
	c.store(next)
	return true, nil
}

func (c *fakeCluster) Execute(_ context.Context, actions []*model.Action) (results []model.Result) {
	for _, action := range actions {
		result := model.Result{Action: action, Err: c.call(string(action.Verb) + " " + action.Key.Name), Transient: true}
		switch {
		case result.Err != nil:
		case action.Deletes():
			delete(c.live, action.Key)
		default:
			result.Applied, _, _ = object.Parse(action.Entry.GVK(), tree.Encode(action.Intent.Body()))
			result.Applied.UID = action.Key.Name
			result.Applied.Health = object.Health{Healthy: true, Observed: true, Wanted: 1, Ready: 1}
			c.live[action.Key] = result.Applied
		}
		result.Wrote = result.Err == nil
		results = append(results, result)
	}
	return results
}

func (c *fakeCluster) DryRun(context.Context, []*model.Action) []model.Result { return nil }

func (c *fakeCluster) AwaitDefinitions(context.Context, []*model.Action, []*manifest.Entry) {
	_ = c.call("await definitions")
}

func (c *fakeCluster) Status(context.Context) (report.Report, error)     { return c.status, nil }
func (c *fakeCluster) RecordEvents(context.Context, []store.Event) error { return nil }

func (c *fakeCluster) WriteStatus(_ context.Context, status report.Report) error {
	c.status = status
	return nil
}

func (c *fakeCluster) LoadHistory(context.Context, string) (history.History, error) {
	return history.From(c.versions), nil
}

func (c *fakeCluster) AddVersion(_ context.Context, id string, _ history.History, v history.Entry) error {
	err := c.call("record version")
	if err == nil {
		secret, _, _ := object.Parse(object.Secret.WithVersion("v1"), tree.Encode(v.Secrets("test", "test", id)[0]))
		c.versions = append(c.versions, secret)
	}
	return err
}

func (c *fakeCluster) RemoveVersion(context.Context, history.History, int) error { return nil }
func (c *fakeCluster) DeleteHistory(context.Context, string) error               { return nil }

func (c *fakeCluster) LoadApplied(context.Context) ([]*object.Object, error) { return nil, nil }

func (c *fakeCluster) SaveApplied(context.Context, []applied.Secret, []*applied.Copy) ([]applied.Secret, error) {
	return nil, nil
}

func (c *fakeCluster) DigestKey(context.Context, bool) (string, error) { return "key", nil }

func (c *fakeCluster) breakWorkload(name string) {
	for key, o := range c.live {
		if key.Name == name {
			broken := *o
			broken.Health.Healthy, broken.Health.Ready = false, 0
			c.live[key] = &broken
		}
	}
}

// fixture is a directory and a cluster in memory, and a clock that stands still.
type fixture struct {
	*testing.T
	Config
	files   fstest.MapFS
	cluster *fakeCluster
	clock   *clocktesting.FakeClock
	log     strings.Builder
}

// noCharts is for directories that have none. Charts are tested against a real server.
type noCharts struct{ Charts }

func (noCharts) Reset()                                                  {}
func (noCharts) Follow(context.Context, map[object.Key]catalog.Resource) {}

func newFixture(t *testing.T) *fixture {
	f := &fixture{
		T: t, files: fstest.MapFS{}, clock: clocktesting.NewFakeClock(time.Unix(1e9, 0)),
		cluster: &fakeCluster{live: map[object.Key]*object.Object{}, on: map[string]func() error{}},
	}
	f.Config = Config{
		Options:   model.Options{Set: "test", Namespace: "default", Prune: true, Whitelist: []string{"all"}, LimitPercent: 100, Explain: true},
		Candidate: plan.Candidate{Directory: "fs:."},
		OpenFiles: func() Files { return desired.NewLoader(desired.Config{FS: f.files, Namespace: "default", Set: "test"}) },
		OpenCluster: func(_ bool, changed func(object.Key)) (Cluster, Charts) {
			f.cluster.changed = changed
			return f.cluster, noCharts{}
		},
		Clock: f.clock, Log: output.NewLogger(&f.log, slog.LevelDebug, true), Metrics: output.NewMetrics("test"), OnPass: func(report.Report) {},
	}
	return f
}

func deployment(name string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {of: %[1]s}}}}`, name)
}

func core(kind, name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: %s, metadata: {name: %s}}`, kind, name)
}

func (f *fixture) write(documents ...string) {
	f.files["app.yaml"] = &fstest.MapFile{Data: []byte(strings.Join(documents, "\n---\n"))}
}

func (f *fixture) engine() *engine {
	e := newEngine(f.Config, true)
	e.mayWrite = f.cluster.CheckNoDaemon
	f.Cleanup(e.close)
	return e
}

// install returns an engine that has applied the documents, and forgets its calls.
func (f *fixture) install(documents ...string) *engine {
	e := f.engine()
	f.write(documents...)
	f.pass(e)
	f.cluster.calls = nil
	return e
}

func (f *fixture) pass(e *engine) *plan.Plan {
	f.Helper()
	planned, err := e.runPass(f.Context())
	if err != nil {
		f.Fatal(err)
	}
	return planned
}

// wantCalls checks the calls since the last check.
func (f *fixture) wantCalls(want ...string) {
	f.Helper()
	if !slices.Equal(f.cluster.calls, want) {
		f.Errorf("the calls are\n%q\nnot\n%q", f.cluster.calls, want)
	}
	f.cluster.calls = nil
}

func (f *fixture) count(call string) (n int) {
	for _, made := range f.cluster.calls {
		if made == call {
			n++
		}
	}
	return n
}

// advance moves the clock whenever work waits for it, until work returns.
func (f *fixture) advance(work func()) {
	synctest.Test(f.T, func(*testing.T) {
		var done atomic.Bool
		go func() {
			defer done.Store(true)
			work()
		}()
		for synctest.Wait(); !done.Load(); synctest.Wait() {
			f.clock.Step(100 * time.Millisecond)
		}
	})
}
