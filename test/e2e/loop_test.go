package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/addonmanager/addon-manager/pkg/report"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

func TestDaemonPutsFilesAndObjectsRight(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("app", "one"), deployment("app"))
	daemon := w.daemon("--resync=24h")
	w.awaitSettled(1)

	w.write("app.yaml", configMap("app", "two"), deployment("app"))
	w.awaitField("ConfigMap/app", "/data/key", "two")

	w.patch("Deployment/app", image("tampered"))
	w.awaitField("Deployment/app", "/spec/template/spec/containers/0/image", "app")
	repair := daemon.awaitReason("spec.template.spec.containers[0].image")
	equal(w, "the log's record", [2]string{repair.Msg, repair.Object}, [2]string{string(report.Repair), w.expand("Deployment/NS/app")})

	w.patch("ConfigMap/app", `data: {key: tampered, theirs: stays}`)
	w.awaitField("ConfigMap/app", "/data", `{"key":"two","theirs":"stays"}`)

	before := w.uid("ConfigMap/app")
	w.delete("ConfigMap/app")
	w.eventually("the ConfigMap is made again", func() bool { uid := w.uid("ConfigMap/app"); return uid != "" && uid != before })

	w.write("deep/er/late.yml", configMap("late", "one"))
	w.awaitPresent("ConfigMap/late")
	w.write("deep/er/late.yml", configMap("late", "two"))
	w.awaitField("ConfigMap/late", "/data/key", "two")
	daemon.stop()
}

func TestIdlePassesLogAndWriteNothing(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("app", "one"), idle("app"))
	daemon := w.daemon("--resync=200ms")
	w.awaitSettled(1)
	log, asked := daemon.output(), len(w.requests())
	writes := w.writesDuring(func() {
		w.eventually("several resyncs", func() bool { return len(w.requests()) > asked+60 })
	})
	equal(w, "writes", len(writes), 0)
	equal(w, "the log", daemon.output(), log)
}

func TestDirectoryThatIsReplaced(t *testing.T) {
	t.Parallel()
	fill := func(w *world, dir, value string) {
		check(w.t, os.MkdirAll(dir, 0o755))
		check(w.t, os.WriteFile(filepath.Join(dir, "app.yaml"), []byte(configMap("app", value)), 0o644))
	}
	relink := func(w *world, target, link string) {
		check(w.t, os.Symlink(target, link+".new"))
		check(w.t, os.Rename(link+".new", link))
	}
	for name, replace := range map[string]func(w *world, value string){
		"a swapped link": func(w *world, value string) {
			fill(w, w.dir+value, value)
			if info, _ := os.Lstat(w.dir); info.IsDir() {
				w.remove("")
			}
			relink(w, w.dir+value, w.dir)
		},
		"a ConfigMap volume": func(w *world, value string) {
			fill(w, filepath.Join(w.dir, ".."+value), value)
			relink(w, ".."+value, filepath.Join(w.dir, "..data"))
			_ = os.Symlink("..data/app.yaml", filepath.Join(w.dir, "app.yaml"))
		},
		"removed and made again": func(w *world, value string) {
			w.remove("")
			if w.get("ConfigMap/app") != nil {
				w.awaitStatus(failure(anywhere, "no such file or directory"))
			}
			fill(w, w.dir, value)
		},
		"written in place": func(w *world, value string) { fill(w, w.dir, value) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			replace(w, "one")
			w.daemon("--resync=24h", "--prune-whitelist=all", "--prune-grace=0")
			w.awaitPresent("ConfigMap/app")
			uid := w.uid("ConfigMap/app")
			for _, value := range []string{"two", "three"} {
				replace(w, value)
				w.awaitField("ConfigMap/app", "/data/key", value)
			}
			equal(w, "the UID", w.uid("ConfigMap/app"), uid)
		})
	}
}

