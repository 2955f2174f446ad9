package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

func TestIllHealthComesWithItsCause(t *testing.T) {
	w := newWorld(t)
	w.create(daemonSet("squatter", withHostPort("app")))
	w.awaitReady("squatter", nodeCount)
	w.write("pull.yaml", deployment("pull", image(cluster.Unpullable)))
	w.write("crash.yaml", replicationController("crash", image(cluster.Crashing)))
	w.write("port.yaml", deployment("port", withHostPort("app")))
	w.write("mount.yaml", daemonSet("mount", podSpec("volumes: [{name: v, configMap: {name: missing}}]")))
	w.write("job.yaml", job("job", image(cluster.Endless)))
	causes := []string{"ImagePullBackOff", "CrashLoopBackOff", "a host port is in use", "FailedMount", "Job/NS/job: "}

	daemon := w.daemon()
	w.awaitStatus(causes...)
	daemon.stop()
	w.mentions(w.syncFails("--health-timeout=1s"), append(causes, "timed out after 1s", `configmaps "missing" not found`)...)
	before := len(w.requests())
	w.sync("--wait=false")
	w.sync("--wait=applied")
	for _, request := range w.requests()[before:] {
		w.omits(request.URI, "/pods", "/events")
	}
}

func TestOldOutlivesAFailingSuccessor(t *testing.T) {
	old := []string{
		deployment("old", labelled("app", "dns"), podSpec("serviceAccountName: old, volumes: [{name: v, configMap: {name: old}}]")),
		service("old"),
	}
	for name, c := range map[string]struct{ file, successor, reason string }{
		"an image that never pulls":  {"dns.yaml", deployment("new", image(cluster.Unpullable)), "ImagePullBackOff"},
		"rejected by the server":     {"dns.yaml", deployment("new", replicas(-1)), "must be greater than or equal to 0"},
		"skipped for its mode label": {"dns.yaml", deployment("new", labelled("addonmanager.kubernetes.io/mode", "Typo")), "is skipped"},
		"no replicas":                {"dns.yaml", idle("new"), "has no Ready pod"},
		"a DaemonSet for no node":    {"dns.yaml", daemonSet("new", podSpec("nodeSelector: {no: where}")), "it wants no pods"},
		"a misspelt kind":            {"next.yaml", deployment("new", labelled("app", "dns"), "kind: Deploymnet"), "does not serve"},
		"by label, elsewhere":        {"next.yaml", deployment("new", labelled("app", "dns"), inNamespace("NS-next"), image(cluster.Crashing)), "CrashLoopBackOff"},
		"by annotation, elsewhere": {
			"next.yaml", deployment("new", annotated("addon-manager/replaces", "Deployment/NS/old"), inNamespace("NS-next"), image(cluster.Crashing)), "CrashLoopBackOff",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.create(manifest("v1", "Namespace", "NS-next"))
			w.write("dns.yaml", old...)
			w.write("needs.yaml", configMap("old", "one"), manifest("v1", "ServiceAccount", "old"), roleBinding("old", "view", "old"))
			w.write("unrelated.yaml", idle("unrelated"))
			flags := []string{"--prune-whitelist=all", "--prune-grace=0", "--prune-limit=100%"}
			w.sync()
			pods := w.readyPods("old")

			w.remove("dns.yaml", "needs.yaml", "unrelated.yaml")
			w.write(c.file, c.successor)
			daemon := w.daemon(flags...)
			w.awaitAbsent("Deployment/unrelated")
			w.eventually("the hold names its cause", func() bool {
				status := w.status()
				return ruleOf(status, "Deployment", "old") == 7 && strings.Contains(status.Stale[1].Reason, c.reason)
			})
			daemon.stop()
			w.syncFails(append(flags, "--health-timeout=1s")...)
			w.present("Deployment/old", "Service/old", "ConfigMap/old", "ServiceAccount/old", "RoleBinding/old")
			equal(w, "the old pods", w.readyPods("old"), pods)

			w.write(c.file, deployment("mended", labelled("app", "dns")))
			w.sync(flags...)
			w.absent("Deployment/old", "Service/old", "ConfigMap/old", "ServiceAccount/old", "RoleBinding/old")
		})
	}
}

