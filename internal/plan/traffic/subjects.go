package traffic

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// decideSubjects keeps in a binding the accounts that an old version's pods still run as.
func decideSubjects(it *model.Item, old *oldVersions) decision {
	var kept []object.Key
	var users []string
	workloads := sets.New[string]()
	for _, account := range it.Live.Subjects {
		if slices.Contains(it.Subjects, account) || slices.Contains(kept, account) || !wasApplied(it.Live, account) {
			continue
		}
		pods, err := old.behind(it, account.Namespace)
		if i := slices.IndexFunc(pods, func(pod oldPod) bool { return pod.Workload.ServiceAccount == account }); i >= 0 {
			kept, users = append(kept, account), append(users, fmt.Sprintf("%s, which pods of %s run as", account, pods[i].of))
			workloads.Insert(pods[i].of.ID())
		} else if err != nil {
			kept, users = append(kept, account), append(users, fmt.Sprintf("%s, while a list fails: %v", account, err))
			workloads.Insert(keptFor(old.w, it)...)
		}
	}
	if len(kept) == 0 {
		return decision{}
	}
	return decision{
		keptFor: sets.List(workloads),
		reason:  "it still grants its role to " + text.ListSome(users),
		edit: func(document tree.Map) {
			subjects := tree.ListAt(document, "subjects")
			for _, account := range kept {
				subjects = append(subjects, tree.Map{"kind": account.Kind.Kind, "namespace": account.Namespace, "name": account.Name})
			}
			document["subjects"] = subjects
		},
	}
}

// wasApplied is false for a subject that someone added by hand, which is drift.
func wasApplied(binding *object.Object, account object.Key) bool {
	return slices.ContainsFunc(tree.ListAt(applied(binding), "subjects"), func(subject tree.Value) bool {
		return tree.String(subject, "kind") == account.Kind.Kind && tree.String(subject, "name") == account.Name &&
			cmp.Or(tree.String(subject, "namespace"), binding.Namespace) == account.Namespace
	})
}
