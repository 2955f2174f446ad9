// Package report holds the results of a plan, a sync or a pass of the daemon, as plain data.
// Their JSON form is that of the command's -o json, and of the status that is kept in the cluster.
//
// Messages and reasons are written for people, and may change in any release. Programs should
// read the other fields. Later releases may add fields and constants.
package report

import (
	"fmt"
	"strings"
	"time"
)

// Version is the format of a Report. Fields may be added within a version.
const Version = 1

// Report describes a set after a pass, a sync or a plan.
type Report struct {
	Version   int    `json:"version"`
	Set       string `json:"set"`
	Directory string `json:"directory"`
	Revision  string `json:"revision,omitempty"`
	// Publisher is the host and the command that made the report.
	Publisher string        `json:"publisher,omitempty"`
	Time      time.Time     `json:"time"`
	Prune     PruneSettings `json:"prune"`

	Addons []Addon `json:"addons"`
	// Changes were made or, in a plan, would be. The published status has none.
	Changes  []Change  `json:"changes"`
	Failures []Problem `json:"failures"`
	Warnings []Problem `json:"warnings"`
	Stale    []Stale   `json:"stale"`
	Pauses   []Pause   `json:"pauses"`
	// Holds are about objects that a manifest names. What holds a stale object is in Stale.
	Holds []Hold `json:"holds,omitempty"`
	// Waiting is what a sync would wait for. The published status has none.
	Waiting []Wait `json:"waiting,omitempty"`
	// Leadership is added by the status command, for a set that has had a daemon.
	Leadership *Leadership `json:"leadership,omitempty"`
	// Omitted counts the entries that were left out of the published status to bound its size.
	Omitted int `json:"omitted,omitempty"`
}

// PruneSettings are the options that decide what is pruned.
type PruneSettings struct {
	Enabled      bool     `json:"enabled"`
	Whitelist    []string `json:"whitelist"`
	GraceSeconds float64  `json:"graceSeconds"`
	LimitPercent int      `json:"limitPercent"`
	Inherited    bool     `json:"inherited"`
	AllowEmpty   bool     `json:"allowEmpty"`
}

// State sums up an addon.
type State string

// The states. Where several apply, an addon has the first.
const (
	// Released means that the set has given the addon up.
	Released State = "Released"
	// Paused means that nothing of the addon is written or deleted.
	Paused State = "Paused"
	// RolledBack means that an earlier version is applied in place of the files'.
	RolledBack State = "RolledBack"
	// Failed means that a file cannot be read, or an object cannot be applied.
	Failed State = "Failed"
	// Waiting means that a change waits for another addon.
	Waiting State = "Waiting"
	// Unhealthy means that an object is not applied yet, or does not work.
	Unhealthy State = "Unhealthy"
	// Skipped means that no manifest of the addon has a usable mode label.
	Skipped State = "Skipped"
	// Healthy means that every object is applied and works.
	Healthy State = "Healthy"
)

// States lists them in that order.
func States() []State {
	return []State{Released, Paused, RolledBack, Failed, Waiting, Unhealthy, Skipped, Healthy}
}

// Addon is one line of the status table.
type Addon struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	Phase Phase  `json:"phase,omitempty"`
	// Ready counts those of its Objects that are applied and healthy.
	Ready   int `json:"ready"`
	Objects int `json:"objects"`
	// ReadyPods and Pods are summed over its workloads.
	ReadyPods int    `json:"readyPods"`
	Pods      int    `json:"pods"`
	Message   string `json:"message,omitempty"`
	// Object is the one that Message is about, if any.
	Object Object `json:"object,omitzero"`
	// TwoVersions is true while a workload of an earlier version runs beside its successor.
	TwoVersions bool `json:"twoVersions,omitempty"`
	// CertificateExpiry is when the first of the certificates that its chart generated ends.
	CertificateExpiry time.Time `json:"certificateExpiry,omitzero"`
	// Command lets a waiting addon through.
	Command string `json:"command,omitempty"`
	// RollbackAt is when its change is rolled back, unless it becomes healthy or makes progress.
	RollbackAt time.Time `json:"rollbackAt,omitzero"`
}

// Object identifies a Kubernetes object.
type Object struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// String returns Kind/namespace/name, or Kind/name.
func (o Object) String() string {
	if o.Namespace == "" {
		return o.Kind + "/" + o.Name
	}
	return o.Kind + "/" + o.Namespace + "/" + o.Name
}

// Verb is a kind of change.
type Verb string

// The verbs.
const (
	Create Verb = "create"
	Update Verb = "update"
	// Repair undoes a change that someone else made to a live object.
	Repair Verb = "repair"
	// Recreate deletes an object so that it can be created with other immutable fields.
	Recreate Verb = "recreate"
	Prune    Verb = "prune"
	// Handover is one step in moving a host port between DaemonSets.
	Handover Verb = "handover"
	// Roll deletes an outdated pod of an OnDelete DaemonSet, or one that a rolled-back version left stuck.
	Roll Verb = "roll"
	// Hook creates or deletes the object of a chart's hook.
	Hook Verb = "hook"
)

// Verbs lists them.
func Verbs() []Verb { return []Verb{Create, Update, Repair, Recreate, Handover, Roll, Hook, Prune} }

// Change is one write.
type Change struct {
	Verb   Verb   `json:"verb"`
	Object Object `json:"object"`
	Addon  string `json:"addon,omitempty"`
	Reason string `json:"reason"`
	// Diff is set in a plan. A Secret's values are masked.
	Diff string `json:"diff,omitempty"`
}

// Problem is a failure or a warning.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Addon   string `json:"addon,omitempty"`
	Object  Object `json:"object,omitzero"`
	Message string `json:"message"`
}

// String returns "file:line: object: message", without the parts that are unknown.
func (p Problem) String() string {
	var parts []string
	if p.Line > 0 {
		parts = append(parts, fmt.Sprintf("%s:%d", p.File, p.Line))
	} else if p.File != "" {
		parts = append(parts, p.File)
	}
	if p.Object.Name != "" {
		parts = append(parts, p.Object.String())
	}
	return strings.Join(append(parts, p.Message), ": ")
}

// Pause is a paused addon, a paused object or, with neither, the paused set.
type Pause struct {
	Addon  string    `json:"addon,omitempty"`
	Object Object    `json:"object,omitzero"`
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

// Wait is something that a sync waits for.
type Wait struct {
	Addon  string `json:"addon,omitempty"`
	Object Object `json:"object,omitzero"`
	For    string `json:"for"`
	// Until is the end of a grace or the time of a rollback, or zero when the end is not known.
	Until time.Time `json:"until,omitzero"`
	// GiveUpAt is when a sync stops waiting for something with no known end.
	GiveUpAt time.Time `json:"giveUpAt,omitzero"`
}

// New returns a report whose lists are empty, not null, in JSON.
func New(set string) Report {
	return Report{
		Version: Version, Set: set,
		Addons: []Addon{}, Changes: []Change{}, Failures: []Problem{}, Warnings: []Problem{}, Stale: []Stale{}, Pauses: []Pause{},
	}
}
