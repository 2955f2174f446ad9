package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

func (w *world) historySecrets() []string {
	return strings.Fields(w.kubectl("-n", "kube-system", "get", "secrets", "-o", "name", "-l", history.SetLabel+"="+w.set))
}

func TestHistoryKeepsFiveVersionsAndTheLastHealthyOne(t *testing.T) {
	w := newWorld(t)
	w.write(".revision", "7")
	w.write("app.yaml", deployment("app", recreating, image("example.com/coredns:1.12.1")))
	w.sync()
	equal(w, "what a first install records", w.historySecrets(), []string{})
	equal(w, "the history of a first install", w.history().outcomes(), "1 healthy*")
	w.write(".revision", "8")
	w.write("app.yaml", deployment("app", recreating, image("example.com/coredns:1.13.0")), configMap("a", "one"), configMap("b", "one"))
	w.sync()
	w.hasLines(w.exits(0, "history", "app"), `app +1 +20\S+ +7 +healthy +coredns 1.12.1, 1 object`, `app +2 \(current\) +20\S+ +8 +healthy +coredns 1.12.1 -> 1.13.0, 2 more objects`)

	w.daemon()
	for i := range 7 {
		tag := fmt.Sprint(cluster.Unpullable, ":", i)
		w.write("app.yaml", deployment("app", recreating, image(tag)), configMap("a", "one"), configMap("b", "one"))
		w.awaitField("Deployment/app", "/spec/template/spec/containers/0/image", tag)
	}
	equal(w, "the history", w.history().outcomes(), "2 healthy, 4 unhealthy, 5 unhealthy, 6 unhealthy, 7 unhealthy, 8 unhealthy, 9 unhealthy*")
	w.operate("rollback", "app")
	w.awaitRunning("app", "example.com/coredns:1.13.0")
}

func TestRetryingARefusedVersionLeavesTheLedgerAlone(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("app", "one"), service("app", `spec: {ports: [{name: web, port: 99999}]}`))
	w.exits(1, syncArgs([]string{"--wait=false"})...)
	retry := fmt.Sprint(w.writesDuring(func() { w.exits(1, syncArgs([]string{"--wait=false"})...) }))
	w.mentions(retry, "/services")
	w.omits(retry, "-state")

	for _, value := range []string{"two", "three"} {
		w.write("app.yaml", configMap("app", value), service("app"))
		w.sync()
	}
	equal(w, "the history", w.history().outcomes(), "1 unhealthy, 2 healthy, 3 healthy*")
}

func TestHistoryGoesWithItsAddon(t *testing.T) {
	w := newWorld(t)
	for _, value := range []string{"one", "two"} {
		for _, name := range []string{"removed", "released", "renamed", "stays"} {
			w.write(name+".yaml", configMap(name, value))
		}
		w.sync()
	}
	equal(w, "the Secrets", len(w.historySecrets()), 4)
	w.remove("renamed.yaml")
	w.write("other.yaml", configMap("renamed", "two"))
	w.sync()
	equal(w, "the history of a renamed file", w.history("other").outcomes(), "1 healthy, 2 healthy*")
	w.remove("removed.yaml")
	w.sync(everyKind)
	equal(w, "the Secrets after a removal", len(w.historySecrets()), 3)
	w.operate("release", "released")
	equal(w, "the Secrets after a release", len(w.historySecrets()), 2)
	w.operate("delete", "--yes")
	equal(w, "the Secrets after delete", len(w.historySecrets()), 0)
}

