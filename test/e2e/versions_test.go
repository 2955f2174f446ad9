package e2e

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/addonmanager/addon-manager/pkg/report"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

// useToken sets the secret variable token, and returns the flag that names its variables file.
func (w *world) useToken(value string) string {
	return "--vars=" + w.onHost("vars.yaml", "{token: {file: "+w.onHost("token", value)+"}}")
}

func (w *world) loseKey() { w.delete("Secret/kube-system/addon-manager-" + w.set + ".key") }

func TestOnlyTheFilesMakeAVersion(t *testing.T) {
	w := newWorld(t)
	w.writeChart("app", configMap("app", "{{ .Values.version }}"),
		configMap("api", `has={{ .Capabilities.APIVersions.Has "NS.example.com/v1" }}`),
		manifest("v1", "Secret", "app", `stringData: {token: '{{ .Values.token }}', url: 'db://{{ urlquery .Values.token }}@db'}`),
		manifest("v1", "Secret", "hashed", `stringData: {sum: '{{ sha256sum .Values.token }}'}`),
		manifest("v1", "Secret", "early", hook("pre-install,pre-upgrade", -1), `stringData: {token: '{{ .Values.token }}'}`),
		configMap("release", "r{{ .Release.Revision }}"), job("migrate", hook("pre-upgrade", 0)))
	use := func(version string) { w.useChart("app", `values: {token: "${vars.token}", version: `+version+"}") }
	vars := w.useToken("first token")
	use("one")
	w.sync(vars)
	for i := range 6 {
		w.useToken(fmt.Sprint("token ", i))
		w.sync(vars)
	}
	equal(w, "the token", w.appSecret("token"), "token 5")
	equal(w, "the token in a hook's Secret", w.field("Secret/early", "/data/token"), w.field("Secret/app", "/data/token"))
	w.write(".charts/app/values.yaml", "# Only a comment.")
	w.sync(vars)
	w.has("ConfigMap/release", "/data/key", "r1")
	w.absent("Job/migrate")
	use("two")
	w.useToken("token 6")
	w.sync(vars)
	migration, sum := w.uid("Job/migrate"), w.field("Secret/hashed", "/data/sum")
	equal(w, "the history", w.history().outcomes(), "1 healthy, 2 healthy*")

	w.operate("rollback", "app")
	stays := func(token string) {
		t.Helper()
		w.shows(w.syncFails(vars), inState("app", report.RolledBack), warning(about("Secret/hashed"), "left as it is"))
		w.has("ConfigMap/app", "/data/key", "one")
		equal(w, "the token", w.appSecret("token")+" "+w.appSecret("url"), token+" db://"+url.QueryEscape(token)+"@db")
		w.has("Secret/hashed", "/data/sum", sum)
	}
	stays("token 6")
	w.useToken("token 7")
	stays("token 7")
	w.loseKey()
	stays("token 7")
	w.create(widgetDefinition(""))
	w.kubectl("wait", "--for=condition=Established", w.expand("crd/widgets.NS.example.com"))
	stays("token 7")

	w.operate("approve", "app", "--hold=rollback")
	w.sync(vars)
	w.has("ConfigMap/app", "/data/key", "two")
	w.has("ConfigMap/api", "/data/key", "has=true")
	equal(w, "the hook, which has run for this version", w.uid("Job/migrate"), migration)

	w.operate("release", "app")
	w.useToken("token 8")
	w.shows(w.sync(vars), inState("app", report.Released))
	w.loseKey()
	w.shows(w.sync(vars), inState("app", report.Released))
	equal(w, "a released Secret", w.appSecret("token"), "token 7")
}

func TestRollbackCancelsAChangeThatWaits(t *testing.T) {
	t.Parallel()
	for name, waits := range map[string]string{"for a hook": "values: {hook: " + cluster.Unpullable + ", image: app:3}", "for another addon": "after: broken\nvalues: {image: app:3}"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.writeChart("app", deployment("app", image(fmt.Sprintf(fromValues, "image"))), job("migrate", hook("pre-upgrade", 0), image(fmt.Sprintf(fromValues, "hook"))))
			for _, tag := range []string{"1", "2"} {
				w.useChart("app", "values: {image: app:"+tag+"}")
				w.sync()
			}
			pods := w.awaitReady("app", 1)
			w.write("broken.yaml", deployment("broken", image(cluster.Unpullable)))
			w.useChart("app", waits)
			w.daemon()
			w.awaitStatus(either(onHold("Job/migrate", report.HoldHook), inState("app", report.Waiting)))

			w.operate("rollback", "app")
			w.awaitStatus(rolledBack("app", "version 2", "cancelled"))
			equal(w, "the pods", w.readyPods("app"), pods)
			equal(w, "the history", w.history("app").outcomes(), "1 healthy, 2 healthy, 3 cancelled, 4 healthy*")
			w.mentions(w.exits(0, "history", "app"), "app 2 -> 3")
			w.mentions(w.exits(1, "rollback", "app", "--to=3"), "cancelled")

			w.useChart("app", "values: {image: app:4}")
			w.awaitRunning("app", "app:4")
		})
	}
}

func TestAnInstallThatHasNotBegunIsNoVersion(t *testing.T) {
	w := newWorld(t)
	w.writeChart("app", configMap("app", "one"), job("prepare", hook("pre-install", 0), image(fmt.Sprintf(fromValues, "hook"))))
	use := func(hook string) { w.useChart("app", "namespace: NS-own", "values: {hook: "+hook+"}") }
	use(cluster.Unpullable)
	w.pass()
	equal(w, "the history", w.history("app").outcomes(), "")
	w.mentions(w.exits(1, "rollback", "app"), "no earlier version")

	use("hook:1")
	w.sync()
	w.mentions(w.exits(1, "rollback", "app"), "no earlier version")
}

func TestAHalfAppliedVersionIsNoneToStayAt(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("accepted", "one"), configMap("Refused", "one"))
	w.pass()
	w.write("other.yaml", deployment("other", image(cluster.Unpullable)))
	w.write("app.yaml", addonDocument("after: other"), configMap("accepted", "two"), configMap("mended", "two"))
	w.shows(w.pass(), inState("app", report.Waiting))
	w.mentions(w.exits(1, "rollback", "app"), "no earlier version")
}

func TestARotationInMidChangeIsNoVersion(t *testing.T) {
	w := newWorld(t)
	w.writeChart("app", configMap("app", "{{ .Values.version }}"), manifest("v1", "Secret", "app", `stringData: {token: '{{ .Values.token }}'}`),
		job("migrate", hook("pre-upgrade", 0), image(cluster.Endless)))
	use := func(version string) { w.useChart("app", `values: {token: "${vars.token}", version: `+version+"}") }
	vars := w.useToken("first-token")
	use("one")
	w.sync(vars)
	use("two")
	w.pass(vars)
	w.useToken("second-token")
	w.pass(vars)
	equal(w, "the history", w.history("app").outcomes(), "1 healthy*")

	w.operate("rollback", "app")
	w.shows(w.pass(vars), rolledBack("app", "version 1", "cancelled"))
	equal(w, "the token", w.appSecret("token"), "second-token")
}

func TestHistoryCountsWhatARollbackLeavesAlone(t *testing.T) {
	w := newWorld(t)
	for _, tag := range []string{"1", "2"} {
		w.write("app.yaml", addonDocument("namespace: NS-own"), deployment("app", image("app:"+tag)))
		w.sync()
	}
	w.operate("rollback", "app")
	w.pass()
	w.mentions(w.exits(0, "history", "app"), "app 1 -> 2 (", "app 2 -> 1\n")
}
