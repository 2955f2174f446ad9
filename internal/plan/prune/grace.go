package prune

import (
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// InGrace is the reason of an object whose grace period runs.
const InGrace = "in the grace period"

// withGrace is rule 6. The clock runs only while no other rule holds the object.
func withGrace(in *input, verdicts []Verdict) []Verdict {
	verdicts = slices.Clone(verdicts)
	for i, v := range verdicts {
		switch {
		case !v.Candidate || !in.Prune:
		case !v.free():
			// An approval of the grace was for the one that has just been broken.
			v.record.Since = time.Time{}
			v.record.Lifted = slices.DeleteFunc(slices.Clone(v.record.Lifted), func(kind report.HoldKind) bool { return kind == report.HoldGrace })
		case !v.recorded:
			v = v.with(report.RuleGrace, Obstacle{
				Cause: report.CauseGracePeriod, Reason: "its grace period starts when fewer objects are stale", Until: in.Now.Add(max(in.Grace, time.Second)),
			})
		default:
			v.record.Since = graceStart(in, v)
			if end := v.record.Since.Add(in.Grace); in.Now.Before(end) {
				v = v.with(report.RuleGrace, Obstacle{Cause: report.CauseGracePeriod, Reason: InGrace, Until: end, kind: report.HoldGrace})
			}
		}
		verdicts[i] = v
	}
	return verdicts
}

// graceStart also finds a break that no pass saw: an heir whose pods have all become Ready since.
func graceStart(in *input, v Verdict) time.Time {
	// A time in the future was set by a wrong clock, and might never run out.
	start := model.Earliest(v.record.Since, in.Now.UTC())
	if in.Grace == 0 || slices.Contains(v.record.Lifted, report.HoldSuccessor) {
		return start
	}
	for _, heir := range v.Heirs {
		if heir.Live == nil || heir.Live.Workload == nil || heir.Live.Workload.Selector == "" || heir.Live.Health.Ready == 0 {
			continue
		}
		if in.reader.Ask(model.PodsOf(heir.Live)).Err != nil {
			continue
		}
		var readySince time.Time
		for _, pod := range in.Facts.Pods.AllPods(heir.Live) {
			readySince = model.Earliest(readySince, pod.Placement.ReadySince)
		}
		if readySince.After(start) && !readySince.After(in.Now) {
			start = readySince.UTC()
		}
	}
	return start
}