func TestWhatAnotherInstallerLeftCanBeRestored(t *testing.T) {
	t.Parallel()
	old := deployment("app", recreating, container("image: app:1, args: [old], env: [{name: OLD, value: one}]"))
	for name, install := range map[string]func(*world){
		"kubectl apply": func(w *world) { w.kubectl("apply", "-f", w.onHost("app.yaml", old)) },
		"server-side":   func(w *world) { w.kubectl("apply", "--server-side", "-f", w.onHost("app.yaml", old)) },
		"a plain POST":  func(w *world) { w.create(old) },
		"Helm": func(w *world) {
			w.writeChart("app", old)
			w.helmInstallApp()
			w.remove(filepath.Join(".charts", "app"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			install(w)
			w.awaitField("Deployment/app", "/status/availableReplicas", "1")
			before := tree.Get(w.get("Deployment/app"), "spec")
			w.write("app.yaml", deployment("app", recreating, container("image: "+cluster.Crashing+", args: [new], workingDir: /new")))
			w.shows(w.syncFails(append(impatient, "--adopt")...), inState("app", report.RolledBack))
			w.awaitRunning("app", "app:1")
			equal(w, "the spec", tree.Get(w.get("Deployment/app"), "spec"), before)
		})
	}
}

func TestHistoryOfALargeAddon(t *testing.T) {
	w := newWorld(t)
	noise := func() string {
		data := make([]byte, 400<<10)
		_, _ = rand.Read(data)
		return base64.RawURLEncoding.EncodeToString(data)
	}
	version := func(extra string) (values []string) {
		var documents []string
		for i := range 3 {
			values = append(values, w.expand(noise()))
			documents = append(documents, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: large-%d}, data: {key: "%s"%s}}`, i, values[i], extra))
		}
		w.write("app.yaml", documents...)
		w.sync()
		return values
	}
	first := version(", dropped: one")
	version(", added: one")
	equal(w, "the Secrets", len(w.historySecrets()), 2)
	w.operate("rollback", "app")
	w.syncFails()
	for i, value := range first {
		equal(w, "whether the data is back", w.field(fmt.Sprint("ConfigMap/large-", i), "/data") == `{"dropped":"one","key":"`+value+`"}`, true)
	}
}

func TestAFailureToRecordBlocksNoChange(t *testing.T) {
	t.Parallel()
	t.Run("with no right to Secrets", func(t *testing.T) {
		w := newWorld(t)
		w.grant(`{apiGroups: ["", coordination.k8s.io], resources: [configmaps, events, leases], verbs: ["*"]}`)
		var outcome report.Report
		for _, value := range []string{"one", "two", "three"} {
			w.write("a.yaml", configMap("a", value))
			w.write("b.yaml", configMap("b", value))
			outcome = w.sync("--prune-whitelist=ConfigMap", "--rollback")
			w.has("ConfigMap/b", "/data/key", value)
		}
		equal(w, "the warnings about it", strings.Count(fmt.Sprint(outcome.Warnings), "history"), 1)
		w.mentions(w.exits(1, "rollback", "a"), "Forbidden")
		w.operate("release", "a")
		w.operate("delete", "--yes")
	})
	t.Run("while the server fails", func(t *testing.T) {
		w := newWorld(t)
		w.write("app.yaml", deployment("app", recreating, image("app:1")))
		w.sync()
		p := w.behindProxy()
		p.inject(always, requestTo(http.MethodPost, "/secrets"), refuse(500))
		w.write("app.yaml", deployment("app", recreating, image(cluster.Unpullable)))
		w.daemon("--rollback", "--health-timeout=1h")
		w.awaitStatus(inState("app", report.Unhealthy, "ImagePullBackOff"), warning(anywhere, "history"))
		p.heal()
		w.awaitStatus(onTrial("app"), not(warning(anywhere)))
		w.operate("rollback", "app")
		w.awaitRunning("app", "app:1")
	})
}

func TestAVersionThatCannotBeReadChangesNothing(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"one", "two"} {
		w.write("app.yaml", configMap("app", name), idle(name))
		w.sync()
	}
	w.operate("rollback", "app")
	w.syncFails()
	w.patch("Secret/kube-system/"+strings.TrimPrefix(w.historySecrets()[0], "secret/"), `data: {objects.json.gz.1: AAAA}`)
	w.shows(w.syncFails(), failure(anywhere, "version 1", "damaged"))
	w.has("ConfigMap/app", "/data/key", "one")
	w.present("Deployment/one")
	w.mentions(w.history().outcomes(), "1 unreadable")
	w.operate("approve", "app", "--hold=rollback")
	w.sync()
	w.has("ConfigMap/app", "/data/key", "two")
}

func TestHistoryAndRollbackShowNoSecret(t *testing.T) {
	w := newWorld(t)
	for _, number := range []string{"first", "second"} {
		vars := "--vars=" + w.onHost("vars.yaml", "{token: {file: "+w.onHost("token", number+"-Marker")+"}}")
		w.write("app.yaml", addonDocument(), configMap("app", number+",token=${vars.token}"), idle("app", image("'app:${vars.token}'")),
			manifest("v1", "Secret", "app", "stringData: {password: "+number+"-Password}"))
		w.sync(vars)
	}
	vars := "--vars=" + filepath.Join(w.dir, "..", "host", "vars.yaml")
	shown := w.exits(0, "history") + w.exits(0, "history", "-o", "json") + w.exits(0, "rollback", "app", "--dry-run") + w.exits(0, "rollback", "app") +
		w.exits(1, "plan", vars) + w.exits(1, "sync", vars, "--log-level=debug") + w.exits(0, "history") + w.field(w.ledgerRef(), "/data") + w.field(w.statusRef(), "/data")
	w.has("ConfigMap/app", "/data/key", "first,token=second-Marker")
	w.mentions(shown, "(hidden")
	for _, value := range []string{"first-Marker", "second-Marker", "first-Password", "second-Password"} {
		w.omits(shown, value, base64.StdEncoding.EncodeToString([]byte(value)))
	}
}
