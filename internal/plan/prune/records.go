package prune

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// These keep the ledger within a ConfigMap's size. Further objects wait their turn.
const (
	maxRecords     = 3000
	maxRecordBytes = 512 << 10
	maxReplacedBy  = 3
)

// withApprovals ends rules 1 to 5. It gives each object its entry in the next ledger, with the
// grace and the approvals that still stand.
func withApprovals(w *model.World, verdicts []Verdict) []Verdict {
	verdicts = slices.Clone(verdicts)
	var wanting []*Verdict
	for i := range verdicts {
		v := &verdicts[i]
		v.Candidate = v.free()
		v.record = nextRecord(w, *v)
		if end := v.record.StaleSince.Add(w.Grace); v.Candidate && w.Now.Before(end) {
			v.firstGraceEnd = end
		}
		worthKeeping := !v.record.StaleSince.IsZero() || len(v.record.ReplacedBy)+len(v.record.Lifted)+len(v.Liftable()) > 0
		if worthKeeping && (w.Prune || len(v.record.ReplacedBy) > 0) {
			wanting = append(wanting, v)
		}
	}
	// What must go first must not wait for a place behind what waits for it.
	priority := func(v *Verdict) int {
		if !v.Candidate {
			return math.MaxInt
		}
		return DeletionStage(v.Kind)
	}
	slices.SortStableFunc(wanting, func(a, b *Verdict) int {
		return cmp.Or(cmp.Compare(priority(a), priority(b)), cmp.Compare(len(b.last.Object), len(a.last.Object)))
	})
	size := 0
	for i, v := range wanting {
		size += recordSize(v.record)
		v.recorded = i < maxRecords && size <= maxRecordBytes
	}
	return verdicts
}

func recordSize(record ledger.Stale) int {
	const fixedFields = 270
	return fixedFields + len(record.Object) + len(record.Addon) + len(record.ReplacedIn) + len(strings.Join(slices.Concat(record.ReplacedBy, record.FollowedBy), `","`))
}

func nextRecord(w *model.World, v Verdict) ledger.Stale {
	last := v.last
	record := ledger.Stale{Object: v.ID(), Addon: v.Addon, Successors: digestOf(v.Successors), ReplacedBy: last.ReplacedBy, ReplacedIn: last.ReplacedIn}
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
	firstRelease := last.StaleSince.IsZero() && !last.Since.IsZero()
	switch {
	case !w.Prune || v.Deleting:
	case v.Undecided():
		// Its successors may be among what could not be read. Only the grace is broken.
		record.Successors, record.Approved, record.Lifted = last.Successors, last.Approved, last.Lifted
		record.StaleSince = cmp.Or(last.StaleSince, last.Since)
	case v.Candidate:
		record.StaleSince = v.staleSince(w.Now)
		if last.Successors != record.Successors && (!firstRelease || last.Successors != firstReleaseDigest(v.Stale)) {
			break
		}
		record.Approved, record.Lifted = last.Approved, last.Lifted
		// The first release let the clock run on behind a hold.
		if !firstRelease || last.Rule == 0 || last.Rule == report.RuleGrace {
			record.Since = last.Since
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

func digestOf(items []*model.Item) string {
	if len(items) == 0 {
		return ""
	}
	digests := make([]string, len(items))
	for i, it := range items {
		digests[i] = it.Digest
	}
	return object.Digest(digests...)
}

// firstReleaseDigest counts only workloads as successors, as that release did.
func firstReleaseDigest(s *Stale) string {
	return digestOf(slices.DeleteFunc(slices.Clone(s.Successors), func(it *model.Item) bool { return !isWorkload(it) }))
}
