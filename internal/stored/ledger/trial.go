package ledger

import "time"

// Trial is a version that has not been healthy for the grace yet.
type Trial struct {
	// Fallback is the number of the version to go back to. It is 0 until that is recorded.
	Fallback int `json:"fallback,omitempty"`
	// Unapplied counts the changed manifests, until one of them has been applied.
	Unapplied int `json:"unapplied,omitempty"`
	// The time without health or progress is Waited, and that from Since unless it is zero.
	Waited time.Duration `json:"waited,omitempty"`
	Since  time.Time     `json:"since,omitzero"`
	// HealthySince is zero while it is not healthy.
	HealthySince time.Time `json:"healthySince,omitzero"`
	// Best is the furthest that it has come. Rising is further still, and counts if it lasts.
	Best        Progress  `json:"best,omitzero"`
	Rising      Progress  `json:"rising,omitzero"`
	RisingSince time.Time `json:"risingSince,omitzero"`
}

// Progress counts how far a version has come.
type Progress struct {
	Applied int `json:"applied,omitempty"`
	Healthy int `json:"healthy,omitempty"`
	Pods    int `json:"pods,omitempty"`
	Hooks   int `json:"hooks,omitempty"`
}
