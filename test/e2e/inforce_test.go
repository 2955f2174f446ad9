package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/pkg/report"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

func (w *world) copySecrets() []string {
	return strings.Fields(w.kubectl("-n", "kube-system", "get", "secrets", "-o", "name", "-l", applied.Label+"="+w.set))
}

func TestDriftIsRepairedToTheVersionInForce(t *testing.T) {
	t.Parallel()
	for name, accident := range map[string]func(w *world){
		"a failed render":  func(w *world) { w.write(".charts/app/templates/broken.yaml", `{{ fail "no" }}`) },
		"a broken file":    func(w *world) { w.write("app.yaml", "chart: [") },
		"a blank file":     func(w *world) { check(w.t, os.Truncate(filepath.Join(w.dir, "app.yaml"), 0)) },
		"a lost directory": func(w *world) { check(w.t, os.RemoveAll(w.dir)) },
		"a file that is renamed and broken": func(w *world) {
			w.rename("app.yaml", "store.yaml")
			w.write("store.yaml", "chart: [")
		},
		"a change that waits for a hook": func(w *world) {
			w.useChart("app", "values: {version: two, hook: "+cluster.Unpullable+"}")
		},
		"a change that waits for another addon": func(w *world) {
			w.write("other.yaml", deployment("other", image(cluster.Unpullable)))
			w.useChart("app", "after: other", "values: {version: two}")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.writeChart("app", configMap("edited", "{{ .Values.version }}"), configMap("deleted", "{{ .Values.version }}"),
				configMap("dropped", "one", `metadata: {name: "only-{{ .Values.version }}"}`),
				manifest("v1", "Secret", "app", `stringData: {password: '{{ randAlphaNum 20 }}'}`),
				job("migrate", hook("pre-upgrade", 0), image(fmt.Sprintf(fromValues, "hook"))))
			w.useChart("app", "values: {version: one}")
			w.write("other.yaml", configMap("other", "one"))
			w.sync()
			password := w.appSecret("password")

			// No process sees the objects go, or the files as they were.
			w.patch("ConfigMap/edited", `data: {key: tampered}`)
			for _, ref := range []string{"ConfigMap/deleted", "ConfigMap/only-one", "Secret/app"} {
				w.delete(ref)
			}
			accident(w)
			w.pass()
			for _, ref := range []string{"ConfigMap/edited", "ConfigMap/deleted", "ConfigMap/only-one"} {
				w.has(ref, "/data/key", "one")
			}
			equal(w, "the password", w.appSecret("password"), password)
			w.absent("ConfigMap/only-two")
		})
	}
}

func TestTheCopiesCostNoRequestForEachAddon(t *testing.T) {
	w := newWorld(t)
	for i := range 30 {
		w.write(fmt.Sprint(i, ".yaml"), configMap(fmt.Sprint("of-", i), "one"))
	}
	w.sync()
	equal(w, "the requests for Secrets", strings.Count(fmt.Sprint(w.requests()), "/secrets"), 2)
	w.write("0.yaml", configMap("of-0", "two"))
	w.sync()
	equal(w, "the Secrets with copies", len(w.copySecrets()), 1)
	w.exits(0, "delete", "--yes")
	equal(w, "those of a deleted set", w.copySecrets(), []string{})
}

func TestARotationDoesNotWaitForAHeldChange(t *testing.T) {
	w := newWorld(t)
	write := func(version string, fields ...string) {
		w.write("app.yaml", addonDocument(fields...), manifest("v1", "Secret", "app", "stringData: {config: '"+version+" ${vars.token}'}"))
	}
	vars := w.useToken("first-token")
	write("one")
	w.sync(vars)
	w.write("other.yaml", deployment("other", image(cluster.Unpullable)))
	write("two", "after: other")
	for _, token := range []string{"second-token", "third-token"} {
		w.useToken(token)
		w.shows(w.pass(vars), inState("app", report.Waiting))
		equal(w, "the Secret", w.appSecret("config"), "one "+token)
	}
	w.write("app.yaml", "broken: [")
	w.useToken("fourth-token")
	w.delete("Secret/app")
	w.pass(vars)
	equal(w, "the Secret of a broken file", w.appSecret("config"), "one fourth-token")
}

