package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/addonmanager/addon-manager/pkg/reconcile"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

// master is another machine with a directory and a user of its own.
func (w *world) master(host string) *world {
	m := w.sibling().as(host)
	m.env = []string{"HOSTNAME=" + host}
	m.write("app.yaml", configMap("app", host))
	return m
}

func (w *world) awaitLeader(host string) {
	w.t.Helper()
	w.awaitField("ConfigMap/app", "/data/key", host)
	w.awaitStatus(publishedBy("run", host))
}

func (w *world) leaseHolder() string {
	w.t.Helper()
	return w.field(w.leaseRef(), "/spec/holderIdentity")
}

func TestFailover(t *testing.T) {
	w := newWorld(t)
	a, b := w.master("a"), w.master("b")
	a.write("old.yaml", idle("old"))
	first := a.candidate("--prune-grace=1h", "--listen=127.0.0.1:0")
	w.awaitSettled(2)
	a.remove("old.yaml")
	due := w.awaitGrace("Deployment/old")
	second := b.candidate("--prune-grace=1h", "--listen=127.0.0.1:0")
	w.mentions(w.leaseHolder(), "a_")
	second.awaitStandby(w.leaseHolder())
	first.awaitMetric(`addon_manager_leader{set="NS"} 1`)
	first.awaitMetric(`addon_manager_stale_objects{rule="6",set="NS"} 1`)
	first.awaitMetric(`addon_manager_actions_total{result="success",set="NS",verb="create"} 2`)
	first.awaitMetric(`addon_manager_addon_healthy{addon="app",set="NS"} 1`)
	second.awaitMetric(`addon_manager_leader{set="NS"} 0`)
	w.shows(b.syncFails(), failure(anywhere, reconcile.ErrDaemonRunning.Error(), w.leaseHolder()))
	w.has("ConfigMap/app", "/data/key", "a")

	first.stop()
	w.awaitLeader("b")
	a.write("app.yaml", configMap("app", "a"), "# Edited, or the set would have moved on from this file.")
	first = a.candidate("--prune-grace=1h")
	first.awaitStandby(w.leaseHolder())
	second.kill()
	w.awaitLeader("a")
	equal(w, "the end of the grace", w.status().Stale[0].PruneAt, due)
}

func TestLeaderThatLosesItsLeaseStopsWriting(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("app", "one"))
	daemon := w.candidate()
	w.awaitSettled(1)
	w.patch(w.leaseRef(), `spec: {holderIdentity: usurper, leaseDurationSeconds: 3600}`)
	before := w.ledger()
	writes := w.writesDuring(func() {
		w.write("app.yaml", configMap("app", "two"))
		daemon.awaitStandby("usurper")
	})
	// As a standby, it records its own files in the ledger.
	after := w.ledger()
	after["masters"] = before["masters"]
	equal(w, "the rest of the ledger", after, before)
	equal(w, "other writes", slices.DeleteFunc(writes, func(r cluster.Request) bool { return strings.Contains(r.URI, w.set+"-state") }), []cluster.Request{})
	w.delete(w.leaseRef())
	w.awaitField("ConfigMap/app", "/data/key", "two")
}

func TestHandoverGoesOnUnderANewLeader(t *testing.T) {
	w := newWorld(t)
	least := w.startHandover()
	w.write("proxy.yaml", daemonSet("new", withHostPort("app"), podSpec("volumes: [{name: v, configMap: {name: late}}]")))
	first := w.candidate("--prune-grace=0")
	w.awaitStalledHandover("FailedMount")
	w.candidate("--prune-grace=0").awaitStandby(w.leaseHolder())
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
	older := a.candidate()
	w.awaitLeader("a")
	newer := b.candidate()
	w.awaitLeader("b")
	older.awaitLog("why it gave way", func(r record) bool {
		return r.Level == "WARN" && r.Reason != "" && !strings.Contains(r.Reason, reconcile.ErrOlderRevision.Error())
	})
	equal(w, "the revision", w.report(0, "status").Revision, "v1.10.0")

	newer.stop()
	older.awaitReason(reconcile.ErrOlderRevision.Error(), "1.9.0", "v1.10.0")
	w.has(w.leaseRef(), "/spec/holderIdentity", "")
	older.stop()
	a.remove(".revision")
	w.shows(a.syncFails(), failure(anywhere, ".revision", "--allow-older"))
	w.has("ConfigMap/app", "/data/key", "b")
	a.sync("--allow-older")
	w.has("ConfigMap/app", "/data/key", "a")
}

