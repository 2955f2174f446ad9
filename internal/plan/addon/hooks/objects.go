package hooks

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// phaseMark starts the mark of every object that is made in the present phase.
func (r *runner) phaseMark() string {
	return fmt.Sprintf("%s/%d/%s/", r.Record.Version.Objects, r.Record.Number, r.Record.Phase)
}

// runNumber reads the number of its run from an object's mark, or returns 0.
func runNumber(o *object.Object) int {
	_, rest, _ := strings.Cut(o.Annotations[object.HookRunMark], "/")
	text, _, _ := strings.Cut(rest, "/")
	number, _ := strconv.Atoi(text)
	return number
}

func (r *runner) markOf(h *manifest.Hook) string {
	failures := 0
	if r.Record.Attempt.Hook == h.ID() {
		failures = r.Record.Attempt.Failures
	}
	return fmt.Sprint(r.phaseMark(), failures+1)
}

// isFor reports whether an object was made for a hook's present attempt.
func (r *runner) isFor(h *manifest.Hook, o *object.Object) bool {
	return o != nil && o.Annotations[object.HookRunMark] == r.markOf(h)
}

// liveFor returns the object of a hook's present attempt, or nil. A chart may also have a hook's
// object as an ordinary one, so that it exists early; whatever is there will then do.
func (r *runner) liveFor(h *manifest.Hook) *object.Object {
	live := r.w.Live[h.Key]
	if live != nil && !runs(h) && r.w.Desired.ByKey[h.Key] != nil || r.isFor(h, live) && (!live.Deleting || live.Health.Finished) {
		return live
	}
	return nil
}

func (r *runner) creation(entry *manifest.Entry, phase ledger.HookPhase) *model.Action {
	it := model.Item{Entry: entry}
	return it.NewAction(model.Create, report.Hook, diff.Intent{Manifest: entry.Manifest, Set: r.w.Set}, "it is a "+r.event(phase)+" hook")
}

// make creates a hook's object, once what has its name is out of the way.
func (r *runner) make(h *manifest.Hook) {
	w, live := r.w, r.w.Live[h.Key]
	action := r.creation(marked(h, r.markOf(h)), r.Record.Phase)
	fault := ""
	switch kept := r.whyKept(live); {
	case h.Fault != nil:
		fault, r.Stuck = h.Fault.Message, !h.Unserved
	case w.Ledger.Fault() != nil:
		fault = w.Ledger.Fault().Error()
	case w.Unread[h.Key] != nil:
		fault = fmt.Sprintf("its object cannot be read: %v", w.Unread[h.Key])
	case live == nil:
	case live.Deleting:
		r.waitFor(h, false, "waits until its last object is gone")
		return
	case !r.mayReplace(live):
		fault, r.Stuck = "an object of that name exists, and is no hook of this set", true
	case kept == "":
		action = r.deletion(live, "it makes way for the "+r.event(r.Record.Phase)+" hook")
	case runs(h) || live.Paused():
		fault, r.Stuck = "its last object is in the way, and "+kept, true
	default:
		action.Operation, action.Live = model.Apply, live
	}
	if failure := r.failures.LastFailure(action); fault == "" && failure != nil && w.Now.Before(failure.RetryAt) {
		fault, r.RequeueAt = failure.Message, model.Earliest(r.RequeueAt, failure.RetryAt)
	}
	if fault != "" {
		r.waitFor(h, true, "cannot be created: "+fault)
		return
	}
	r.Actions = append(r.Actions, action)
	r.waitFor(h, false, "is starting")
}

// mayReplace is true for the set's own object, and for a hook that Helm left in a release that is taken over.
func (r *runner) mayReplace(live *object.Object) bool {
	return live.Set() == r.w.Set || !r.w.Foreign(live) && live.Annotations[manifest.HookAnnotation] != ""
}

// whyKept says why a hook's object may not be deleted, whatever its policy, or is "".
func (r *runner) whyKept(live *object.Object) string {
	switch {
	case live == nil:
		return ""
	case !r.w.Prune:
		return "--prune=false is set"
	case live.Paused():
		return "it is paused"
	case live.KeptBy() != "":
		return "it has the annotation " + live.KeptBy()
	case object.HoldsData(live.Kind):
		return "it holds data"
	case r.w.Desired.ByKey[live.Key] != nil:
		return "a manifest names it too"
	}
	return ""
}

func (r *runner) deletion(live *object.Object, reason string) *model.Action {
	return model.NewAction(model.DeleteHook, report.Hook, live, r.addon.Name, reason)
}

// followRotation updates the Secrets and ConfigMaps that this run has made, since a rotation runs no hook.
func (r *runner) followRotation() {
	if len(r.addon.Secrets) == 0 {
		return
	}
	for _, h := range r.addon.Hooks {
		live := r.w.Live[h.Key]
		isConfig := h.Kind == object.Secret || h.Kind == object.ConfigMap
		if !isConfig || !h.Usable() || live == nil || live.Set() != r.w.Set || live.Deleting || live.Paused() || runNumber(live) != r.Record.Number {
			continue
		}
		action := r.creation(marked(h, live.Annotations[object.HookRunMark]), r.Record.Phase)
		action.Operation, action.Live = model.Apply, live
		action.Verb, action.Reason = report.Update, "its secret variable changed"
		failure := r.failures.LastFailure(action)
		switch {
		case action.Entry.Digest == live.AppliedDigest || r.isPlanned(h) || r.w.Desired.ByKey[h.Key] != nil:
		case failure != nil && r.w.Now.Before(failure.RetryAt):
			r.RequeueAt = model.Earliest(r.RequeueAt, failure.RetryAt)
		default:
			r.Actions = append(r.Actions, action)
		}
	}
}

func (r *runner) isPlanned(h *manifest.Hook) bool {
	return slices.ContainsFunc(r.Actions, func(a *model.Action) bool { return a.Key == h.Key })
}

func marked(h *manifest.Hook, mark string) *manifest.Entry {
	return h.Edited(func(document tree.Map) { tree.Set(document, mark, "metadata", "annotations", object.HookRunMark) })
}

// cleanUp follows the delete policies. As in Helm, what has succeeded goes only when its whole phase has.
func (r *runner) cleanUp() {
	if r.w.Ledger.Fault() != nil {
		return
	}
	for _, h := range r.addon.Hooks {
		live := r.w.Live[h.Key]
		if live == nil || live.Set() != r.w.Set || live.Deleting || r.whyKept(live) != "" || runs(h) && !live.Health.Finished {
			continue
		}
		mark := live.Annotations[object.HookRunMark]
		policy, due := "hook-succeeded", !strings.HasPrefix(mark, r.phaseMark())
		if runs(h) && live.Health.Failed {
			policy, due = "hook-failed", true
		}
		if mark != "" && due && !r.isPlanned(h) && slices.Contains(h.DeletePolicies, policy) {
			r.Actions = append(r.Actions, r.deletion(live, "deleted by its policy "+policy))
		}
	}
}