func TestAHeldChangeKeepsWhatItDrops(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("stays", "one"), configMap("dropped", "one"))
	w.sync()
	w.write("other.yaml", deployment("other", image(cluster.Unpullable)))
	w.write("app.yaml", configMap("stays", "two", annotated("addon-manager/after", "other")))
	flags := []string{"--prune-whitelist=all", "--prune-grace=0"}
	w.shows(w.pass(flags...), held("ConfigMap/dropped", report.RuleSuccessors))
	w.operate("approve", "app", "--hold=successor")
	for range 2 {
		w.pass(flags...)
		w.absent("ConfigMap/dropped")
	}
}

func TestAHookMayDeleteWhatCannotChangeInPlace(t *testing.T) {
	w := newWorld(t)
	const label = `{of: app, version: "{{ .Values.version }}"}`
	w.writeChart("app", edited(idle("app"), "spec: {selector: {matchLabels: "+label+"}, template: {metadata: {labels: "+label+"}}}"),
		job("replace", hook("pre-upgrade", 0), image(cluster.Endless)))
	w.useChart("app", "values: {version: one}")
	w.sync()
	w.useChart("app", "values: {version: two}")
	w.pass()
	w.delete("Deployment/app")
	w.pass()
	w.operate("approve", "app", "--hold=hook")
	w.sync()
	w.has("Deployment/app", "/spec/selector/matchLabels/version", "two")
}

func outdatedLeader() fact {
	return fact{"a leader with outdated files", func(_ *world, r report.Report) bool {
		return slices.ContainsFunc(r.Holds, func(h report.Hold) bool { return h.Kind == report.HoldOutdated })
	}}
}

func TestAnOutdatedMasterKeepsTheVersionInForce(t *testing.T) {
	w := newWorld(t)
	a, b := w.master("a"), w.master("b")
	write := func(m *world, version string) {
		m.write("app.yaml", addonDocument(), configMap("app", version), manifest("v1", "Secret", "app", "stringData: {token: '${vars.token}'}"))
	}
	start := func(m *world) *process {
		return m.candidate("--prune-grace=0", "--vars="+filepath.Join(m.dir, "..", "host", "vars.yaml"))
	}
	for _, m := range []*world{a, b} {
		m.useToken("first")
		write(m, "one")
		m.write("old.yaml", idle("old"))
	}
	first := start(a)
	w.awaitSettled(2)
	second := start(b)
	second.awaitStandby(w.leaseHolder())

	a.useToken("second")
	write(a, "two")
	a.write("new.yaml", idle("new"))
	a.remove("old.yaml")
	w.awaitAbsent("Deployment/old")
	w.awaitSettled(2)
	// A restart does not make the standby forget that its files are the old ones.
	second.stop()
	first.stop()
	w.delete("ConfigMap/app")
	second = start(b)
	w.awaitStatus(publishedBy("run", "b"), outdatedLeader(), inState("app", report.Healthy), inState("new", report.Healthy))
	w.has("ConfigMap/app", "/data/key", "two")
	equal(w, "the token", w.appSecret("token"), "second")
	w.present("Deployment/new")
	w.absent("Deployment/old")
	w.exits(1, "status", "--check")

	w.mentions(w.exits(1, "approve", "app", "--hold=outdated"), "name no addon")
	w.operate("approve", "--hold=outdated")
	w.awaitField("ConfigMap/app", "/data/key", "one")
	w.awaitStatus(not(outdatedLeader()), inState("old", report.Healthy))

	// Now the set has moved on from a's files and from its token, until both change.
	second.stop()
	start(a)
	w.awaitStatus(publishedBy("run", "a"), outdatedLeader())
	write(a, "three")
	a.useToken("third")
	w.awaitField("ConfigMap/app", "/data/key", "three")
}
