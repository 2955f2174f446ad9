package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/rollback"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

const (
	// recordTimeout is the longest that a change waits for its history.
	recordTimeout       = 10 * time.Second
	historyRetry        = 2 * time.Second
	longestHistoryRetry = 5 * time.Minute
	// packers bounds the memory that many large addons take at once.
	packers = 8
)

// versions is what an engine has read of the histories, and has yet to store in them.
type versions struct {
	restored map[rollback.Target]restored
	// unrecorded are in order. They are retried from memory, since the cluster has moved on.
	unrecorded []*rollback.Recording
	retryAt    time.Time
	// delay is the wait after the next failure.
	delay time.Duration
}

type restored struct {
	*manifest.Restoration
	// retryAt is zero unless it could not be read.
	retryAt time.Time
}

// restore returns the desired objects with the rollbacks in force, and when to read a version again, or zero.
func (e *engine) restore(ctx context.Context, files *manifest.Desired, l ledger.Ledger) (_ *manifest.Desired, retryAt time.Time) {
	read, byAddon := map[rollback.Target]restored{}, map[string]*manifest.Restoration{}
	for _, target := range rollback.Targets(l, files) {
		r, known := e.versions.restored[target]
		if !known || r.Err != nil && !e.Clock.Now().Before(r.retryAt) {
			r = e.readVersion(ctx, target)
		}
		if r.Err != nil {
			retryAt = r.retryAt
		}
		read[target], byAddon[target.Addon] = r, r.Restoration
	}
	e.versions.restored = read
	return rollback.Desired(files, byAddon, e.cluster.Served()), retryAt
}

func (e *engine) readVersion(ctx context.Context, target rollback.Target) restored {
	var content history.Content
	wait := time.Minute
	stored, err := e.cluster.LoadHistory(ctx, target.ID)
	if err == nil {
		content, err = stored.Content(target.Number)
	} else if kube.Transient(err) {
		wait = historyRetry
	}
	for _, value := range content.Secrets {
		e.Mask.Add(value)
	}
	return restored{target.Restoration(content, err), e.Clock.Now().Add(wait)}
}

// recorded is the outcome of storing one version.
type recorded struct {
	number  int
	err     error
	retried bool
}

// recordVersions stores the versions that the plan replaces, and enters the outcomes in its ledger. It reports
// whether it has, so that the report is out of date. Only the loss of the right to write is an error.
func (p *pass) recordVersions(ctx context.Context, planned *plan.Plan) (edited bool, _ error) {
	v := &p.versions
	v.unrecorded = slices.DeleteFunc(v.unrecorded, func(old *rollback.Recording) bool {
		repeated := slices.ContainsFunc(planned.Recordings, func(r *rollback.Recording) bool { return r.ID == old.ID && r.Digest == old.Digest })
		return repeated || !old.Concerns(planned.Ledger.Histories)
	})
	if len(v.unrecorded) == 0 {
		v.retryAt, v.delay = time.Time{}, 0
	}
	if len(planned.Recordings) == 0 && (len(v.unrecorded) == 0 || p.Clock.Now().Before(v.retryAt)) {
		planned.RequeueAt = model.Earliest(planned.RequeueAt, v.retryAt)
		return false, nil
	}
	if err := p.checkMayWrite(ctx); err != nil {
		return false, err
	}
	due := slices.Concat(v.unrecorded, planned.Recordings)
	v.unrecorded = nil
	for i, outcome := range p.recordAll(ctx, due) {
		if outcome.err == nil {
			planned.Ledger.Histories = due[i].Stored(planned.Ledger.Histories, outcome.number)
			continue
		}
		planned.Ledger.Histories = due[i].Failed(planned.Ledger.Histories, p.Mask.Text(outcome.err.Error()), outcome.retried)
		if outcome.retried {
			v.unrecorded = append(v.unrecorded, due[i])
		}
	}
	// The first retry is in the next round, so that a single pass makes one too.
	v.retryAt, v.delay = p.Clock.Now().Add(v.delay), min(max(2*v.delay, historyRetry), longestHistoryRetry)
	return true, ctx.Err()
}

// recordAll stores side by side those of different addons, and in order those of one.
func (e *engine) recordAll(ctx context.Context, recordings []*rollback.Recording) []recorded {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	byID := map[string][]int{}
	for i, r := range recordings {
		byID[r.ID] = append(byID[r.ID], i)
	}
	outcomes := make([]recorded, len(recordings))
	var workers errgroup.Group
	workers.SetLimit(packers)
	for _, indexes := range byID {
		workers.Go(func() error {
			var last recorded
			for _, i := range indexes {
				if !last.retried {
					last = e.recordOne(ctx, recordings[i])
				}
				outcomes[i] = last
			}
			return nil
		})
	}
	_ = workers.Wait()
	return outcomes
}

func (e *engine) recordOne(ctx context.Context, r *rollback.Recording) recorded {
	var content history.Content
	var reading sync.WaitGroup
	reading.Go(func() { content = e.contentOf(r) })
	before, err := e.cluster.LoadHistory(ctx, r.ID)
	reading.Wait()
	if err != nil {
		return recorded{err: err, retried: kube.Transient(err)}
	}
	added, err := r.AddTo(before, content)
	if err != nil {
		return recorded{err: err}
	}
	if added.Version != nil {
		if err := e.cluster.AddVersion(ctx, r.ID, before, *added.Version); err != nil {
			return recorded{err: err, retried: kube.Transient(err)}
		}
	}
	for _, number := range added.Surplus {
		// One that stays goes with the next change.
		_ = e.cluster.RemoveVersion(ctx, before, number)
	}
	return recorded{number: added.Number}
}

// contentOf adds the secrets to hide when the version is shown. One that was rotated while no process ran is known only by its place.
func (e *engine) contentOf(r *rollback.Recording) history.Content {
	content, manifests := r.Present.Content(), map[string][]byte{}
	for _, o := range content.Objects {
		manifests[o.ID] = o.Manifest
		content.Secrets = append(content.Secrets, e.Mask.Within(o.Manifest)...)
	}
	for _, next := range r.Next {
		if values := e.Mask.Within(next.JSON); len(values) > 0 {
			before, _ := tree.Decode(manifests[next.ID()])
			content.Secrets = slices.Concat(content.Secrets, values, e.Mask.Former(before, next.Tree()))
		}
	}
	content.Secrets = slices.Compact(slices.Sorted(slices.Values(content.Secrets)))
	return content
}

// deleteHistories takes each out of the next ledger once it is gone, so that one that fails is tried again.
func (p *pass) deleteHistories(ctx context.Context, planned *plan.Plan) error {
	for _, addon := range planned.UnneededHistories {
		if err := p.checkMayWrite(ctx); err != nil {
			return err
		}
		if err := p.cluster.DeleteHistory(ctx, planned.Ledger.Histories[addon].ID); err != nil {
			planned.Report.Warnings = append(planned.Report.Warnings, report.Problem{Addon: addon, Message: fmt.Sprintf("the history of %s cannot be deleted: %v", addon, err)})
			continue
		}
		delete(planned.Ledger.Histories, addon)
	}
	return nil
}
