package report

import "time"

// Stale is a live object that the set owns and no manifest names.
type Stale struct {
	Object Object `json:"object"`
	Addon  string `json:"addon,omitempty"`
	// Rule is the first prune rule that holds it, from 1 to 8. It is 0 when none does.
	Rule int `json:"rule"`
	// Cause says which part of that rule holds it. It is empty when no rule does, and in a
	// status that the first release published.
	Cause Cause `json:"cause,omitempty"`
	// Reason says the same for a person.
	Reason string `json:"reason"`
	// PruneAt is the end of the grace, while that runs.
	PruneAt    time.Time `json:"pruneAt,omitzero"`
	Successors []Object  `json:"successors,omitempty"`
	// Command lifts what holds it, and as little else as it can. It is empty when approve cannot.
	Command string `json:"command,omitempty"`
}

// The prune rules, numbered as in the manual. An object is pruned only when it passes them all.
const (
	// RuleComplete asks that the directory and the ledger were read completely.
	RuleComplete = 1
	// RuleUnnamed asks that no manifest names the object.
	RuleUnnamed = 2
	// RuleWhitelist asks that its kind is on the whitelist.
	RuleWhitelist = 3
	// RuleOwned asks that the set owns it.
	RuleOwned = 4
	// RuleUnprotected asks that nothing protects it.
	RuleUnprotected = 5
	// RuleGrace asks that the grace period has passed.
	RuleGrace = 6
	// RuleSuccessors asks that its successors are healthy.
	RuleSuccessors = 7
	// RuleMassDeletion asks that it is not part of a mass deletion.
	RuleMassDeletion = 8
)

// Cause is why a prune rule keeps an object.
type Cause string

// The causes, in the order of their rules.
const (
	// CauseUnreadableFile means that some file of the directory cannot be read or parsed.
	CauseUnreadableFile Cause = "UnreadableFile"
	// CauseEmptyDirectory means that no manifest names any object.
	CauseEmptyDirectory Cause = "EmptyDirectory"
	// CauseOutdatedFiles means that the set has moved on from the files of the daemon that leads.
	CauseOutdatedFiles Cause = "OutdatedFiles"
	// CauseLedgerUnavailable means that the ledger cannot be read or written.
	CauseLedgerUnavailable Cause = "LedgerUnavailable"
	// CauseIncompleteFile means that the object's own file may name more than could be read from it.
	CauseIncompleteFile Cause = "IncompleteFile"

	// CauseLeftBehind means that its kind is not on the whitelist.
	CauseLeftBehind Cause = "LeftBehind"

	// CauseInherited means that it is inherited, has no successor, and the directory may have been named by mistake.
	CauseInherited Cause = "Inherited"

	// CausePaused means that the object, its addon or the set is paused.
	CausePaused Cause = "Paused"
	// CauseMode means that its mode is not Reconcile.
	CauseMode Cause = "Mode"
	// CauseAdmissionControl means that it came from the admission controls.
	CauseAdmissionControl Cause = "AdmissionControl"
	// CauseHandedIn means that another set handed it in, and no manifest has named it yet.
	CauseHandedIn Cause = "HandedIn"
	// CauseControllerOwned means that a controller owns it.
	CauseControllerOwned Cause = "ControllerOwned"
	// CauseKeepAnnotation means that an annotation asks to keep it.
	CauseKeepAnnotation Cause = "KeepAnnotation"
	// CauseOtherTool means that another tool claims it.
	CauseOtherTool Cause = "OtherTool"
	// CauseInUse means that something that stays needs it or is inside it, or that a custom
	// resource must be gone first.
	CauseInUse Cause = "InUse"

	// CauseGracePeriod means that the grace period has not ended.
	CauseGracePeriod Cause = "GracePeriod"

	// CauseSuccessorNotReady means that a successor is not applied or not healthy.
	CauseSuccessorNotReady Cause = "SuccessorNotReady"
	// CauseNeededByPredecessor means that it belongs to an old version that waits for its successor.
	CauseNeededByPredecessor Cause = "NeededByPredecessor"
	// CauseCoverage means that a DaemonSet serves nodes that its replacement does not.
	CauseCoverage Cause = "Coverage"

	// CauseMassDeletion means that too many objects would go with nothing in their place.
	CauseMassDeletion Cause = "MassDeletion"

	// CauseReadFailed means that a rule lacks facts which could not be read. The read is retried.
	CauseReadFailed Cause = "ReadFailed"
)
