package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

// master is another machine with a directory and a user of its own.
func (w *world) master(host string) *world {
	m := w.sibling()
	m.env, m.kubeconfig = []string{"HOSTNAME=" + host}, filepath.Join(filepath.Dir(m.dir), "kubeconfig")
	check(w.t, cluster.WriteKubeconfig(m.kubeconfig, w.cluster.ConfigFor(w.name+host, cluster.Masters, cluster.Audited), w.name))
	m.write("app.yaml", configMap("app", host))
	return m
}

func (w *world) awaitLeader(host string) {
	w.t.Helper()
	w.awaitField("ConfigMap/app", "/data/key", host)
	w.awaitStatus("run on " + host)
}

func TestFailover(t *testing.T) {
	w := newWorld(t)
	a, b := w.master("a"), w.master("b")
	a.write("old.yaml", idle("old"))
	first := a.start("run", "--prune-grace=1h", "--listen=127.0.0.1:0")
	w.awaitSettled(2)
	a.remove("old.yaml")
	w.awaitStatus(`"rule":6`)
	due := w.status().Stale[0].PruneAt
	second := b.start("run", "--prune-grace=1h", "--listen=127.0.0.1:0")
	second.awaitLog("standing by [leader a_")
	first.awaitMetric(`addon_manager_leader{set="NS"} 1`)
	first.awaitMetric(`addon_manager_stale_objects{rule="6",set="NS"} 1`)
	first.awaitMetric(`addon_manager_actions_total{result="success",set="NS",verb="create"} 2`)
	first.awaitMetric(`addon_manager_addon_healthy{addon="app",set="NS"} 1`)
	second.awaitMetric(`addon_manager_leader{set="NS"} 0`)
	w.mentions(b.syncFails(), "a daemon is running: a_")
	w.has("ConfigMap/app", "/data/key", "a")

	first.stop()
	w.awaitLeader("b")
	first = a.start("run", "--prune-grace=1h")
	first.awaitLog("standing by")
	second.kill()
	w.awaitLeader("a")
	equal(w, "the end of the grace", w.status().Stale[0].PruneAt, due)
}

func TestLeaderThatLosesItsLeaseStopsWriting(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("app", "one"))
	daemon := w.start("run")
	w.awaitSettled(1)
	w.patch(w.leaseRef(), `spec: {holderIdentity: usurper, leaseDurationSeconds: 3600}`)
	writes := w.writesDuring(func() {
		w.write("app.yaml", configMap("app", "two"))
		daemon.awaitLog("standing by [leader usurper]")
	})
	equal(w, "writes", len(writes), 0)
	w.delete(w.leaseRef())
	w.awaitField("ConfigMap/app", "/data/key", "two")
}

func TestHandoverGoesOnUnderANewLeader(t *testing.T) {
	w := newWorld(t)
	least := w.startHandover()
	w.write("proxy.yaml", daemonSet("new", withHostPort("app"), podSpec("volumes: [{name: v, configMap: {name: late}}]")))
	first := w.start("run", "--prune-grace=0")
	w.awaitStatus("still holds 4 of its nodes")
	w.start("run", "--prune-grace=0").awaitLog("standing by")
	first.stop()
	w.create(configMap("late", "one"))
	w.awaitAbsent("DaemonSet/old")
	equal(w, "the fewest nodes served", least(), nodeCount-1)
}

func TestRevisions(t *testing.T) {
	w := newWorld(t)
	a, b := w.master("a"), w.master("b")
	a.write(".revision", "1.9.0\n")
	b.write(".revision", "v1.10.0")
	older := a.start("run")
	w.awaitLeader("a")
	newer := b.start("run")
	w.awaitLeader("b")
	older.awaitLog("a standby has a newer directory")
	w.mentions(w.exits(0, "status"), "at revision v1.10.0")

	newer.stop()
	older.awaitLog("it has revision 1.9.0, and revision v1.10.0 was applied")
	w.has(w.leaseRef(), "/spec/holderIdentity", "")
	older.stop()
	a.remove(".revision")
	w.mentions(a.syncFails(), "it has no .revision", "--allow-older")
	w.has("ConfigMap/app", "/data/key", "b")
	a.sync("--allow-older")
	w.has("ConfigMap/app", "/data/key", "a")
}

func TestFollowsTheControllerManager(t *testing.T) {
	w := newWorld(t)
	const lease = "Lease/kube-system/kube-controller-manager"
	w.create(manifest("coordination.k8s.io/v1", "Lease", "kube-controller-manager", inNamespace("kube-system"), `spec: {holderIdentity: a2_uid}`))
	for _, host := range []string{"a", "b"} {
		w.master(host).start("run", "--leader-elect=controller-manager").awaitLog("does not lead on this host")
	}
	w.absent("ConfigMap/app")
	for _, host := range []string{"a", "b"} {
		w.patch(lease, `spec: {holderIdentity: `+host+`_uid}`)
		w.awaitLeader(host)
	}
}

