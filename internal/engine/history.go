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
	"github.com/addonmanager/addon-manager/internal/plan/addon/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/history"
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

// restored is a version as it was read, and as it stands to the files.
type restored struct {
	content history.Content
	err     error
	// retryAt is zero unless it could not be read.
	retryAt time.Time

	files *manifest.Directory
	*manifest.Restoration
}

// restore returns the desired objects with the chosen rollbacks in force, and when to read a version again, or zero.
func (e *engine) restore(ctx context.Context, files *manifest.Desired) (_ *manifest.Desired, retryAt time.Time) {
	read, byAddon := map[rollback.Target]restored{}, map[string]*manifest.Restoration{}
	for name, target := range e.choice.Rollbacks {
		if files.AddonByName[name] == nil {
			continue
		}
		r, known := e.versions.restored[target]
		if !known || r.err != nil && !e.Clock.Now().Before(r.retryAt) {
			r = e.readVersion(ctx, target)
		}
		if r.files != files.Directory {
			r.files, r.Restoration = files.Directory, target.Restoration(r.content, r.err, files)
		}
		retryAt = model.Earliest(retryAt, r.retryAt)
		read[target], byAddon[name] = r, r.Restoration
	}
	e.versions.restored = read
	return rollback.Desired(files, byAddon), retryAt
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
	content.AddTo(e.Mask)
	if err != nil {
		return restored{err: err, retryAt: e.Clock.Now().Add(wait)}
	}
	return restored{content: content}
}

// recorded is the outcome of storing one version.
type recorded struct {
	number  int
	err     error
	retried bool
}

// recordVersions stores the versions that the plan replaces, and tells it the outcomes. It reports
// whether it has, so that the report is out of date. Only the loss of the right to write is an error.
func (p *pass) recordVersions(ctx context.Context, planned *plan.Plan) (edited bool, _ error) {
	v := &p.versions
	v.unrecorded = slices.DeleteFunc(v.unrecorded, func(old *rollback.Recording) bool { return !planned.Wants(old) })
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
			planned.Recorded(due[i], outcome.number)
			continue
		}
		planned.NotRecorded(due[i], p.Mask.Text(outcome.err.Error()), outcome.retried)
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
	reading.Go(func() { content = r.Content(e.Mask) })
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

func (p *pass) deleteHistories(ctx context.Context, planned *plan.Plan) error {
	for name, id := range planned.UnneededHistories {
		if err := p.checkMayWrite(ctx); err != nil {
			return err
		}
		if err := p.cluster.DeleteHistory(ctx, id); err != nil {
			planned.Report.Warnings = append(planned.Report.Warnings, report.Problem{Addon: name, Message: fmt.Sprintf("the history of %s cannot be deleted: %v", name, err)})
			continue
		}
		planned.HistoryDeleted(name)
	}
	return nil
}