func TestOldThatBlocksTheNewIsKept(t *testing.T) {
	w := newWorld(t)
	pinned := podSpec("nodeSelector: {kubernetes.io/hostname: node-1}")
	w.write("proxy.yaml", deployment("old", withHostPort("app"), pinned))
	w.daemon("--prune-grace=0")
	w.awaitSettled(1)
	w.write("proxy.yaml", deployment("new", withHostPort("app"), pinned))
	w.awaitStatus("a host port is in use", "the old version may be what blocks it (host port PORT/TCP)")
	w.mentions(w.exits(0, "status"), "to prune now: addon-manager approve proxy --set NS")
	w.awaitReady("old", 1)
	w.exits(0, "approve", "proxy")
	w.awaitReady("new", 1)
	w.absent("Deployment/old")
}

// It runs alone, since a DaemonSet that tolerates every taint would see its node come and go.
func TestDeadNodeHoldsNothing(t *testing.T) {
	w := worldOn(t, shared(t))
	dead := w.name + "-dead"
	check(t, w.cluster.AddNode(t.Context(), dead, corev1.Taint{Key: w.name, Effect: corev1.TaintEffectNoSchedule}))
	t.Cleanup(func() { w.delete("Node/" + dead) })
	tolerant := podSpec("tolerations: [{key: NS, operator: Exists}]")
	w.write("agent.yaml", daemonSet("old", tolerant, withHostPort("app")))
	w.sync()
	w.patch("Node/"+dead, `status: {conditions: [{type: Ready, status: Unknown}]}`, "status")
	w.write("agent.yaml", daemonSet("new", tolerant, withHostPort("app")))
	w.sync()
	w.absent("DaemonSet/old")
	w.has("DaemonSet/new", "/status/desiredNumberScheduled", "6")
	w.awaitReady("new", nodeCount)
}

func TestAfter(t *testing.T) {
	w := newWorld(t)
	after := annotated("addon-manager/after", "z-network")
	w.write("dns.yaml", configMap("dns", "one", after))
	w.mentions(w.exits(1, "validate")+w.syncFails(), `names "z-network", which is no addon`)
	w.write("z-network.yaml", deployment("network", annotated("addon-manager/after", "dns")))
	w.mentions(w.exits(1, "validate")+w.syncFails(), "makes a cycle: dns → z-network → dns")
	w.absent("ConfigMap/dns", "Deployment/network")

	w.write("z-network.yaml", deployment("network", image(cluster.Unpullable)))
	w.daemon()
	w.awaitStatus("it comes after z-network, which is not healthy")
	w.absent("ConfigMap/dns")
	w.write("z-network.yaml", deployment("network"))
	w.awaitSettled(2)

	w.write("z-network.yaml", deployment("network", image(cluster.Crashing)))
	w.awaitStatus("CrashLoopBackOff")
	w.patch("ConfigMap/dns", `data: {key: tampered}`)
	w.awaitField("ConfigMap/dns", "/data/key", "one")
	w.write("dns.yaml", configMap("dns", "two", after))
	w.awaitStatus("addon-manager approve dns --set NS")
	w.has("ConfigMap/dns", "/data/key", "one")
	w.exits(0, "approve", "dns")
	w.awaitField("ConfigMap/dns", "/data/key", "two")
	w.awaitStatus(`{"name":"dns","state":"Healthy"`)
	w.write("dns.yaml", configMap("dns", "three", after))
	w.awaitStatus(`"state":"Waiting"`)
	w.has("ConfigMap/dns", "/data/key", "two")
}

func TestSerialRolloutStopsAtTheFirstFailure(t *testing.T) {
	w := newWorld(t)
	const imagePath = "/spec/template/spec/containers/0/image"
	versions := func(sick, b, c string) {
		w.write("a-sick.yaml", deployment("a", image(cluster.Crashing+sick)))
		w.write("b.yaml", deployment("b", image(b)))
		w.write("c.yaml", deployment("c", image(c)), configMap("c", "one"))
	}
	versions("1", "one", "one")
	daemon := w.daemon("--rollout=serial")
	w.awaitStatus(`{"name":"b","state":"Healthy"`, `{"name":"c","state":"Healthy"`, "CrashLoopBackOff")
	daemon.stop()

	versions("2", cluster.Unpullable, "two")
	for range 2 {
		w.mentions(w.syncFails("--rollout=serial", "--health-timeout=2s"), "c: the rollout is stopped at b")
		w.has("Deployment/a", imagePath, cluster.Crashing+"2")
		w.has("Deployment/c", imagePath, "one")
	}
	w.syncFails("--rollout=serial", "--wait=false")
	w.exits(1, "plan", "--rollout=serial")
	w.daemon("--rollout=serial")
	w.patch("ConfigMap/c", `data: {key: tampered}`)
	w.awaitField("ConfigMap/c", "/data/key", "one")
	w.has("Deployment/c", imagePath, "one")

	w.write("b.yaml", deployment("b", image("mended")))
	w.awaitField("Deployment/c", imagePath, "two")
	w.has("Deployment/b", "/status/unavailableReplicas", "")
}

