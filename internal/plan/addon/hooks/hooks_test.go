package hooks_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

const templates = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: account, annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: job, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec: {ttlSecondsAfterFinished: 0, template: {spec: {containers: [{name: main, image: app}]}}}
`

// scene is one addon, whose run has begun unless its record is emptied.
type scene struct {
	*model.World
	record *ledger.HookRun
}

var kinds = map[string]object.Kind{"app": object.ConfigMap, "account": object.ServiceAccount, "job": object.Job}

// put makes a live object of a set, or of none. mark is the part of its hook-run mark after the version.
func (s scene) put(name, set, mark string, health object.Health, annotations ...string) *object.Object {
	key := object.Key{Kind: kinds[name], Namespace: "ns", Name: name}
	annotations = append(annotations, fmt.Sprintf(`%q:%q`, object.ObjectMark, key.ID()), fmt.Sprintf(`%q:"%s/%s"`, object.HookRunMark, s.Desired.Addons[0].Version.Objects, mark))
	o, _, _ := object.Parse(key.Kind.WithVersion("v1"), fmt.Appendf(nil, `{"metadata":{"name":%q,"namespace":"ns","labels":{%q:%q},"annotations":{%s}}}`,
		name, object.SetLabel, set, strings.Join(annotations, ",")))
	o.Health, s.Live[key] = health, o
	return o
}

var (
	running   = object.Health{}
	succeeded = object.Health{Healthy: true, Finished: true}
	failed    = object.Health{Finished: true, Failed: true}
)

func (s scene) withAccount() scene {
	s.put("account", "set", "1/pre/1", succeeded)
	return s
}

func (s scene) started() scene {
	s.record.Attempt = ledger.HookAttempt{Hook: "Job.batch/ns/job", Started: true}
	return s.withAccount()
}

func (s scene) deleteJob(health object.Health, seen bool) {
	job := s.put("job", "set", "1/pre/1", health)
	delete(s.Live, job.Key)
	s.DeletedJobs = map[object.Key]object.Deletion{job.Key: {Last: job, Final: seen}}
}

func TestSteps(t *testing.T) {
	loaded := desired.Load(desired.Config{Namespace: "ns", Set: "set", FS: fstest.MapFS{
		"app.yaml":              {Data: []byte("{apiVersion: addon-manager/v1, kind: Addon, chart: .app}")},
		".app/Chart.yaml":       {Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")},
		".app/templates/a.yaml": {Data: []byte(templates)},
	}}, catalog.BuiltIn(catalog.NewestMinor, nil))
	for name, c := range map[string]struct {
		prepare func(scene)
		// want is the next phase, whether the run has failed, and the actions.
		want string
	}{
		"the lightest goes first":   {func(scene) {}, "pre: create account"},
		"then the Job":              {func(s scene) { s.withAccount() }, "pre: create job"},
		"which is waited for":       {func(s scene) { s.started().put("job", "set", "1/pre/1", running) }, "pre:"},
		"and ends the phase":        {func(s scene) { s.started().put("job", "set", "1/pre/1", succeeded) }, "apply: delete account"},
		"a failure waits":           {func(s scene) { s.started().put("job", "set", "1/pre/1", failed) }, "pre failed:"},
		"a leftover proves nothing": {func(s scene) { s.withAccount().put("job", "set", "0/pre/1", succeeded) }, "pre: delete job"},
		"a retry replaces the Job": {func(s scene) {
			s.started().put("job", "set", "1/pre/1", failed)
			s.record.Attempt.Failures, s.record.Attempt.Started = 1, false
		}, "pre: delete job"},
		"a Job that deleted itself unseen":  {func(s scene) { s.started() }, "apply: delete account"},
		"or is being deleted":               {func(s scene) { s.started().put("job", "set", "1/pre/1", object.Health{Finished: true}).Deleting = true }, "apply: delete account"},
		"one that was seen to fail first":   {func(s scene) { s.started().deleteJob(failed, true) }, "pre failed:"},
		"one that someone deleted too soon": {func(s scene) { s.started().deleteJob(running, true) }, "pre: create job"},
		"what a Job needs is made again": {func(s scene) {
			delete(s.started().Live, object.Key{Kind: object.ServiceAccount, Namespace: "ns", Name: "account"})
		}, "pre: create account"},
		"a skipped hook": {func(s scene) { s.withAccount().record.Skipped = []string{"pre Job.batch/ns/job"} }, "apply: delete account"},

		"someone else's object": {func(s scene) { s.put("account", "", "", succeeded) }, "pre failed:"},
		"another set's": {func(s scene) {
			s.Adopt = true
			s.put("account", "other", "", succeeded, `"helm.sh/hook":"pre-install"`)
		}, "pre failed:"},
		"a hook that Helm left":  {func(s scene) { s.Adopt = true; s.put("account", "", "", succeeded, `"helm.sh/hook":"pre-install"`) }, "pre: delete account"},
		"an object that is kept": {func(s scene) { s.put("account", "set", "0/pre/1", succeeded, `"helm.sh/resource-policy":"keep"`) }, "pre: apply account"},
		"--prune=false and a Job in the way": {func(s scene) {
			s.Prune = false
			s.withAccount().put("job", "set", "0/pre/1", succeeded)
		}, "pre failed:"},
		"--prune=false and a policy": {func(s scene) { s.Prune = false; s.started() }, "apply:"},
		"no ledger to record it in":  {func(s scene) { s.Ledger.Unwritable = errors.New("refused") }, "pre failed:"},

		"a new version starts again": {func(s scene) {
			*s.record = ledger.HookRun{Version: manifest.Version{Objects: "old"}, Number: 1, Phase: ledger.HooksDone}
			s.withAccount()
		}, "pre: delete account"},
		"but not over another's release": {func(s scene) {
			*s.record = ledger.HookRun{}
			s.put("app", "", "", succeeded)
		}, " failed:"},
	} {
		t.Run(name, func(t *testing.T) {
			files := loaded.Addons[0]
			s := scene{
				World:  &model.World{Options: model.Options{Set: "set", Prune: true}, Desired: loaded, Now: time.Unix(2e9, 0), Facts: model.Facts{Offline: true}},
				record: &ledger.HookRun{Version: files.Version, Number: 1, Phase: ledger.PreHooks},
			}
			s.Live = map[object.Key]*object.Object{}
			c.prepare(s)
			s.Ledger.Addons = map[string]ledger.Record{"app": {Hooks: *s.record}}
			app := &model.Item{Entry: files.Entries[0], Live: s.Live[files.Entries[0].Key], NewVersion: true}
			app.Change = &model.Action{Key: app.Key}
			items := model.Items{Addons: []model.AddonItems{{Addon: files, Items: []*model.Item{app}}}}
			step := addon.Decide(s.World, addon.Input{Items: items, Healths: model.Healths{{}}}).ByName["app"]
			run := step.Hooks
			got := string(run.Record.Phase) + map[bool]string{true: " failed"}[run.Failed] + ":"
			for _, action := range run.Actions {
				got += " " + map[model.Operation]string{model.Create: "create", model.Apply: "apply", model.DeleteHook: "delete"}[action.Operation] + " " + action.Key.Name
			}
			if got != c.want {
				t.Errorf("got %q, want %q: %s", got, c.want, run.Reason)
			}
			if applying := run.Record.Phase == ledger.Applying; step.Turn.Allows(app) != applying {
				t.Errorf("whether the change waits is %t", applying)
			}
		})
	}
}