func TestEnsureExists(t *testing.T) {
	w := newWorld(t)
	w.create(configMap("theirs", "theirs"))
	w.write("app.yaml", configMap("once", "one", ensureExists), configMap("theirs", "ours", ensureExists), idle("demoted"), configMap("other", "one"))
	daemon := w.daemon("--prune-whitelist=all", "--prune-grace=0")
	w.awaitSettled(1)

	w.patch("ConfigMap/once", `data: {key: edited}`)
	w.write("app.yaml", configMap("once", "two", ensureExists), configMap("theirs", "ours", ensureExists), idle("demoted", ensureExists, image("ignored")), configMap("other", "two"))
	w.awaitField("Deployment/demoted", "/metadata/labels/addonmanager.kubernetes.io~1mode", "EnsureExists")
	w.has("ConfigMap/theirs", "/data/key", "theirs")
	w.delete("ConfigMap/theirs")
	w.awaitField("ConfigMap/theirs", "/data/key", "ours")
	daemon.stop()

	w.sync()
	w.quiet()
	w.write("app.yaml", configMap("other", "two"))
	w.shows(w.sync("--prune-whitelist=all"), heldFor("ConfigMap/once", report.CauseMode, "EnsureExists"), held("ConfigMap/once", report.RuleUnprotected))
	w.has("ConfigMap/once", "/data/key", "edited")
	w.has("Deployment/demoted", "/spec/template/spec/containers/0/image", "app")
}

func TestGraceIsKeptInTheCluster(t *testing.T) {
	w := newWorld(t)
	w.write("stays.yaml", configMap("stays", "one"))
	w.write("old.yaml", idle("old"))
	daemon := w.daemon("--prune-grace=1h")
	w.awaitSettled(2)
	uid := w.uid("Deployment/old")

	w.remove("old.yaml")
	due := w.awaitGrace("Deployment/old")
	daemon.kill()
	w.write("stays.yaml", configMap("stays", "two"), configMap("more", "one"))
	w.daemon("--prune-grace=1h")
	w.eventually("the new daemon has published", func() bool { return w.status().Addons[0].Objects == 2 })
	equal(w, "the end of the grace after kill -9", w.status().Stale[0].PruneAt, due)

	w.write("old.yaml", idle("old"))
	w.awaitSettled(2)
	equal(w, "the UID", w.uid("Deployment/old"), uid)
	w.remove("old.yaml")
	if again := w.awaitGrace("Deployment/old"); !again.After(due) {
		t.Fatalf("the manifest's return did not cancel the clock: %v, then %v", due, again)
	}
}

func TestLastOfItsKindAndNamespaceIsPruned(t *testing.T) {
	w := newWorld(t)
	w.create(manifest("v1", "Namespace", "NS-far"))
	w.write("stays.yaml", configMap("stays", "one"))
	w.write("far.yaml", daemonSet("far", inNamespace("NS-far")), service("far", inNamespace("NS-far")))
	w.sync()
	w.remove("far.yaml")
	pruning := w.start(syncArgs([]string{"--prune-grace=2s", "-o", "json", "--log-format=json"})...).expect(0)
	equal(w, "whether the log says how long it waits", pruning.awaitReason("DaemonSet/NS-far/far").Left != "", true)
	var outcome report.Report
	check(t, json.Unmarshal([]byte(pruning.stdout.String()), &outcome))
	w.shows(outcome, changed(report.Prune, "DaemonSet/NS-far/far"), heldFor("Service/NS-far/far", report.CauseLeftBehind, "--prune-whitelist"))
	w.absent("DaemonSet/NS-far/far")
	w.present("Service/NS-far/far")
	w.sync("--prune-whitelist=all")
	w.absent("Service/NS-far/far")
	equal(w, "prune events", [2]int{len(w.events("Pruned", "DaemonSet/NS-far/far")), len(w.events("Pruned", "Service/NS-far/far"))}, [2]int{1, 1})
}

