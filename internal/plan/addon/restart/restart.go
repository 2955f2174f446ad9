// Package restart rolls a workload when the manifest of a ConfigMap or Secret that it uses changes: any,
// if its addon asks for that, and else one in which a generated certificate is renewed.
//
// The restart is entered in the ledger before that change is applied, so no crash can lose it. It is
// made by a mark on the pod template, which holds a time and so tells nothing of the data.
package restart

import (
	"maps"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/backoff"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// rolls is true for a live workload of ours whose controller replaces its pods for a new template.
func rolls(it *model.Item) bool {
	return it.Live != nil && (it.Kind == object.Deployment || it.Kind == object.DaemonSet || it.Kind == object.StatefulSet) &&
		(it.Managed || it.PausedObject)
}

// certificateHolders finds the configuration that has a generated certificate, by the name that a workload uses.
func certificateHolders(w *model.World, items model.Items) map[object.Key]*model.Item {
	holders := map[object.Key]*model.Item{}
	for _, a := range items.Addons {
		if chart := w.Desired.Directory.Charts[a.Name]; chart != nil && len(chart.Certificates) > 0 {
			for _, it := range a.Items {
				if isConfig(it.Key) && chart.HoldsCertificate(it.Key) {
					holders[it.Key] = it
				}
			}
		}
	}
	return holders
}

// isRenewed takes a holder, or nil.
func isRenewed(it *model.Item) bool {
	if it == nil || it.Live == nil {
		return false
	}
	live := memory.CertificatesIn(it.Live.Tree()["data"])
	return slices.ContainsFunc(memory.CertificatesIn(it.Tree()), func(c memory.Certificate) bool { return !slices.Contains(live, c) })
}

// isConcerned is false for an addon in which no workload can be due.
func isConcerned(a model.AddonItems, due map[string]ledger.Restart) bool {
	return a.Restarts || a.Restored != nil || len(due) > 0
}

// wanted returns the mark that a workload should have.
func wanted(a model.AddonItems, it *model.Item, due map[string]ledger.Restart) string {
	if restart, found := due[it.ID()]; found {
		return restart.Mark
	}
	if a.Restored != nil {
		return a.Restored.Restarts[it.Key]
	}
	return it.Live.Workload.Restart
}

// Outstanding returns the items with each workload that is yet to restart as not Current.
func Outstanding(w *model.World, items model.Items) model.Items {
	replaced := map[int]*model.Item{}
	for _, a := range items.Addons {
		if !isConcerned(a, w.Ledger.Restarts) {
			continue
		}
		for _, it := range a.Items {
			if rolls(it) && wanted(a, it, w.Ledger.Restarts) != it.Live.Workload.Restart {
				outdated := *it
				outdated.Current = false
				replaced[it.Index] = &outdated
			}
		}
	}
	return items.With(replaced)
}

// Due returns the next ledger's Restarts.
func Due(w *model.World, items model.Items, turns map[string]model.Turn) map[string]ledger.Restart {
	due := map[string]ledger.Restart{}
	if prune.SawOnlyPart(w) {
		maps.Copy(due, w.Ledger.Restarts)
	}
	var changed map[object.Key]bool
	holders := certificateHolders(w, items)
	for _, a := range items.Addons {
		for _, it := range a.Items {
			if !rolls(it) {
				continue
			}
			if !a.Restarts && !slices.ContainsFunc(it.Workload.Uses, func(key object.Key) bool { return holders[key] != nil }) {
				continue
			}
			if changed == nil {
				changed = changedNow(w, items, turns)
			}
			restart := w.Ledger.Restarts[it.ID()]
			// A mark that is yet to be set, or to be put back, restarts it anyway.
			i := slices.IndexFunc(it.Workload.Uses, func(key object.Key) bool { return changed[key] && (a.Restarts || isRenewed(holders[key])) })
			if i >= 0 && wanted(a, it, w.Ledger.Restarts) == it.Live.Workload.Restart {
				restart = ledger.Restart{Mark: w.Now.UTC().Format(time.RFC3339Nano), For: it.Workload.Uses[i].String()}
			}
			delete(due, it.ID())
			// During a rollback it stays, or the restored version's mark would come back.
			if restart.Mark != "" && (restart.Mark != it.Live.Workload.Restart || a.Restored != nil) {
				due[it.ID()] = restart
			}
		}
	}
	return due
}

func isConfig(key object.Key) bool { return key.Kind == object.ConfigMap || key.Kind == object.Secret }

// changedNow finds the configuration whose change this plan lets through. Drift is none.
func changedNow(w *model.World, items model.Items, turns map[string]model.Turn) map[object.Key]bool {
	changed := map[object.Key]bool{}
	for _, a := range items.Addons {
		last := w.Ledger.Addons[a.Name].Target.Objects
		for _, it := range a.Items {
			switch {
			case !isConfig(it.Key) || it.Current || !it.Usable() || !turns[a.Name].Begun():
			case it.Live == nil:
				changed[it.Key] = last != "" && last != a.Version.Objects && it.NewVersion
			case last != a.Version.Objects || it.Live.Set() == "":
				changed[it.Key] = (it.Managed || it.PausedObject) && diff.DataChanges(it.Live, it.Manifest)
			}
		}
	}
	return changed
}

// Apply adds the marks to the workloads' changes, as soon as their configuration is applied or about to be.
func Apply(w *model.World, items model.Items, due map[string]ledger.Restart, turns map[string]model.Turn, failures backoff.Failures) model.Items {
	replaced := map[int]*model.Item{}
	var configs map[object.Key]*model.Item
	for _, a := range items.Addons {
		if !isConcerned(a, due) || turns[a.Name] == model.BeforeHooks {
			continue
		}
		for _, it := range a.Items {
			if it.Live == nil && it.Change != nil && a.Restored != nil && a.Restored.Restarts[it.Key] != "" {
				replaced[it.Index] = marked(w, it, a.Restored.Restarts[it.Key], "", nil)
			}
			if !rolls(it) || !it.Managed || wanted(a, it, due) == it.Live.Workload.Restart {
				continue
			}
			if configs == nil {
				configs = outdatedConfigs(items)
			}
			var first []object.Key
			ready := true
			for _, key := range it.Workload.Uses {
				if config := configs[key]; config != nil {
					first = append(first, key)
					ready = ready && config.NewVersion && turns[config.From.Addon] == model.Open && failures.LastFailure(config.Change) == nil
				}
			}
			reason := "restarted, since " + due[it.ID()].For + " changed"
			if due[it.ID()].Mark == "" {
				reason = model.RolledBackTo(a.Restored.Number)
			}
			if ready {
				replaced[it.Index] = marked(w, it, wanted(a, it, due), reason, first)
			}
		}
	}
	return items.With(replaced)
}

// outdatedConfigs leaves out those that have merely drifted.
func outdatedConfigs(items model.Items) map[object.Key]*model.Item {
	configs := map[object.Key]*model.Item{}
	for _, it := range items.All {
		if isConfig(it.Key) && !it.Current && it.Usable() && (it.Live == nil || it.Live.AppliedDigest != it.Digest) {
			configs[it.Key] = it
		}
	}
	return configs
}

func marked(w *model.World, it *model.Item, mark, reason string, first []object.Key) *model.Item {
	next := *it
	if it.NewVersion {
		next.Change = new(*it.Change)
	} else {
		next.Change = it.NewAction(model.Apply, report.Update, diff.Intent{Manifest: it.Manifest, Set: w.Set, Autoscaled: it.Autoscaled}, reason)
	}
	next.Change.Intent.Restart, next.Change.Requires = diff.Restart{Given: true, Mark: mark}, first
	next.Current, next.NewVersion = false, true
	return &next
}