func TestFollowsTheControllerManager(t *testing.T) {
	w := newWorld(t)
	const lease = "Lease/kube-system/kube-controller-manager"
	w.create(manifest("coordination.k8s.io/v1", "Lease", "kube-controller-manager", inNamespace("kube-system"), `spec: {holderIdentity: a2_uid}`))
	for _, host := range []string{"a", "b"} {
		w.master(host).candidate("--leader-elect=controller-manager").awaitStandby("a2_uid")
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
	w.mentions(w.exits(1, "sync"), "/no/such/file")
	w.sync("--kubeconfig", w.kubeconfig)
	w.env = []string{"TEST_ADDON_CHECK_INTERVAL_SEC=soon"}
	w.mentions(w.exits(2, "run"), "TEST_ADDON_CHECK_INTERVAL_SEC")

	logFile := filepath.Join(t.TempDir(), "log")
	const earlier = "an earlier line\n"
	check(t, os.WriteFile(logFile, []byte(earlier), 0o600))
	w.env = []string{"TEST_ADDON_CHECK_INTERVAL_SEC=1", "ADDON_MANAGER_LEADER_ELECTION=false"}
	asked := len(w.requests())
	daemon := w.candidate("--log-file", logFile)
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
	equal(w, "the log file", string(log), earlier+daemon.stderr.String())
	equal(w, "the records: the cluster, and that it leads", len(daemon.log()), 2)
	equal(w, "the server in the first", daemon.log()[0].Server, w.cluster.Config.Host)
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
	daemon := w.candidate("--prune-grace=0")
	w.awaitPresent("Deployment/old")
	w.patch("ConfigMap/app", `data: {key: tampered}`)
	w.awaitField("ConfigMap/app", "/data/key", "one")
	w.write("app.yaml", configMap("app", "one"), idle("new"))
	w.awaitAbsent("Deployment/old")
	warnings := w.report(0, "status").Warnings
	equal(w, "the warnings", len(warnings), 1)
	w.mentions(warnings[0].Message, "daemonsets")
	daemon.stop()
	logged := slices.DeleteFunc(daemon.log(), func(r record) bool { return r.Level != "WARN" || !strings.Contains(r.Reason, "daemonsets") })
	equal(w, "how often it says what it may not list", len(logged), 1)

	w.patch("Role/all", grant("get, create, patch, delete"))
	w.write("app.yaml", configMap("app", "one"), idle("new", image("two")))
	client, err := kubernetes.NewForConfig(w.cluster.ConfigFor(w.name))
	check(t, err)
	w.eventually("the narrower role is in force", func() bool {
		_, err := client.AppsV1().Deployments(w.name).List(t.Context(), metav1.ListOptions{})
		return apierrors.IsForbidden(err)
	})
	narrower := w.sync("--wait=false")
	w.shows(narrower, warning(anywhere, "deployments", "horizontalpodautoscalers", "NS"))
	equal(w, "whether the warning is the same as before", slices.Equal(narrower.Warnings, warnings), false)
	w.has("Deployment/new", "/spec/template/spec/containers/0/image", "two")
	for _, write := range w.writesDuring(func() { w.sync("--wait=false") }) {
		w.omits(write.URI, "deployments")
	}
}

func TestRotatedCredentials(t *testing.T) {
	t.Parallel()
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
