package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

func TestPauseAndResume(t *testing.T) {
	w := newWorld(t)
	const imagePath = "/spec/template/spec/containers/0/image"
	w.write("dns.yaml", idle("dns"), configMap("dns", "one"), idle("extra"))
	w.write("other.yaml", configMap("other", "one"))
	daemon := w.daemon("--prune-grace=0")
	w.awaitSettled(2)
	w.mentions(w.exits(1, "pause", "dsn"), "known addons: dns, other")
	w.mentions(w.exits(1, "pause", "--set=no-such"), "known sets:", "NS")
	w.mentions(w.exits(0, "__complete", "pause", ""), "dns\nother\n")
	w.mentions(w.exits(0, "__complete", "status", "--set", ""), "NS\n")
	for _, command := range [][]string{{"pause"}, {"approve"}, {"release", "dns"}, {"release", "--all"}} {
		for _, write := range w.writesDuring(func() { w.exits(0, append(command, "--dry-run")...) }) {
			w.mentions(write.URI, "selfsubjectreviews")
		}
	}

	w.exits(0, "pause", "dns", "--reason", "a hotfix")
	w.patch("Deployment/dns", container("image: hotfix, env: [{name: DEBUG, value: '1'}]"))
	w.delete("ConfigMap/dns")
	w.write("dns.yaml", idle("dns"), configMap("dns", "one"))
	daemon.kill()
	daemon = w.daemon("--prune-grace=0", "--listen=127.0.0.1:0")
	w.write("other.yaml", configMap("other", "two"))
	w.awaitField("ConfigMap/other", "/data/key", "two")
	w.awaitStatus("kept: it is paused")
	w.has("Deployment/dns", imagePath, "hotfix")
	w.absent("ConfigMap/dns")
	w.mentions(w.exits(0, "status"), "Paused", "paused   dns: by NS since", "a hotfix")
	daemon.awaitMetric(`addon_manager_paused_since_timestamp_seconds{addon="dns",by="NS",reason="a hotfix"`)

	resumed := w.exits(0, "resume", "dns")
	w.mentions(resumed, "left in place: spec.template.spec.containers[name=main].env[name=DEBUG]")
	w.omits(resumed, ".image")
	w.awaitField("Deployment/dns", imagePath, "app")
	w.awaitPresent("ConfigMap/dns")
	w.awaitAbsent("Deployment/extra")
	equal(w, "events", len(w.events("Paused", "NS"))+len(w.events("Resumed", "NS")), 2)

	w.exits(0, "pause")
	w.write("new.yaml", configMap("new", "one"))
	w.awaitStatus(`{"name":"new","state":"Paused"`)
	w.absent("ConfigMap/new")
	w.exits(0, "resume")
	w.awaitPresent("ConfigMap/new")
}

func TestApproveIsGoodOnce(t *testing.T) {
	w := newWorld(t)
	w.write("stays.yaml", configMap("stays", "one"))
	w.write("kept.yaml", idle("kept", annotated("addon-manager/prune", "false")))
	w.daemon("--prune-grace=0")
	w.awaitSettled(2)
	w.remove("kept.yaml")
	for range 2 {
		w.write("many.yaml", idle("a"), idle("b"), idle("c"), idle("d"))
		w.awaitStatus(`{"name":"many","state":"Healthy"`)
		w.mentions(w.exits(0, "approve"), "nothing that approve can lift")
		w.remove("many.yaml")
		w.awaitStatus(`"rule":8`, "addon-manager approve many --set NS")
		w.present("Deployment/a", "Deployment/d")
		w.mentions(w.exits(0, "approve"), "approved 4 holds")
		w.eventually("only the kept one is left", func() bool { return w.field("Deployment/", "/items/1") == "" })
		w.eventually("the status shows it", func() bool { return len(w.status().Stale) == 1 && len(w.status().Addons) == 1 })
	}
	w.present("Deployment/kept")
	w.mentions(w.exits(0, "plan", "--prune-grace=5m"), "the prune settings differ", "--prune-grace=0s", "--prune-grace=5m0s")
	w.omits(w.exits(0, "plan", "--prune-grace=0"), "differ")
}

