package reconcile

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// journal logs what is new, so that a pass that changes nothing logs nothing.
type journal struct {
	log *slog.Logger
	// said holds the standing facts that have been logged.
	said        map[string]bool
	lastTrouble string
}

func (j *journal) leading() {
	j.lastTrouble = ""
	j.log.Info("leading")
}

func (j *journal) trouble(message string, err error) {
	if text := err.Error(); text != j.lastTrouble {
		j.lastTrouble = text
		j.log.Warn(message, "reason", text)
	}
}

func (j *journal) changes(changes []Change) {
	for _, change := range changes {
		j.log.Info(string(change.Verb), "object", change.Object.String(), "reason", change.Reason, "addon", change.Addon)
	}
}

func (j *journal) standing(r Report) {
	if j.lastTrouble != "" {
		j.lastTrouble = ""
		j.log.Info("passes succeed again")
	}
	now := map[string]bool{}
	say := func(level slog.Level, fact, message string, attributes ...slog.Attr) {
		if now[fact] = true; !j.said[fact] {
			j.log.LogAttrs(context.Background(), level, message, attributes...)
		}
	}
	for _, failure := range r.Failures {
		say(slog.LevelError, failure.String(), "failed", slog.String("reason", failure.String()))
	}
	for _, warning := range r.Warnings {
		say(slog.LevelWarn, warning.String(), "warning", slog.String("reason", warning.String()))
	}
	for _, s := range r.Stale {
		say(slog.LevelInfo, fmt.Sprint(s.Object, s.Rule), "stale",
			slog.String("object", s.Object.String()), slog.String("reason", output.Hold(s, time.Now())))
	}
	for _, pause := range r.Pauses {
		say(slog.LevelInfo, fmt.Sprint(pause), "paused", slog.String("reason", output.DescribePause(pause)))
	}
	for _, addon := range r.Addons {
		if addon.State == report.Waiting {
			say(slog.LevelInfo, addon.Name+addon.Message, "waiting", slog.String("object", addon.Name), slog.String("reason", addon.Message))
		}
	}
	j.said = now
}
