package oracle

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan/model"
)

// observe shows only the kinds that were asked for, as the real lists do.
func (c *cluster) observe(scope model.Scope) model.Snapshot {
	live := make(map[object.Key]*object.Object, len(c.resources))
	entries := scope.Desired.WithHooks()
	for _, r := range c.resources {
		if slices.Contains(scope.Kinds, r.Kind) || slices.ContainsFunc(entries, func(e *manifest.Entry) bool { return e.Kind == r.Kind }) {
			live[r.Key] = r.object()
		}
	}
	return model.Snapshot{Live: live}
}

// answer tells a plan what it asked for, and nothing more. There are no events and no containers.
func (c *cluster) answer(needs []model.Need) model.Facts {
	if len(needs) == 0 {
		return model.Facts{}
	}
	answers := make(map[model.NeedID]model.Answer, len(needs))
	indexed := map[object.Key]*object.Object{}
	for _, need := range needs {
		var answer model.Answer
		switch need.Topic {
		case model.Pods:
			for _, o := range c.podFacts(need.Of) {
				indexed[o.Key] = o
			}
		case model.Objects:
			answer.Objects = c.list(need.Selection)
		default:
		}
		answers[need.ID()] = answer
	}
	return model.Facts{Answers: answers, Pods: health.NewPodIndex(indexed)}
}

func (c *cluster) podFacts(workload *object.Object) (found []*object.Object) {
	for _, p := range c.pods {
		if p.owner.Key != workload.Key {
			continue
		}
		found = append(found, p.object())
		if workload.Kind == object.Deployment {
			found = append(found, p.replicaSet())
		}
	}
	if workload.Kind == object.DaemonSet && workload.Health.Wanted > 0 {
		found = append(found, c.list(model.Selection{Kind: object.Node})...)
	}
	return found
}

func (c *cluster) list(selection model.Selection) (found []*object.Object) {
	selector, err := labels.Parse(selection.Labels)
	if err != nil {
		panic(err)
	}
	consider := func(o *object.Object) {
		if (selection.Namespace == "" || selection.Namespace == o.Namespace) && (selection.Name == "" || selection.Name == o.Name) &&
			selector.Matches(labels.Set(o.Labels)) && !slices.Contains(found, o) {
			found = append(found, o)
		}
	}
	for _, p := range c.pods {
		if selection.Kind == object.Pod {
			consider(p.object())
		} else if selection.Kind == object.ReplicaSet && p.owner.Kind == object.Deployment {
			consider(p.replicaSet())
		}
	}
	for _, n := range c.nodes {
		if selection.Kind == object.Node {
			consider(n.object())
		}
	}
	for _, r := range c.resources {
		if selection.Kind == r.Kind {
			consider(r.object())
		}
	}
	slices.SortFunc(found, func(a, b *object.Object) int { return a.Compare(b.Key) })
	return found
}
