package plan

import (
	"cmp"
	"fmt"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// jobHasRun is true for a missing Job that deleted itself after running this version of its
// manifest, or may have. The failure is nil if it completed.
func jobHasRun(w *model.World, entry *manifest.Entry) (bool, *model.Failure) {
	if entry.Workload == nil || !entry.Workload.SelfDeleting {
		return false, nil
	}
	if deleted := w.DeletedJobs[entry.Key]; deleted.Final && !deleted.Last.Health.Finished {
		return false, nil
	}
	run, found := lastRun(w, entry)
	switch {
	case !found && w.Ledger.Unreadable == nil:
		return false, nil
	case !found:
		return true, failureOf(entry, fmt.Sprintf("it may have run already, which is not known while %v", w.Ledger.Unreadable))
	case run.Outcome == ledger.JobFailed:
		return true, failureOf(entry, "it failed and then deleted itself; change its manifest to run it again")
	}
	return true, nil
}

// lastRun returns what is known of this version's run: from the Job itself, else from the ledger.
func lastRun(w *model.World, entry *manifest.Entry) (ledger.Job, bool) {
	seen := cmp.Or(w.Live[entry.Key], w.DeletedJobs[entry.Key].Last)
	if seen == nil || seen.AppliedDigest != entry.Digest {
		run := w.Ledger.Jobs[entry.ID()]
		return run, run.Digest == entry.Digest
	}
	run := ledger.Job{Digest: entry.Digest, Outcome: ledger.JobStarted}
	switch {
	case seen.Health.Failed:
		run.Outcome = ledger.JobFailed
	case seen.Health.Finished:
		run.Outcome = ledger.JobComplete
	}
	return run, true
}

// jobRecord returns a Job's entry in the next ledger. The last run's stays until a Job of another version is seen.
func jobRecord(w *model.World, entry *manifest.Entry) (ledger.Job, bool) {
	if run, found := lastRun(w, entry); found && entry.Workload.SelfDeleting {
		return run, true
	}
	last, found := w.Ledger.Jobs[entry.ID()]
	return last, found && (entry.Workload.SelfDeleting || !entry.Usable())
}
