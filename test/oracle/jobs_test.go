package oracle

import (
	"fmt"

	"github.com/addonmanager/addon-manager/internal/tree"
)

// job is a Job's one try. It has no pod, since no decision needs one.
type job struct {
	endsAt       seconds
	fails, ended bool
}

func (c *cluster) newJob(body tree.Map) *job {
	image := tree.String(body, "spec", "template", "spec", "containers", "0", "image")
	// Bad luck never strikes twice in a row, so that good files do come to an end.
	c.unlucky = !c.unlucky && chance(c.random, c.jobFailsPercent)
	return &job{endsAt: c.now + c.jobTakes, fails: image == crashingImage || c.unlucky}
}

func (c *cluster) runJob(r *resource) {
	j := r.job
	if j.ended {
		return
	}
	status := fmt.Sprintf(`{"active":1,"startTime":%q}`, r.changed.stamp())
	if j.ended = c.now >= j.endsAt; j.ended {
		count, condition := "succeeded", "Complete"
		if j.fails {
			count, condition = "failed", "Failed"
		}
		status = fmt.Sprintf(`{%q:1,"startTime":%q,"conditions":[{"type":%q,"status":"True","lastTransitionTime":%q}]}`,
			count, r.changed.stamp(), condition, c.now.stamp())
		c.jobEnded(r)
	}
	c.dirty = r.setStatus(status) || c.dirty
}
