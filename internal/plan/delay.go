package plan

import (
	"slices"

	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/model"
)

// delayForHooks takes out the changes that wait for pre-hooks, and returns them apart.
func delayForHooks(items model.Items, turns map[string]model.Turn) (model.Items, []*model.Action) {
	var later []*model.Action
	replaced := map[int]*model.Item{}
	for _, a := range items.Addons {
		turn := turns[a.Name]
		for _, it := range a.Items {
			if turn == model.BeforeHooks && !turn.Allows(it) {
				delayed := *it
				delayed.Change, delayed.NewVersion = nil, false
				replaced[it.Index], later = &delayed, append(later, it.Change)
			}
		}
	}
	return items.With(replaced), later
}

// hookActions returns the hooks' next steps, and the hooks and delayed changes that would follow, in their order.
func hookActions(steps addon.Steps, delayed []*model.Action) (now, later []*model.Action) {
	var pre, post []*model.Action
	for _, step := range steps.All {
		if run := step.Hooks; run != nil {
			now = append(now, run.Actions...)
			pre, post = append(pre, run.Later.Pre...), append(post, run.Later.Post...)
		}
	}
	return now, slices.Concat(pre, InOrder(delayed), post)
}

// awaitsHooks is true while pre-hooks that may yet succeed keep a change from being applied.
func awaitsHooks(steps addon.Steps) bool {
	return slices.ContainsFunc(steps.All, func(step *addon.Step) bool { return step.Hooks.Before() && !step.Hooks.Stuck })
}
