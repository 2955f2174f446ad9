package prune

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

const (
	// maxRecords bounds the deletions of one pass. Further objects wait their turn.
	maxRecords    = 3000
	maxReplacedBy = 3
)

// withApprovals ends rules 1 to 5. It gives each object its entry in the next ledger, with the
// grace and the approvals that still stand.
func withApprovals(w *model.World, verdicts []Verdict) []Verdict {
	verdicts = slices.Clone(verdicts)
	sum := once(sumOf)
	for i := range verdicts {
		v := &verdicts[i]
		v.Candidate = v.free()
		v.record = nextRecord(w, *v, digestOf(v.Successors, sum))
		if end := v.record.StaleSince.Add(w.Grace); v.Candidate && w.Now.Before(end) {
			v.firstGraceEnd = end
		}
	}
	return verdicts
}

// withRecords decides which entries the ledger has room for. What can go comes first, so that a
// backlog drains however much is held.
func withRecords(w *model.World, verdicts []Verdict) []Verdict {
	verdicts = slices.Clone(verdicts)
	var wanting []*Verdict
	for i := range verdicts {
		v := &verdicts[i]
		worthKeeping := !v.record.StaleSince.IsZero() || len(v.record.ReplacedBy)+len(v.record.Lifted)+len(v.Liftable()) > 0
		if worthKeeping && (w.Prune || len(v.record.ReplacedBy) > 0) {
			wanting = append(wanting, v)
		}
	}
	approved := func(v *Verdict) bool { return len(v.record.Lifted) > 0 }
	slices.SortStableFunc(wanting, func(a, b *Verdict) int {
		return cmp.Or(order(approved(a), approved(b)), order(a.free(), b.free()), order(a.Candidate, b.Candidate),
			// What must go first must not wait for a place behind what waits for it.
			cmp.Compare(DeletionStage(a.Kind), DeletionStage(b.Kind)), order(a.last.Object != "", b.last.Object != ""))
	})
	room := w.Ledger.Budget().Stale
	for _, v := range wanting[:min(len(wanting), maxRecords)] {
		// At its largest, since the grace and the holds are yet to be filled in.
		record := v.record
		record.Since, record.StaleSince, record.Rule, record.Serving = latestTime, latestTime, report.RuleGrace, true
		record.Holds = append(v.Liftable(), report.HoldGrace)
		room -= ledger.EntrySize(v.UID, record)
		v.recorded = room >= 0
	}
	return verdicts
}

var latestTime = time.Unix(0, math.MaxInt64).UTC()

func nextRecord(w *model.World, v Verdict, successors string) ledger.Stale {
	last := v.last
	record := ledger.Stale{Object: v.ID(), Addon: v.Addon, Successors: successors, ReplacedBy: last.ReplacedBy, ReplacedIn: last.ReplacedIn}
	if len(v.Replacements) > 0 {
		record.ReplacedBy, record.ReplacedIn = someIDs(v.Replacements), ""
		if addon := v.Replacements[0].From.Addon; addon != v.Object.Addon() {
			record.ReplacedIn = addon
		}
	} else {
		if record.FollowedBy = someIDs(v.followers()); record.FollowedBy == nil {
			record.FollowedBy = last.FollowedBy
		}
		if len(last.ReplacedBy) > 0 {
			record.ReplacedUntil = v.vacantSince(w.Now)
		}
	}
	if v.lifted(report.HoldLeftBehind) {
		record.Lifted = []report.HoldKind{report.HoldLeftBehind}
	}
	switch {
	case !w.Prune || v.Deleting:
	case v.Undecided():
		// Its successors may be among what could not be read. Only the grace is broken.
		record.Successors, record.Lifted = last.Successors, last.Lifted
		record.StaleSince = last.StaleSince
	case v.Candidate:
		record.StaleSince = v.staleSince(w.Now)
		if last.Successors == record.Successors || last.Successors == ledger.AnySuccessors {
			record.Since, record.Lifted = last.Since, last.Lifted
		}
	}
	return record
}

func someIDs(items []*model.Item) (ids []string) {
	for _, it := range items[:min(len(items), maxReplacedBy)] {
		ids = append(ids, it.ID())
	}
	return ids
}

// digestOf is a sum, so that the part for a shared list is worked out once.
func digestOf(s Successors, sum func([]*model.Item) uint64) string {
	if s.Len() == 0 {
		return ""
	}
	return fmt.Sprintf("%016x", sum(s.shared)+sumOf(s.own))
}

func sumOf(items []*model.Item) (sum uint64) {
	for _, it := range items {
		digest, _ := strconv.ParseUint(it.StoredDigest(), 16, 64)
		sum += digest
	}
	return sum
}
