package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/cluster/observe"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/pkg/report"
)

const (
	firstRediscovery = 250 * time.Millisecond
	lastRediscovery  = 30 * time.Second
	// contentsLifetime is how long a kept Namespace or CRD goes without being looked into.
	contentsLifetime = 3 * time.Minute
)

// begin reads the files, the served kinds and the ledger side by side.
func (e *Engine) begin(ctx context.Context) (freshLedger bool, err error) {
	var reading sync.WaitGroup
	reading.Go(e.files.Read)
	defer reading.Wait()
	if freshLedger, err = e.loadLedger(ctx); err != nil || e.catalog != nil {
		return freshLedger, err
	}
	return freshLedger, e.discover(ctx)
}

func (e *Engine) discover(ctx context.Context) error {
	served, err := e.Client.Discover(ctx)
	if err == nil {
		e.catalog, e.discoveredAt = served, time.Now()
	}
	return err
}

// bind asks again, ever more seldom, what the server serves while a manifest needs more.
// It returns when to ask next, or zero.
func (e *Engine) bind(ctx context.Context, doubtful bool) (*manifest.Desired, time.Time, error) {
	desired := e.files.Desired(e.catalog)
	if desired.Directory != e.dir {
		e.dir, e.rediscoverIn = desired.Directory, 0
		e.memory.retryAllNow()
	}
	for _, kind := range observe.Kinds(e.state.stored.Kinds) {
		doubtful = doubtful || e.catalog.GroupFailed(kind.Group)
	}
	if !doubtful && !slices.ContainsFunc(desired.Entries, func(entry *manifest.Entry) bool { return entry.Unserved }) {
		return desired, time.Time{}, nil
	}
	if e.rediscoverIn = max(e.rediscoverIn, firstRediscovery); time.Since(e.discoveredAt) >= e.rediscoverIn {
		if err := e.discover(ctx); err != nil {
			return nil, time.Time{}, err
		}
		e.rediscoverIn = min(2*e.rediscoverIn, lastRediscovery)
	}
	return e.files.Desired(e.catalog), e.discoveredAt.Add(e.rediscoverIn), nil
}

// makePlan gathers the planner's input, and answers its questions until it has no more.
func (e *Engine) makePlan(ctx context.Context, lookUpMissing bool) (*plan.Plan, error) {
	desired, rediscoverAt, err := e.bind(ctx, e.kindVanished)
	if err != nil {
		return nil, err
	}
	in := plan.Input{
		Settings: e.Settings, Desired: desired, LedgerFault: e.state.fault(), Contents: e.contents,
		Setbacks: e.memory.setbacks, Replies: e.memory.replies, Memo: e.memo,
	}
	if in.Ledger, err = e.claim(desired); err != nil {
		return nil, err
	}
	warnings := e.observe(ctx, &in, lookUpMissing)
	p := e.consult(ctx, in)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	e.unmarked = p.Ledger.Unmarked
	p.RequeueAt = Earliest(p.RequeueAt, rediscoverAt)
	if delay := e.state.retryIn(); delay > 0 {
		p.RequeueAt, p.Unaccepted = Earliest(p.RequeueAt, time.Now().Add(delay)), true
	}
	if len(p.Examine) > 0 {
		p.RequeueAt = Earliest(p.RequeueAt, e.listedAt.Add(contentsLifetime))
	}
	r := &p.Report
	r.Directory, r.Revision, r.Publisher, r.Time = e.Files.Name(), string(e.dir.Revision), e.Publisher, time.Now().UTC().Truncate(time.Second)
	r.Prune = report.PruneSettings{
		Enabled: e.Prune, Whitelist: append([]string{}, slices.Compact(slices.Sorted(slices.Values(e.Whitelist)))...), GraceSeconds: e.Grace.Seconds(),
		LimitPercent: e.LimitPercent, Inherited: e.PruneInherited, AllowEmpty: e.AllowEmpty,
	}
	for _, warning := range warnings {
		r.Warnings = append(r.Warnings, report.Problem{Message: warning})
	}
	return p, nil
}

func (e *Engine) observe(ctx context.Context, in *plan.Input, lookUpMissing bool) (warnings []string) {
	applied := observe.Kinds(in.Ledger.Kinds)
	for _, kind := range in.Desired.Kinds {
		if !slices.Contains(applied, kind) {
			applied = append(applied, kind)
		}
	}
	in.Whitelist, warnings = plan.ResolveWhitelist(e.Whitelist, e.catalog, applied)
	kinds := slices.Concat(applied, slices.Collect(maps.Keys(in.Whitelist)))
	if e.Set == object.DefaultSet {
		kinds = append(kinds, plan.DefaultKinds...)
	}
	sight := e.view.Read(ctx, observe.Scope{
		Catalog: e.catalog, Desired: in.Desired, Kinds: kinds, Namespaces: in.Ledger.Namespaces,
		Unmarked: slices.Concat(in.Ledger.Unmarked, e.unmarked), LookUpMissing: lookUpMissing,
	})
	in.Live, in.Unread, in.UnreadKinds, in.DeletedJobs = sight.Live, sight.Unread, sight.UnreadKinds, e.view.Objects.Deleted(object.Job)
	e.kindVanished = slices.ContainsFunc(slices.Collect(maps.Values(sight.UnreadKinds)), apierrors.IsNotFound)
	if sight.Refused != "" {
		warnings = append(warnings, sight.Refused)
	}
	for _, kind := range applied {
		if _, served := e.catalog.Preferred(kind); !served && e.catalog.GroupFailed(kind.Group) {
			warnings = append(warnings, fmt.Sprintf("discovery of %s failed, so no %s is looked at", kind.Group, kind.Kind))
		}
	}
	return warnings
}

func (e *Engine) consult(ctx context.Context, in plan.Input) *plan.Plan {
	if time.Since(e.listedAt) >= contentsLifetime {
		clear(e.contents)
	}
	in.Evidence = e.view.Inspect(ctx, e.inspected, e.Causes)
	for questions := 0; ; questions++ {
		in.Now = time.Now()
		p := plan.Make(in)
		known := in.Evidence
		e.inspected, in.Evidence = p.Inspect, e.view.Inspect(ctx, p.Inspect, e.Causes)
		learned := slices.ContainsFunc(p.Inspect, func(w *object.Object) bool { return !known.Covers(w) && in.Evidence.Covers(w) })
		if learned = e.examine(ctx, p.Examine) || learned; !learned || questions == 3 {
			return p
		}
	}
}

// examine lists the contents that are not known, and reports whether there were any.
func (e *Engine) examine(ctx context.Context, containers []*object.Object) (learned bool) {
	for _, container := range containers {
		if _, known := e.contents[container.Key]; known {
			continue
		}
		if !learned {
			// A kind that came since the last discovery must be looked for too.
			if err := e.discover(ctx); err != nil {
				return false
			}
		}
		if len(e.contents) == 0 {
			e.listedAt = time.Now()
		}
		e.contents[container.Key], learned = observe.Contents(ctx, e.Client, e.catalog, container), true
	}
	return learned
}

// Earliest returns the earlier of two times, of which a zero one is never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
