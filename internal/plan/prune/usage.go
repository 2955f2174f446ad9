package prune

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// usage says who needs each stale object. Objects are named by their place in the verdicts.
type usage struct {
	place map[object.Key]int
	// needs lists what each stale object cannot work without.
	needs [][]int
	// kept holds the objects that something other than a stale object needs, or may need.
	kept map[object.Key]Obstacle
	// lastBehind holds the workloads and Services without which clients would reach no Ready pod,
	// until a successor serves. Each has its reason.
	lastBehind map[object.Key]string

	// rights lists the stale bindings and roles of each service account.
	rights map[object.Key][]object.Key
	// operators lists for each custom resource the stale workloads that may have to finalize it, and its CRD.
	operators map[int][]int
}

// findUsage reads only what may keep an object that would otherwise be pruned.
func findUsage(in *input, verdicts []Verdict) usage {
	u := usage{
		place: make(map[object.Key]int, len(verdicts)), needs: make([][]int, len(verdicts)),
		kept: map[object.Key]Obstacle{}, lastBehind: map[object.Key]string{}, rights: map[object.Key][]object.Key{},
	}
	for i, v := range verdicts {
		u.place[v.Key] = i
		for _, account := range v.Subjects {
			u.rights[account] = append(u.rights[account], v.Key, v.Target)
		}
	}
	if !slices.ContainsFunc(verdicts, Verdict.free) {
		return u
	}
	u.addPodUses(in, verdicts)
	u.addBackends(in, verdicts)
	u.addContents(verdicts)
	u.operators = findOperators(in.World, verdicts)
	// A custom resource that could not be listed may be waiting for its operator.
	for _, kind := range object.ParseKinds(in.Ledger.Kinds) {
		if err := in.UnreadKinds[kind]; err != nil && catalog.IsCustom(kind) {
			u.doubt(verdicts, func(v Verdict) bool { return object.IsWorkload(v.Kind) }, err)
		}
	}
	return u
}

// add records that a user needs some objects. how completes the sentence "user … it".
func (u usage) add(user object.Key, how string, used ...object.Key) {
	for _, key := range used {
		place, stale := u.place[key]
		if !stale || key == user {
			continue
		}
		if from, alsoStale := u.place[user]; alsoStale {
			u.needs[from] = append(u.needs[from], place)
			continue
		}
		// The least of the reasons, so that it does not depend on the order of a map.
		reason := fmt.Sprintf("kept: %s %s", user, how)
		if h := u.kept[key]; h.Cause != report.CauseInUse || reason < h.Reason {
			u.kept[key] = obstacle(report.CauseInUse, reason)
		}
	}
}

// doubt keeps the objects whose users could not be read.
func (u usage) doubt(verdicts []Verdict, concerns func(Verdict) bool, err error) {
	for _, v := range verdicts {
		if concerns(v) && !u.kept[v.Key].Keeps() {
			u.kept[v.Key] = obstacle(report.CauseReadFailed, fmt.Sprintf("kept: it may be in use, and a list failed: %v", err))
		}
	}
}

// notInUse is the part of rule 5 that keeps what something that stays needs.
func notInUse(in *input, _ []Verdict) check {
	return func(v Verdict) Obstacle { return in.usage.kept[v.Key] }
}

func forPods(v Verdict) bool {
	return v.free() && (object.PodsMayUse(v.Kind) || v.Kind.Group == object.RoleBinding.Group)
}

// addPodUses follows the manifests, the live templates and the pods that may be older than those.
func (u usage) addPodUses(in *input, verdicts []Verdict) {
	namespaces := sets.New[string]()
	for _, v := range verdicts {
		if forPods(v) {
			namespaces.Insert(v.Namespace)
			for _, account := range v.Subjects {
				namespaces.Insert(account.Namespace)
			}
		}
	}
	if len(namespaces) == 0 {
		return
	}
	for _, entry := range in.Desired.Entries {
		if live := in.Live[entry.Key]; entry.Skipped == "" && (live == nil || !live.Health.Finished) {
			u.add(entry.Key, "needs it", usedBy(entry.Object)...)
		}
	}
	var failures []string
	for _, o := range in.Live {
		if o.Health.Finished {
			continue
		}
		u.addTemplate(in, o, o, "needs it")
		if object.IsWorkload(o.Kind) && !o.Health.RolledOut && namespaces.HasAny("", o.Namespace) {
			pods, err := in.reader.Running(o)
			for _, pod := range object.OnePerTemplate(pods) {
				u.addTemplate(in, o, pod, "still has pods that need it")
			}
			if err != nil {
				failures = append(failures, err.Error())
			}
		}
	}
	if err := in.UnreadWorkloads(); err != nil {
		failures = append(failures, err.Error())
	}
	if len(failures) > 0 {
		u.doubt(verdicts, forPods, errors.New(slices.Min(failures)))
	}
}

// addTemplate takes a live object with itself or one of its pods. Only a version on its way out
// keeps its account's rights, so that those of any other can be revoked.
func (u usage) addTemplate(in *input, o, template *object.Object, how string) {
	u.add(o.Key, how, usedBy(template)...)
	if !object.IsWorkload(o.Kind) {
		return
	}
	_, stale := u.place[o.Key]
	account := template.Workload.ServiceAccount
	if entry := in.Desired.ByKey[o.Key]; stale || entry != nil && entry.Usable() && entry.Workload.ServiceAccount != account {
		u.add(o.Key, how, u.rights[account]...)
	}
}

func usedBy(o *object.Object) []object.Key {
	if !object.IsWorkload(o.Kind) {
		return o.Uses
	}
	return append(slices.Clip(o.Workload.Uses), o.Workload.ServiceAccount)
}

// findOperators takes for a custom resource's operator the workloads of its own addon and of its CRD's.
func findOperators(w *model.World, verdicts []Verdict) map[int][]int {
	workloadsOf, definitionOf := map[string][]int{}, map[object.Kind]int{}
	for i, v := range verdicts {
		if object.IsWorkload(v.Kind) {
			// All that is inherited counts as one addon. An old version that was kept for a broken one
			// may be the only operator that runs in that one's.
			for addon := range sets.New(v.Object.Addon(), v.Addon, cmp.Or(v.last.ReplacedIn, v.Addon)) {
				workloadsOf[addon] = append(workloadsOf[addon], i)
			}
		} else if v.Kind == object.CRD {
			definitionOf[v.Defines] = i
		}
	}
	operators := map[int][]int{}
	for i, v := range verdicts {
		if !catalog.IsCustom(v.Kind) {
			continue
		}
		operators[i] = workloadsOf[v.Object.Addon()]
		if crd, stale := definitionOf[v.Kind]; stale {
			operators[i] = slices.Concat(operators[i], workloadsOf[verdicts[crd].Addon], []int{crd})
		} else if entry := w.Desired.Defined[v.Kind]; entry != nil {
			operators[i] = slices.Concat(operators[i], workloadsOf[entry.From.Addon])
		}
	}
	return operators
}
