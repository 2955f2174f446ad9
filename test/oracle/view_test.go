package oracle

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/cluster/cache"
	"github.com/addonmanager/addon-manager/internal/cluster/execute"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
)

// view is engine.Cluster. Its reads never fail or lag, and its writes go through the real executor.
type view struct {
	*process
	executor execute.Executor
	needs    []model.Need
	held     ledgerCopy
	// failing holds the objects whose last write failed, so that the story tells of it once.
	failing sets.Set[object.Key]
}

func newView(p *process) *view {
	server := client{p.history}
	return &view{process: p, failing: sets.New[object.Key](), executor: execute.Executor{
		Client: server, Catalog: served, Objects: cache.New(server, cache.Options{}), Pods: cache.New(server, cache.Options{}),
	}}
}

func (v *view) Watch(context.Context)                                                {}
func (v *view) Reset()                                                               {}
func (v *view) Served() *catalog.Catalog                                             { return served }
func (v *view) Discover(context.Context) error                                       { return nil }
func (v *view) Refresh(context.Context, []*model.Action) error                       { return nil }
func (v *view) AwaitDefinitions(context.Context, []*model.Action, []*manifest.Entry) {}
func (v *view) RecordEvents(context.Context, []store.Event) error                    { return nil }
func (v *view) CheckNoDaemon(context.Context) error                                  { return nil }
func (v *view) Fetch(_ context.Context, needs []model.Need)                          { v.needs = needs }
func (v *view) Facts(context.Context) model.Facts                                    { return v.answer(v.needs) }

// Resync forgets the deleted Jobs, as the real cache does.
func (v *view) Resync(context.Context) { v.executor.Objects.Reset() }

func (v *view) Observe(_ context.Context, scope model.Scope) model.Snapshot {
	snapshot := v.observe(scope)
	snapshot.DeletedJobs = v.executor.Objects.Deleted(object.Job)
	return snapshot
}

func (v *view) DryRun(ctx context.Context, actions []*model.Action) []model.Result {
	return v.executor.DryRun(ctx, actions)
}

// Execute writes in a random order, and may crash before each write.
func (v *view) Execute(ctx context.Context, actions []*model.Action) []model.Result {
	results := make([]model.Result, len(actions))
	for _, i := range v.random.Perm(len(actions)) {
		if v.dies() {
			results[i] = model.Result{Action: actions[i], Err: ctx.Err()}
			continue
		}
		v.witness.beforeWrite(actions[i])
		results[i] = v.executor.Run(ctx, actions[i:i+1])[0]
		v.tellResult(results[i])
		if results[i].Wrote {
			v.witness.afterWrite(actions[i].Key)
		}
	}
	return results
}

func (v *view) tellResult(r model.Result) {
	what := fmt.Sprintf("%s %s/%s", r.Verb, r.Key.Kind.Kind, r.Key.Name)
	switch {
	case r.Err == nil:
		v.failing.Delete(r.Key)
		if v.now > 0 && r.Wrote {
			v.tell("  %s: %s", what, r.Reason)
		}
	case !v.failing.Has(r.Key):
		v.failing.Insert(r.Key)
		v.tell("  %s fails: %v", what, r.Err)
	}
}

// chartView is engine.Charts.
type chartView struct{ *process }

func (c chartView) Reset()                                                  {}
func (c chartView) Follow(context.Context, map[object.Key]catalog.Resource) {}
func (c chartView) MemoryKey(id string) object.Key                          { return home.MemoryKey(id) }
func (c chartView) IsRecord(o *object.Object) bool                          { return home.IsRecord(o) }

func (c chartView) Version(context.Context) (string, error) {
	return fmt.Sprintf("v1.%d.0", catalog.NewestMinor), nil
}

func (c chartView) Cached(key object.Key) *object.Object {
	if record := c.records.secret(key.Name); record != nil && record.Key == key {
		return record
	}
	// Charts are rendered side by side, and an object is parsed when it is first read.
	c.records.mu.Lock()
	defer c.records.mu.Unlock()
	return c.get(key.Kind, key.Name)
}

func (c chartView) Get(_ context.Context, _ catalog.Resource, key object.Key) (*object.Object, error) {
	return c.Cached(key), nil
}

func (c chartView) List(_ context.Context, r catalog.Resource, namespace, labels string) ([]*object.Object, error) {
	c.records.mu.Lock()
	defer c.records.mu.Unlock()
	return c.list(model.Selection{Kind: r.Kind, Namespace: namespace, Labels: labels}), nil
}

// SaveMemory has no crash of its own, since the order of several memories does not follow the seed.
func (c chartView) SaveMemory(_ context.Context, update memory.Update) (*object.Object, error) {
	name := home.MemoryKey(update.ID).Name
	switch {
	case c.crashed:
		return nil, errors.New("the process has crashed")
	case c.records.secret(name) != update.Base:
		return nil, nil
	}
	return c.records.putSecret(update.Next.Secret(name, home.Set)), nil
}

func (c chartView) DeleteMemory(_ context.Context, id string) error {
	c.records.deleteSecrets(c.records.secret(home.MemoryKey(id).Name))
	return nil
}
