package report

// HoldKind is a kind of hold, as approve --hold names it.
type HoldKind string

// The kinds of hold.
const (
	// HoldOrder is a change that waits for another addon.
	HoldOrder HoldKind = "order"
	// HoldGrace is a prune that waits for the grace period.
	HoldGrace HoldKind = "grace"
	// HoldSuccessor is a prune that waits for the new version to work.
	HoldSuccessor HoldKind = "successor"
	// HoldMass is a prune that is part of a mass deletion.
	HoldMass HoldKind = "mass"
	// HoldCoverage is a DaemonSet that would leave nodes unserved, or has left them all.
	HoldCoverage HoldKind = "coverage"
	// HoldTraffic is a Service or a binding that goes on serving the pods of an old version.
	HoldTraffic HoldKind = "traffic"
	// HoldLeftBehind is a stale object whose kind is not on the whitelist.
	HoldLeftBehind HoldKind = "left-behind"
	// HoldHook is a change that waits for a hook of its chart.
	HoldHook HoldKind = "hook"
	// HoldCertificate is a certificate that a chart generated, and that is kept until a person renews it.
	HoldCertificate HoldKind = "certificate"
	// HoldRollback is an addon that stays at an earlier version than its files have.
	HoldRollback HoldKind = "rollback"
	// HoldOutdated is a leader that does not apply its files, since the set has moved on from them.
	HoldOutdated HoldKind = "outdated"
)

// HoldKinds lists them.
func HoldKinds() []HoldKind {
	return []HoldKind{HoldOrder, HoldGrace, HoldSuccessor, HoldMass, HoldCoverage, HoldTraffic, HoldLeftBehind, HoldHook, HoldCertificate, HoldRollback, HoldOutdated}
}

// Hold is a part of a manifest that is put off, or an effect of one that a person must confirm.
type Hold struct {
	// Kind is HoldTraffic, HoldCoverage, HoldHook, HoldRollback or HoldOutdated.
	Kind HoldKind `json:"kind"`
	// Addon is "" for a hold on the whole set.
	Addon string `json:"addon"`
	// Object is zero for a hold on the whole addon.
	Object Object `json:"object,omitzero"`
	Reason string `json:"reason"`
	// Command lifts it.
	Command string `json:"command"`
}
