package report

// Phase says how far an addon's change has come. Its State says whether it works.
type Phase string

// The phases. A change goes through the first six in order, and leaves out those that it does not need.
const (
	// PhaseWaiting is a change that has not begun: it waits for another addon, or for files that can be used.
	PhaseWaiting Phase = "Waiting"
	// PhasePreHooks runs the chart's pre-install or pre-upgrade hooks.
	PhasePreHooks Phase = "PreHooks"
	// PhaseApplying lasts until the API server has accepted the objects.
	PhaseApplying Phase = "Applying"
	// PhasePostHooks runs the chart's post-install or post-upgrade hooks.
	PhasePostHooks Phase = "PostHooks"
	// PhaseTrial lasts until the new version has been healthy for the grace, or is rolled back.
	PhaseTrial Phase = "Trial"
	// PhaseSteady has no change under way.
	PhaseSteady Phase = "Steady"
	// PhaseRolledBack keeps an earlier version in the place of the files'.
	PhaseRolledBack Phase = "RolledBack"
	// PhasePaused writes and deletes nothing.
	PhasePaused Phase = "Paused"
	// PhaseReleased is an addon that the set has given up.
	PhaseReleased Phase = "Released"
)
