// Package hold is whatever waits for a person: why, the command that lifts it, and what that command changes in the ledger.
package hold

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Hold is a change or a prune that waits.
type Hold struct {
	Kind report.HoldKind
	// Also lists further kinds that hold the same stale object.
	Also []report.HoldKind
	// Addon is "" for the whole set, and Object is zero for a whole addon.
	Addon  string
	Object object.Key
	Reason string

	// staleUID is set for a stale object. Its Kind is "" if it only waits for another such object.
	staleUID string
}

// routine are the holds on a stale object that approve lifts without --hold.
var routine = []report.HoldKind{report.HoldCoverage, report.HoldGrace, report.HoldMass, report.HoldSuccessor}

// Routine returns them.
func Routine() []report.HoldKind { return slices.Clone(routine) }

// In lists the holds that a ledger shows. It does not know their reasons.
func In(l *ledger.Ledger) (holds []Hold) {
	for _, name := range slices.Sorted(maps.Keys(l.Masters)) {
		if l.Masters[name].Held {
			holds = append(holds, Hold{Kind: report.HoldOutdated})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.Addons)) {
		record := l.Addons[name]
		if record.Rollback != nil {
			holds = append(holds, Hold{Kind: report.HoldRollback, Addon: name})
		}
		if record.Waiting {
			holds = append(holds, Hold{Kind: report.HoldOrder, Addon: name})
		}
		if record.Hooks.Waiting != "" {
			holds = append(holds, Hold{Kind: report.HoldHook, Addon: name, Object: record.Hooks.WaitingFor()})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(l.Changes)) {
		if change := l.Changes[id]; change.Hold != "" {
			key, _ := object.ParseID(id)
			holds = append(holds, Hold{Kind: change.Hold, Addon: change.Addon, Object: key})
		}
	}
	byObject := func(a, b string) int { return strings.Compare(l.Stale[a].Object, l.Stale[b].Object) }
	for _, uid := range slices.SortedFunc(maps.Keys(l.Stale), byObject) {
		record := l.Stale[uid]
		h := Hold{Addon: record.Addon, staleUID: uid}
		h.Object, _ = object.ParseID(record.Object)
		if len(record.Holds) > 0 {
			h.Kind, h.Also = record.Holds[0], record.Holds[1:]
		}
		holds = append(holds, h)
	}
	return holds
}

func (h Hold) kinds() []report.HoldKind {
	if h.Kind == "" {
		return nil
	}
	return slices.Concat([]report.HoldKind{h.Kind}, h.Also)
}

// lift enters the approval of some kinds in the ledger, and says what will happen.
func (h Hold) lift(l *ledger.Ledger, kinds []report.HoldKind) string {
	switch {
	case h.staleUID != "":
		record := l.Stale[h.staleUID]
		record.Lifted = sets.List(sets.New(kinds...).Insert(record.Lifted...))
		l.Stale[h.staleUID] = record
		return "will be pruned once the other rules allow (" + Flag(record.Lifted) + ")"
	case h.Kind == report.HoldOrder:
		l.Edit(h.Addon, func(r *ledger.Record) { r.Approved = true })
		return "its waiting change goes ahead"
	case h.Kind == report.HoldHook:
		l.Edit(h.Addon, func(r *ledger.Record) {
			r.Hooks.Skipped, r.Hooks.Waiting = append(r.Hooks.Skipped, r.Hooks.Waiting), ""
		})
		return "this hook is skipped, and the change goes on"
	case h.Kind == report.HoldRollback:
		l.Edit(h.Addon, func(r *ledger.Record) { r.Rollback = nil })
		return "its rollback ends, and its files are applied again"
	case h.Kind == report.HoldOutdated:
		for name, master := range l.Masters {
			// It is then a master that the set does not know.
			if master.Held {
				delete(l.Masters, name)
			}
		}
		return "the leader's older files and secrets are applied"
	}
	change := l.Changes[h.Object.ID()]
	change.Approved = true
	l.Changes[h.Object.ID()] = change
	return "its manifest takes full effect"
}

// Command returns the one that lifts the hold. With onlyObject, it leaves the addon's other holds of that kind alone.
func (h Hold) Command(setFlags string, onlyObject bool) string {
	flags := " " + Flag(h.kinds())
	if onlyObject {
		flags += " --object " + text.ShellWord(h.Object.String())
	}
	return Command("approve", h.Addon, flags+setFlags)
}

// Command writes an operator's command on an addon or, with "", on the set.
func Command(verb, addon, flags string) string {
	command := "addon-manager " + verb
	switch {
	case addon == "":
		return command + flags
	case strings.HasPrefix(addon, "-"):
		return command + flags + " -- " + text.ShellWord(addon)
	}
	return command + " " + text.ShellWord(addon) + flags
}

// MustBeNamed is true when approve lifts a hold only for an object that --object names.
func MustBeNamed(hold report.HoldKind, kind object.Kind) bool {
	return hold == report.HoldLeftBehind && object.HoldsData(kind)
}

// Flag writes the flag of approve that names some holds.
func Flag(holds []report.HoldKind) string {
	names := make([]string, len(holds))
	for i, hold := range holds {
		names[i] = string(hold)
	}
	return "--hold=" + strings.Join(names, ",")
}