func TestWorstOrderConvergesInOnePass(t *testing.T) {
	w := newWorld(t)
	w.write("all.yaml", widget("w", inNamespace("NS-new"), `spec: {size: 3}`), widgetDefinition("size: {type: integer}"), manifest("v1", "Namespace", "NS-new"))
	w.shows(w.report(3, "plan", "--exit-code"), changed(report.Create, "Widget/NS-new/w", "+  size: 3"))
	w.absent("Namespace/NS-new", w.ledgerRef(), w.statusRef())
	w.sync("--wait=false")
	w.has("Widget/NS-new/w", "/spec/size", "3")
	w.quiet("--wait=false")
	w.exits(0, "plan", "--exit-code")
}

func TestBadInputTouchesOnlyItself(t *testing.T) {
	w := newWorld(t)
	w.write("twice.yaml", configMap("twice", "one"))
	w.write("same.yaml", configMap("twice", "one"))
	w.sync()
	other := w.sibling()
	other.set = w.name + "-other"
	other.write("theirs.yaml", configMap("theirs", "theirs"))
	other.sync()

	w.write("same.yaml", configMap("twice", "different"))
	w.write("broken.yaml", "kind: ConfigMap\nmetadata:\n  name: [unclosed\n")
	w.write("ancient.yaml", deployment("ancient", `apiVersion: extensions/v1beta1`))
	w.write("theirs.yaml", configMap("theirs", "ours"))
	w.write("misspelt.yaml", deployment("misspelt", `spec: {replicsa: 1}`))
	w.write("good.yaml", configMap("good", "one"))
	w.shows(w.syncFails(),
		failure(inFile("broken.yaml")),
		failure(about("ConfigMap/twice"), "same.yaml:1", "twice.yaml:1"),
		failure(about("Deployment/ancient"), "extensions/v1beta1", "apps/v1"),
		failure(about("ConfigMap/theirs"), "NS-other"),
		failure(place{"Deployment/misspelt", "misspelt.yaml", 6}, "spec.replicsa"))
	w.present("ConfigMap/good")
	w.absent("Deployment/misspelt")
	w.has("ConfigMap/twice", "/data/key", "one")
	w.has("ConfigMap/theirs", "/data/key", "theirs")

	w.daemon()
	w.write("good.yaml", configMap("good", "two"))
	w.awaitField("ConfigMap/good", "/data/key", "two")
	w.awaitStatus(publishedBy("run"))
	equal(w, "events of one lasting failure", len(w.events("Failed", "Deployment/NS/ancient")), 1)
}

func TestNamedSetAdoptsOnlyWhenAsked(t *testing.T) {
	w := newWorld(t)
	w.create(configMap("theirs", "theirs"))
	w.write("app.yaml", manifest("v1", "Namespace", "NS", labelled("ours", "yes")), configMap("theirs", "ours"))
	w.shows(w.syncFails(), failure(about("ConfigMap/theirs"), "--adopt"))
	w.has("ConfigMap/theirs", "/data/key", "theirs")
	w.has("Namespace/NS", "/metadata/labels/ours", "")
	w.sync("--adopt")
	w.has("ConfigMap/theirs", "/data/key", "ours")
	w.quiet()
}

func TestPausedAnnotation(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("app", "one"), configMap("other", "one"))
	w.sync()
	w.patch("ConfigMap/app", `{metadata: {annotations: {addon-manager/paused: "true"}}, data: {key: hotfix}}`)
	w.write("app.yaml", configMap("app", "two"), configMap("other", "two"))
	w.sync()
	w.has("ConfigMap/app", "/data/key", "hotfix")
	equal(w, "the pauses", w.report(0, "status").Pauses, []report.Pause{{Addon: "app", Object: report.Object{Kind: "ConfigMap", Namespace: w.name, Name: "app"}}})
	w.daemon()
	w.patch("ConfigMap/app", `metadata: {annotations: {addon-manager/paused: null}}`)
	w.awaitField("ConfigMap/app", "/data/key", "two")
}

