package plan

import (
	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/object"
)

// jobHasRun is true for a Job that deleted itself after running this version of its manifest.
func (p *planner) jobHasRun(it *item) bool {
	if it.Workload == nil || !it.Workload.SelfDeleting {
		return false
	}
	if deleted := p.DeletedJobs[it.Key]; deleted.Final && !deleted.Last.Health.Finished {
		return false
	}
	run, recorded := p.jobRecord(it)
	switch {
	case !recorded && p.LedgerFault == "":
		return false
	case !recorded:
		it.fail("it may have run already, which cannot be told while %s", p.LedgerFault)
	case run.Outcome == ledger.JobFailed:
		it.fail("it failed and then deleted itself; change its manifest to run it again")
	default:
		it.current, it.health = true, object.Health{Healthy: true, Finished: true}
	}
	return true
}

// jobRecord returns what is known of this version's run: from the Job itself, else from the ledger.
func (p *planner) jobRecord(it *item) (ledger.Job, bool) {
	seen := it.live
	if seen == nil {
		seen = p.DeletedJobs[it.Key].Last
	}
	if seen == nil || seen.AppliedDigest != it.Digest {
		run := p.Ledger.Jobs[it.ID()]
		return run, run.Digest == it.Digest
	}
	run := ledger.Job{Digest: it.Digest, Outcome: ledger.JobStarted}
	switch {
	case seen.Health.Failed:
		run.Outcome = ledger.JobFailed
	case seen.Health.Finished:
		run.Outcome = ledger.JobComplete
	}
	return run, true
}

// recordJob keeps the last run's record until a Job of another version is seen.
func (p *planner) recordJob(it *item) {
	if run, recorded := p.jobRecord(it); recorded && it.Workload.SelfDeleting {
		p.plan.Ledger.Jobs[it.ID()] = run
	} else if last, found := p.Ledger.Jobs[it.ID()]; found && (it.Workload.SelfDeleting || !it.Usable()) {
		p.plan.Ledger.Jobs[it.ID()] = last
	}
}