func TestOnDeleteDaemonSet(t *testing.T) {
	w := newWorld(t)
	roll := annotated("addon-manager/roll", "true")
	w.write("net.yaml", daemonSet("net", onDelete))
	w.sync()
	w.create(manifest("v1", "Pod", "orphan", labelled("of", "net"), `spec: {containers: [{name: a, image: a}]}`,
		`metadata: {ownerReferences: [{apiVersion: v1, kind: Namespace, name: NS, controller: true, uid: `+w.uid("Namespace/NS")+`}]}`))
	before := w.awaitReady("net", nodeCount+1)
	w.write("net.yaml", daemonSet("net", onDelete, image("two")))
	w.sync()
	w.mentions(w.exits(0, "status"), "Healthy", "0/5 updated (OnDelete)")
	equal(w, "the pods", w.readyPods("net"), before)

	w.write("net.yaml", daemonSet("net", onDelete, roll, image(cluster.Unpullable)))
	daemon := w.daemon()
	w.awaitStatus("rolling, 1/5 updated", "ImagePullBackOff")
	daemon.stop()
	w.syncFails("--health-timeout=1s")
	equal(w, "the Ready pods, the orphan among them", len(w.readyPods("net")), nodeCount)

	w.write("net.yaml", daemonSet("net", onDelete, roll, image("three")))
	w.sync()
	w.has("DaemonSet/net", "/status/updatedNumberScheduled", "5")
	w.present("Pod/orphan")
}

func TestFieldThatTheServerDrops(t *testing.T) {
	t.Parallel()
	// Each of these versions has a pod field behind a gate that can still be turned off.
	gate, field := "UserNamespacesSupport", "hostUsers: false"
	if bin, _ := cluster.Binaries(); serverMinor(t, bin) >= 36 {
		gate, field = "InPlacePodLevelResourcesVerticalScaling=false,PodLevelResourcesFixKubeletQOSClass=false,PodLevelResourcesFixDefaulting=false,PodLevelResources", `resources: {limits: {cpu: "1"}}`
	}
	name, _, _ := strings.Cut(field, ":")
	c := private(t, cluster.Options{APIServerFlags: []string{"--feature-gates=" + gate + "=false"}})
	w := worldOn(t, c)
	w.write("net.yaml", daemonSet("net", podSpec(field)))
	w.mentions(w.sync("--wait=false"), "the server dropped spec.template.spec."+name)
	w.quiet("--wait=false")

	w.daemon()
	w.awaitStatus("run on", "the server dropped")
	c.APIServerFlags = []string{"--feature-gates=" + strings.ReplaceAll(gate, "false", "true") + "=true"}
	check(t, c.Restart(t.Context(), cluster.APIServer))
	w.eventually("the field is applied", func() bool { return w.field("DaemonSet/net", "/spec/template/spec/"+name) != "" })
	w.eventually("the warning ends", func() bool { return len(w.status().Warnings) == 0 })
	w.has("DaemonSet/net", "/metadata/generation", "2")
}

func TestStatusWatch(t *testing.T) {
	w := newWorld(t)
	w.mentions(w.exits(1, "status"), "no status has been published")
	w.write("first.yaml", configMap("first", "one"))
	w.sync()
	watcher := w.start("status", "--watch", "-o", "json")
	watcher.awaitLog(`"name":"first"`)
	w.write("second.yaml", configMap("second", "one"))
	w.sync()
	watcher.awaitLog(`"name":"second"`)
	watcher.stop()

	w.patch(w.statusRef(), `data: {status.json: nonsense}`)
	w.sync()
	equal(w, "the addons", len(w.report(0, "status").Addons), 2)
}