func TestAddonMovesBetweenSets(t *testing.T) {
	w := newWorld(t)
	to := w.sibling()
	to.set = w.name + "-to"
	addon := []string{deployment("app", replicas(2)), configMap("app", "one")}
	w.write("app.yaml", addon...)
	for _, side := range []*world{w, to} {
		side.write("stays.yaml", configMap(side.set, "one"))
		side.daemon("--prune-grace=0", "--prune-whitelist=all")
	}
	w.awaitSettled(2)
	to.awaitSettled(1)
	pods := w.readyPods("app")

	w.mentions(w.exits(1, "release", "app", "--to-set=no-such"), "known sets")
	w.exits(0, "release", "app", "--to-set", to.set)
	w.awaitStatus("Released")
	to.awaitStatus("another set handed it in")
	to.write("app.yaml", addon...)
	to.awaitSettled(2)
	w.remove("app.yaml")
	w.awaitSettled(1)
	w.has("Deployment/app", "/metadata/labels/addon-manager~1set", to.set)

	to.exits(0, "release", "app")
	to.awaitStatus("Released")
	w.patch("ConfigMap/app", `data: {key: mine}`)
	to.remove("app.yaml")
	to.awaitSettled(1)
	w.omits(w.field("Deployment/app", "/metadata/labels")+w.field("Deployment/app", "/metadata/annotations"), "addon-manager/")
	w.has("ConfigMap/app", "/data/key", "mine")
	equal(w, "the pods", w.readyPods("app"), pods)
}

func TestReleaseAllInMidHandover(t *testing.T) {
	w := newWorld(t)
	w.write("proxy.yaml", daemonSet("old", withHostPort("app")))
	w.daemon()
	w.awaitSettled(1)
	w.write("proxy.yaml", daemonSet("new", withHostPort(cluster.Unpullable)))
	w.awaitStatus("still holds 4 of its nodes", "ImagePullBackOff")
	pods := w.readyPods("old")

	w.mentions(w.exits(0, "release", "--all"), "restore  DaemonSet/NS/new", "restore  DaemonSet/NS/old")
	w.awaitStatus("Released")
	w.asWritten("DaemonSet/old")
	w.asWritten("DaemonSet/new")
	for _, pod := range append(w.pods("old"), w.pods("new")...) {
		equal(w, "the scheduler of "+pod.Name, pod.Spec.SchedulerName, "default-scheduler")
	}
	w.mentions(strings.Join(w.readyPods("old"), " "), pods...)
}

func TestDeleteSet(t *testing.T) {
	w := newWorld(t)
	w.create(configMap("adopted", "theirs"))
	w.write("app.yaml", manifest("v1", "Namespace", "NS-shared"), configMap("inside", "one", inNamespace("NS-shared")), deployment("app"),
		configMap("once", "one", ensureExists), configMap("adopted", "ours"), configMap("kept", "one", annotated("addon-manager/prune", "false")))
	daemon := w.start("run", "--adopt")
	w.awaitSettled(1)
	w.create(dataClaim(inNamespace("NS-shared")))
	w.mentions(w.exits(1, "delete", "--yes"), "a daemon is running")
	daemon.stop()
	w.mentions(w.exits(1, "delete", "--set=default", "--yes"), "never deleted")
	w.mentions(w.exits(0, "delete", "--dry-run")+w.exits(1, "delete"), "delete   Deployment/NS/app", "nothing was deleted")
	w.present("Deployment/app")

	asked := w.command("delete")
	asked.cmd.Stdin = strings.NewReader("y\n")
	w.mentions(asked.start().expect(0).output(), "ConfigMap/NS/adopted: it was adopted", "Namespace/NS-shared: it holds PersistentVolumeClaim/NS-shared/data")
	w.absent("Deployment/app", "ConfigMap/once", "ConfigMap/NS-shared/inside", w.ledgerRef(), w.statusRef(), w.leaseRef())
	w.present("ConfigMap/adopted", "ConfigMap/kept", "Namespace/NS-shared")
	w.has("ConfigMap/kept", "/metadata/labels", "")
}

func TestValidatePrevious(t *testing.T) {
	w := newWorld(t)
	old := w.sibling()
	old.write("proxy.yaml", daemonSet("old", withHostPort("app")), service("old"))
	old.write("lonely.yaml", idle("lonely"))
	old.write("rbac.yaml", roleBinding("app", "view", "app"))
	w.write("proxy.yaml", daemonSet("new", withHostPort("app")))
	w.write("rbac.yaml", roleBinding("app", "edit", "app"))
	w.mentions(w.exits(0, "validate", "--previous", old.dir),
		"add      DaemonSet/NS/new", "change   RoleBinding/NS/app: roleRef is immutable", "handover DaemonSet/NS/old to DaemonSet/NS/new: host port PORT/TCP",
		"prune    DaemonSet/NS/old: successor: DaemonSet/NS/new", "prune    Deployment/NS/lonely: successor: none", "keep     Service/NS/old")
	w.mentions(w.exits(0, "validate", "--previous", old.dir, "-o", "json"), fmt.Sprintf(`"port": "%d/TCP"`, w.port))
	equal(w, "requests", len(w.requests()), 0)
}