func TestOldManagersVariables(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("app", "one"))
	for _, options := range []string{"--kubeconfig=" + w.kubeconfig, " -v 2  --kubeconfig " + w.kubeconfig + " --request-timeout=5s"} {
		w.env = []string{"KUBECONFIG=/no/such/file", "KUBECTL_OPTS=" + options}
		w.sync()
	}
	w.env = []string{"KUBECTL_OPTS=--kubeconfig=/no/such/file"}
	w.mentions(w.syncFails(), "/no/such/file")
	w.sync("--kubeconfig", w.kubeconfig)
	w.env = []string{"TEST_ADDON_CHECK_INTERVAL_SEC=soon"}
	w.mentions(w.exits(2, "run"), "TEST_ADDON_CHECK_INTERVAL_SEC")

	logFile := filepath.Join(t.TempDir(), "log")
	check(t, os.WriteFile(logFile, []byte("{\"msg\":\"earlier\"}\n"), 0o600))
	w.env = []string{"TEST_ADDON_CHECK_INTERVAL_SEC=1", "ADDON_MANAGER_LEADER_ELECTION=false"}
	asked := len(w.requests())
	daemon := w.start("run", "--log-file", logFile, "--log-format=json")
	w.eventually("two resyncs", func() bool {
		discoveries := 0
		for _, request := range w.requests()[asked:] {
			if request.URI == "/apis" {
				discoveries++
			}
		}
		return discoveries > 2
	})
	w.absent(w.leaseRef())
	daemon.stop()
	log, err := os.ReadFile(logFile)
	check(t, err)
	var messages []string
	for line := range strings.Lines(string(log)) {
		var record struct{ Msg string }
		check(t, json.Unmarshal([]byte(line), &record))
		messages = append(messages, record.Msg)
	}
	equal(w, "the log", messages, []string{"earlier", "managing the cluster", "leading"})
	w.mentions(string(log), w.cluster.Config.Host)
}

func TestRightsInOneNamespace(t *testing.T) {
	w := newWorld(t)
	check(t, cluster.WriteKubeconfig(w.kubeconfig, w.cluster.ConfigFor(w.name, cluster.Audited), w.name))
	grant := func(deploymentVerbs string) string {
		return `rules: [{apiGroups: ["", coordination.k8s.io], resources: ["*"], verbs: ["*"]}, {apiGroups: [apps], resources: [deployments], verbs: [` + deploymentVerbs + `]}]`
	}
	w.create(manifest("rbac.authorization.k8s.io/v1", "Role", "all", grant(`"*"`)), manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "all",
		`{roleRef: {kind: Role, name: all}, subjects: [{kind: User, name: NS}]}`))
	w.write("app.yaml", configMap("app", "one"), idle("old"))
	daemon := w.start("run", "--prune-grace=0")
	w.awaitPresent("Deployment/old")
	w.patch("ConfigMap/app", `data: {key: tampered}`)
	w.awaitField("ConfigMap/app", "/data/key", "one")
	w.write("app.yaml", configMap("app", "one"), idle("new"))
	w.awaitAbsent("Deployment/old")
	w.mentions(w.exits(0, "status"), "may not list")
	daemon.stop()
	equal(w, "how often it says what it may not list", strings.Count(daemon.output(), "may not list"), 1)

	w.patch("Role/all", grant("get, create, patch, delete"))
	w.write("app.yaml", configMap("app", "one"), idle("new", image("two")))
	w.eventually("the narrower role is in force", func() bool {
		return strings.Contains(w.sync("--wait=false"), "deployments, horizontalpodautoscalers in "+w.name)
	})
	w.has("Deployment/new", "/spec/template/spec/containers/0/image", "two")
	for _, write := range w.writesDuring(func() { w.sync("--wait=false") }) {
		w.omits(write.URI, "deployments")
	}
}

func TestRotatedCredentials(t *testing.T) {
	for name, credentials := range map[string]func(w *world, account string) *rest.Config{
		"a token file": func(w *world, account string) *rest.Config {
			token, err := w.cluster.Client.CoreV1().ServiceAccounts(w.name).CreateToken(w.t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
			check(w.t, err)
			config := rest.AnonymousClientConfig(w.cluster.Config)
			config.BearerTokenFile = w.kubeconfig + ".token"
			check(w.t, os.WriteFile(config.BearerTokenFile, []byte(token.Status.Token), 0o600))
			return config
		},
		"a certificate in the kubeconfig": func(w *world, account string) *rest.Config {
			return w.cluster.ConfigFor("system:serviceaccount:" + w.name + ":" + account)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			use := func(account string) {
				w.create(manifest("v1", "ServiceAccount", account), roleBinding(account, "cluster-admin", account))
				check(t, cluster.WriteKubeconfig(w.kubeconfig, credentials(w, account), w.name))
			}
			use("first")
			w.write("app.yaml", configMap("app", "one"))
			w.daemon()
			w.awaitPresent("ConfigMap/app")
			use("second")
			w.delete("RoleBinding/first")
			w.write("app.yaml", configMap("app", "two"))
			w.awaitField("ConfigMap/app", "/data/key", "two")
		})
	}
}

// The manifest's own ServiceAccount and binding must be enough for the daemon that it describes.
func TestInClusterManifest(t *testing.T) {
	w := newWorld(t)
	w.kubectl("apply", "-n", "kube-system", "-f", filepath.Join("..", "..", "images", "in-cluster.yaml"))
	w.awaitField("Deployment/kube-system/addon-manager", "/status/readyReplicas", "2")
	check(t, cluster.WriteKubeconfig(w.kubeconfig, w.cluster.ConfigFor("system:serviceaccount:kube-system:addon-manager"), w.name))
	var args []string
	check(t, json.Unmarshal([]byte(w.field("Deployment/kube-system/addon-manager", "/spec/template/spec/containers/0/args")), &args))
	w.write("app.yaml", configMap("app", "one"))
	w.start(append(args, "--set="+w.set, "--listen=127.0.0.1:0")...)
	w.awaitSettled(1)
}
