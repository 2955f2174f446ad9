package output

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/pkg/report"
)

// Journal logs what is new, so that a pass that changes nothing logs nothing.
type Journal struct {
	Log *slog.Logger
	// logged holds the findings of the last report.
	logged    sets.Set[string]
	pending   sets.Set[report.Change]
	lastError string
}

// Leading logs the start of a term.
func (j *Journal) Leading() {
	j.lastError = ""
	j.Log.Info("leading")
}

// Error logs an error, unless it is the same as the last.
func (j *Journal) Error(message string, err error) {
	if reason := err.Error(); reason != j.lastError {
		j.lastError = reason
		j.Log.Warn(message, "reason", reason)
	}
}

// Changes logs each write.
func (j *Journal) Changes(changes []report.Change) {
	for _, change := range changes {
		j.Log.Info(string(change.Verb), "object", change.Object.String(), "reason", change.Reason, "addon", change.Addon)
	}
}

// Pending logs each write that would be made, once, and when there are none any more.
func (j *Journal) Pending(changes []report.Change) {
	now := sets.New(changes...)
	for _, change := range changes {
		if !j.pending.Has(change) {
			j.Log.Info("would "+string(change.Verb), "object", change.Object.String(), "reason", change.Reason, "addon", change.Addon)
		}
	}
	if len(now) == 0 && (j.pending == nil || len(j.pending) > 0) {
		j.Log.Info("no changes are pending")
	}
	j.pending = now
}

// LogHealth logs each change.
func LogHealth(log *slog.Logger, changes []HealthChange) {
	for _, change := range changes {
		if change.Healthy {
			log.Info("healthy again", "addon", change.Addon)
		} else {
			log.Warn("unhealthy", "reason", change.Cause, "addon", change.Addon)
		}
	}
}

// Findings logs what a report has that the last one had not.
func (j *Journal) Findings(r report.Report, at time.Time) {
	if j.lastError != "" {
		j.lastError = ""
		j.Log.Info("passes succeed again")
	}
	now := sets.New[string]()
	say := func(level slog.Level, fact, message string, attributes ...slog.Attr) {
		now.Insert(fact)
		if !j.logged.Has(fact) {
			j.Log.LogAttrs(context.Background(), level, message, attributes...)
		}
	}
	for _, failure := range r.Failures {
		say(slog.LevelError, failure.String(), "failed", slog.String("reason", failure.String()))
	}
	for _, warning := range r.Warnings {
		say(slog.LevelWarn, warning.String(), "warning", slog.String("reason", warning.String()))
	}
	for _, s := range r.Stale {
		say(slog.LevelInfo, fmt.Sprint(s.Object, s.Cause), "stale",
			slog.String("object", s.Object.String()), slog.String("reason", Hold(s, at)))
	}
	for _, hold := range r.Holds {
		level, fact := slog.LevelInfo, fmt.Sprint(hold.Object, hold.Kind)
		if hold.Kind == report.HoldRollback || hold.Kind == report.HoldOutdated {
			level, fact = slog.LevelWarn, hold.Addon+hold.Reason
		}
		say(level, fact, "held", slog.String("object", subjectOf(hold)), slog.String("reason", hold.Reason))
	}
	for _, pause := range r.Pauses {
		say(slog.LevelInfo, fmt.Sprint(pause), "paused", slog.String("reason", DescribePause(pause)))
	}
	for _, addon := range r.Addons {
		if addon.State == report.Waiting {
			say(slog.LevelInfo, addon.Name+addon.Message, "waiting", slog.String("object", addon.Name), slog.String("reason", addon.Message))
		}
	}
	j.logged = now
}
