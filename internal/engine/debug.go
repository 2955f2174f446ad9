package engine

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// This file writes the debug log. It has reasons and names, and never an object's content.

func (e *engine) logResult(ctx context.Context, result model.Result) {
	if !e.Log.Enabled(ctx, slog.LevelDebug) {
		return
	}
	outcome := "no change"
	switch {
	case result.Err != nil:
		outcome = result.Err.Error()
	case result.Wrote:
		outcome = "done"
	}
	e.Log.Debug("decided to "+string(result.Verb), "object", result.Object.String(), "reason", result.Reason, "result", outcome)
}

func (e *engine) logOutcome(ctx context.Context, planned *plan.Plan, err error, started time.Time) {
	if !e.Log.Enabled(ctx, slog.LevelDebug) {
		return
	}
	now := e.Clock.Now()
	took := now.Sub(started).Round(time.Millisecond).String()
	if err != nil {
		e.Log.Debug("pass failed", "error", kube.Explain(err).Error(), "took", took)
		return
	}
	for _, addon := range planned.Report.Addons {
		if addon.State != report.Healthy {
			e.Log.Debug("not healthy", "reason", cmp.Or(addon.Message, string(addon.State)), "addon", addon.Name, "state", string(addon.State))
		}
	}
	for _, stale := range planned.Report.Stale {
		e.Log.Debug("decided to keep", "object", stale.Object.String(), "reason", output.Hold(stale, now))
	}
	next := "on a change"
	if !planned.RequeueAt.IsZero() {
		next = "in " + max(0, planned.RequeueAt.Sub(now)).Round(time.Millisecond).String()
	}
	e.Log.Debug("pass ended", "reason", output.Summary(planned.Report), "took", took, "next", next)
}