func TestAbsentAPIServer(t *testing.T) {
	t.Parallel()
	c, err := cluster.New(cluster.Options{})
	check(t, err)
	t.Cleanup(c.Stop)
	w, boot := unbornWorld(t, c), unbornWorld(t, c)
	w.write("app.yaml", manifest("v1", "Namespace", "NS"), configMap("app", "one"))
	boot.write("app.yaml", manifest("v1", "Namespace", "NS"), deployment("app"))

	const refused = "connection refused"
	w.shows(w.syncFails(), failure(anywhere, refused))
	daemon, script := w.candidate("--listen=127.0.0.1:0"), boot.start("sync", "--wait=applied", "--log-format=json")
	daemon.awaitReason(refused)
	script.awaitReason(refused)
	alive, _ := daemon.fetch("/healthz")
	ready, _ := daemon.fetch("/readyz")
	equal(w, "the probes", [2]int{alive, ready}, [2]int{200, 503})

	check(t, c.Up(t.Context()))
	script.expect(0)
	boot.present("Deployment/app")
	w.awaitPresent("ConfigMap/app")

	for _, server := range []string{cluster.APIServer, cluster.Etcd} {
		c.Kill(server)
		w.write("app.yaml", manifest("v1", "Namespace", "NS"), configMap("app", server))
		check(t, c.Restart(t.Context(), server))
		w.awaitField("ConfigMap/app", "/data/key", server)
		w.patch("ConfigMap/app", `data: {key: tampered}`)
		w.awaitField("ConfigMap/app", "/data/key", server)
	}
	daemon.stop()
}

func TestStateNamespaceThatComesLate(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("app", "one"))
	script := w.start("sync", "--wait=applied", "--state-namespace", w.name+"-late")
	w.awaitPresent("ConfigMap/app")
	w.create(manifest("v1", "Namespace", "NS-late"))
	script.expect(0)
	w.present("ConfigMap/NS-late/addon-manager-NS-state", "ConfigMap/NS-late/addon-manager-NS")

	w.write("own.yaml", manifest("v1", "Namespace", "NS-own"))
	w.sync("--wait=false", "--state-namespace", w.name+"-own")
	w.present("ConfigMap/NS-own/addon-manager-NS-state")
}

func TestStarterAddons(t *testing.T) {
	w := newWorld(t)
	w.dir, _ = filepath.Abs(filepath.Join("..", "..", "addons"))
	w.exits(0, "validate", "--strict", "--set=default")
	w.sync()
	w.has("Deployment/kube-system/coredns", "/status/readyReplicas", "2")
	w.present("DaemonSet/kube-system/node-exporter", "ConfigMap/kube-system/coredns")
	w.quiet()
	dns := w.report(0, "status").Addons[0]
	equal(w, "the first addon", dns, report.Addon{Name: "dns", State: report.Healthy, Phase: report.PhaseSteady, Ready: 6, Objects: 6, ReadyPods: 2, Pods: 2})
	w.exits(0, "delete", "--yes")
}

func TestUsageErrors(t *testing.T) {
	w := newWorld(t)
	for _, args := range [][]string{
		{"snyc"}, {"sync", "--nonsense"}, {"sync", "a", "b"}, {"sync", "--wait=maybe"}, {"sync", "--wait", "false"}, {"plan", "-o", "xml"},
		{"run", "--leader-elect=yes"}, {"sync", "--prune-limit=half"}, {"sync", "--prune-grace=-1s"}, {"sync", "--prune-whitelist=a/b"},
		{"sync", "--set=No_Good"}, {"release"}, {"release", "a", "--all"}, {"pause", ""}, {"validate", "--kube-version=2"}, {"completion"},
	} {
		w.mentions(w.exits(2, args...), "--help")
	}
	w.mentions(w.exits(0, "version", "-o", "json"), `"version"`)
	w.mentions(w.exits(0, "completion", "bash"), "addon-manager")
	w.mentions(w.exits(0, "sync", "--help"), "Examples:")
	equal(w, "requests", len(w.requests()), 0)
}
