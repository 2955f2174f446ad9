package plan_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/model"
)

func action(operation model.Operation, kind object.Kind, name string) *model.Action {
	return &model.Action{Operation: operation, Key: object.Key{Kind: kind, Name: name}}
}

func namesOf(actions []*model.Action) string {
	var names []string
	for _, a := range actions {
		names = append(names, a.Key.Name)
	}
	return strings.Join(names, " ")
}

func TestNextRound(t *testing.T) {
	var (
		space, crd   = action(model.Create, object.Namespace, "space"), action(model.Create, object.CRD, "crd")
		config, app  = action(model.Apply, object.ConfigMap, "config"), action(model.Create, object.Deployment, "app")
		hook, policy = action(model.Create, object.ValidatingWebhooks, "hook"), action(model.Create, object.ValidatingWebhooks, "policy")
		oldApp       = action(model.Prune, object.Deployment, "old-app")
		oldSpace     = action(model.Prune, object.Namespace, "old-space")
		oldHook      = action(model.Prune, object.ValidatingWebhooks, "old-hook")
		oldCRD       = action(model.Prune, object.CRD, "old-crd")
	)
	policy.Addon = object.AdmissionAddon
	for want, actions := range map[string][]*model.Action{
		"space | config | app | hook":            {hook, app, config, space},
		"policy | space":                         {space, policy},
		"crd space":                              {app, crd, config, space},
		"app":                                    {oldApp, app, oldCRD},
		"old-hook | old-app | old-space old-crd": {oldSpace, oldApp, oldCRD, oldHook},
	} {
		round, _ := plan.Attempts{}.NextRound(actions)
		var stages []string
		for _, stage := range round.Stages() {
			stages = append(stages, namesOf(stage))
		}
		if got := strings.Join(stages, " | "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSkipAfter(t *testing.T) {
	stage := []*model.Action{action(model.Prune, object.ConfigMap, "config"), action(model.Prune, object.Namespace, "space")}
	for err, want := range map[error]string{nil: "config space", errors.New("500"): "config", model.ErrOutdated: ""} {
		run, skipped := plan.SkipAfter([]model.Result{{Action: action(model.Prune, object.Deployment, "app"), Err: err}}, stage)
		if namesOf(run) != want || len(run)+len(skipped) != len(stage) {
			t.Errorf("after %v: got %q, want %q", err, namesOf(run), want)
		}
	}
}
