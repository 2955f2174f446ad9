package plan

import (
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

func nextLedger(w *model.World, statuses model.Statuses, records map[string]ledger.Record, verdicts []prune.Verdict,
	arrivals map[string]ledger.Arrival, nodeRollouts map[string]ledger.NodeRollout, changes ...map[string]ledger.Change,
) ledger.Ledger {
	next := w.Ledger.WithAddons(records)
	next.AddonDigests = nil
	next.Jobs, next.Changes = map[string]ledger.Job{}, map[string]ledger.Change{}
	next.Stale, next.MassPruned = map[string]ledger.Stale{}, prune.MassPruned(w, verdicts)
	next.Arrivals, next.NodeRollouts = arrivals, nodeRollouts
	if next.Path != "" {
		next.Namespace = w.Namespace
	}
	kinds, namespaces := sets.New(next.Kinds...), sets.KeySet(w.Desired.Namespaces)
	unmarked, accepted := sets.New[string](), sets.New[string]()
	if prune.SawOnlyPart(w) {
		// What could not be seen this time is not forgotten.
		namespaces.Insert(w.Ledger.Namespaces...)
		unmarked.Insert(w.Ledger.Unmarked...)
		accepted.Insert(w.Ledger.Accepted...)
		maps.Copy(next.Jobs, w.Ledger.Jobs)
		for uid, record := range w.Ledger.Stale {
			if key, _ := object.ParseID(record.Object); w.UnreadKinds[key.Kind] != nil && w.Live[key] == nil {
				record.Since = time.Time{}
				next.Stale[uid] = record
			}
		}
		for id, change := range w.Ledger.Changes {
			if key, _ := object.ParseID(id); w.Desired.ByKey[key] == nil || w.Unread[key] != nil {
				next.Changes[id] = change
			}
		}
	}
	for _, entries := range changes {
		maps.Copy(next.Changes, entries)
	}
	if slices.ContainsFunc(w.Desired.Addons, func(a *manifest.Addon) bool { return a.Restored != nil }) {
		// Its files will be back, and their Jobs must not run again.
		maps.Copy(next.Jobs, w.Ledger.Jobs)
	}
	for i := range statuses {
		s := &statuses[i]
		if s.Kind == object.Job {
			if run, found := jobRecord(w, s.Entry); found {
				next.Jobs[s.ID()] = run
			}
		}
		if !s.Usable() || w.Released(s.From.Addon) {
			continue
		}
		if s.Live != nil && s.Write == nil && !selected(w.Set, s.Live) {
			unmarked.Insert(s.ID())
		}
		if s.Fingerprint != "" {
			accepted.Insert(s.Fingerprint)
		}
	}
	for _, v := range verdicts {
		namespaces.Insert(v.Namespace)
		if record, found := v.Record(); found {
			next.Stale[v.UID] = record
		}
	}
	for _, kind := range w.Desired.Kinds {
		kinds.Insert(kind.String())
	}
	next.Kinds, next.Namespaces = sets.List(kinds), sets.List(namespaces.Delete(""))
	next.Unmarked, next.Accepted = sets.List(unmarked), sets.List(accepted)
	return next
}

// NeedsSaving reports whether the next ledger should replace the stored one. A mistyped path must
// leave no ledger behind.
func NeedsSaving(stored ledger.State, next ledger.Ledger) bool {
	pointless := !stored.Exists && next.Path == "" && len(next.Stale) == 0
	return stored.Fault() == nil && !pointless && stored.Encoded != next.Encode()
}

// retryLedgerAt is when a ledger that was refused is worth another try, or zero. A server that has
// just started lacks kube-system and its roles for a moment.
func retryLedgerAt(w *model.World) time.Time {
	switch {
	case apierrors.IsNotFound(w.Ledger.Unwritable) || w.Ledger.Transient():
		return w.Now.Add(2 * time.Second)
	case w.Ledger.Unwritable != nil || apierrors.IsForbidden(w.Ledger.Unreadable):
		return w.Now.Add(20 * time.Second)
	}
	return time.Time{}
}
