package ledger

import (
	"strings"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
)

// HookPhase is how far a run of hooks has come.
type HookPhase string

// The phases, in their order.
const (
	PreHooks  HookPhase = "pre"
	Applying  HookPhase = "apply"
	PostHooks HookPhase = "post"
	HooksDone HookPhase = "done"
)

// HookRun is the last run of a chart's hooks.
type HookRun struct {
	// Version is the addon's. Its Objects are in the marks of the hooks' objects, so they stay while the run lasts.
	Version manifest.Version `json:"-"`
	// Number tells apart two runs of one version.
	Number int `json:"number"`
	// Upgrade is false for an install.
	Upgrade bool      `json:"upgrade,omitempty"`
	Phase   HookPhase `json:"phase"`
	// Done is the place, among the hooks of the phase, after the last Job or pod that has succeeded.
	Done    int         `json:"done,omitempty"`
	Attempt HookAttempt `json:"attempt,omitzero"`
	// Waiting is the Step that approve can skip now, and Skipped holds those that it has.
	Waiting string   `json:"waiting,omitempty"`
	Skipped []string `json:"skipped,omitempty"`
}

// Step names a hook in the present phase.
func (r HookRun) Step(hook object.Key) string { return string(r.Phase) + " " + hook.ID() }

// WaitingFor returns the hook of Waiting.
func (r HookRun) WaitingFor() object.Key {
	_, id, _ := strings.Cut(r.Waiting, " ")
	key, _ := object.ParseID(id)
	return key
}

// HookAttempt is about the Job or pod that a run has come to.
type HookAttempt struct {
	Hook string `json:"hook"`
	// Started is true once its object has been seen.
	Started  bool      `json:"started,omitempty"`
	Failures int       `json:"failures,omitempty"`
	Error    string    `json:"error,omitempty"`
	RetryAt  time.Time `json:"retryAt,omitzero"`
}
