package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/pkg/report"
)

// The default set's tests take turns anyway, so they are the steps of one test.
func TestDefaultSet(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*world){
		"the accident of two versions side by side": twoVersionsSideBySide,
		"to and from kubectl":                       toAndFromKubectl,
		"other people's objects":                    otherPeoplesObjects,
		"a slip at a laptop":                        slipAtALaptop,
		"modes":                                     modes,
		"admission controls":                        admissionControls,
		"release --all":                             releaseAll,
		"what a named set releases":                 releasedByANamedSet,
		"what a named set leaves at delete":         leftByANamedSet,
	} {
		t.Run(name, func(t *testing.T) { test(defaultWorld(t)) })
	}
}

func twoVersionsSideBySide(w *world) {
	system := inNamespace("kube-system")
	w.create(
		replicationController("dns-v20", legacy, labelled("k8s-app", "dns"), replicas(2)),
		deployment("metrics-v1.2", legacy, labelled("k8s-app", "metrics"), system))
	w.awaitReady("dns-v20", 2)
	w.write("dns.yaml", deployment("dns", reconciled, labelled("k8s-app", "dns")))
	w.write("metrics.yaml", deployment("metrics", legacy, labelled("k8s-app", "metrics"), system))

	first := w.report(0, "sync", "--wait=false", "--prune-grace=1h")
	w.shows(first, held("ReplicationController/dns-v20", report.RuleGrace), held("Deployment/kube-system/metrics-v1.2", report.RuleGrace))
	w.sync("--prune-inherited=false")
	w.present("ReplicationController/dns-v20", "Deployment/kube-system/metrics-v1.2")

	w.shows(w.sync("--prune-grace=2s"), changed(report.Prune, "ReplicationController/dns-v20", "Deployment/NS/dns"))
	w.absent("ReplicationController/dns-v20", "Deployment/kube-system/metrics-v1.2")
	w.present("Deployment/dns", "Deployment/kube-system/metrics")
	w.eventually("the old controller's pods are gone", func() bool { return len(w.pods("dns-v20")) == 0 })
}

func toAndFromKubectl(w *world) {
	files := func(version string) {
		w.write("app.yaml", deployment("app", reconciled, replicas(2), container("image: "+version+", resources: {limits: {cpu: 500m}}")),
			daemonSet("agent", reconciled), service("app", reconciled), configMap("app", "<&> é", reconciled, annotated("note", "x")))
	}
	unchanged := func() {
		equal(w, "what kubectl calls unchanged", strings.Count(w.kubectl("apply", "-f", w.dir), " unchanged\n"), 4)
	}
	files("one")
	w.kubectl("apply", "-f", w.dir)
	app, agent := w.awaitReady("app", 2), w.awaitReady("agent", nodeCount)
	w.sync()
	w.has("Deployment/app", "/metadata/labels/addon-manager~1set", "default")
	unchanged()
	w.quiet()
	equal(w, "the pods", [][]string{w.readyPods("app"), w.readyPods("agent")}, [][]string{app, agent})

	files("two")
	w.sync()
	app = w.awaitReady("app", 2)
	unchanged()
	w.exits(0, "release", "--all")
	unchanged()
	equal(w, "the pods", [][]string{w.readyPods("app"), w.readyPods("agent")}, [][]string{app, agent})
}

func otherPeoplesObjects(w *world) {
	w.write("app.yaml", service("app", reconciled), configMap("parent", "one", reconciled))
	w.write("chart.yaml", idle("rendered", reconciled, labelled("app.kubernetes.io/managed-by", "Helm")))
	w.sync()
	w.awaitField("Endpoints/app", "/metadata/labels/addon-manager~1set", "default")
	other := w.sibling()
	other.set = w.name
	other.write("theirs.yaml", idle("other-set", reconciled))
	other.sync()
	w.create(
		manifest("v1", "Namespace", "NS-unused"), idle("elsewhere", reconciled, inNamespace("NS-unused")),
		idle("helm", reconciled, labelled("app.kubernetes.io/managed-by", "Helm"), annotated("meta.helm.sh/release-name", "x")),
		idle("flux", reconciled, labelled("kustomize.toolkit.fluxcd.io/name", "x")),
		idle("child", reconciled, `metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: parent, controller: true, uid: `+w.uid("ConfigMap/parent")+`}]}`),
		idle("kept", reconciled, annotated("addon-manager/prune", "false")),
		idle("unlabelled"), configMap("unannotated", "one", reconciled),
		configMap("copy", "one", "metadata: {labels: "+w.field("ConfigMap/parent", "/metadata/labels")+", annotations: "+w.field("ConfigMap/parent", "/metadata/annotations")+"}"))
	w.remove("chart.yaml")

	w.sync("--prune-whitelist=upstream", "--prune-limit=100%")
	w.present("Deployment/helm", "Deployment/flux", "Deployment/child", "Deployment/kept", "Deployment/unlabelled", "Deployment/other-set",
		"Deployment/NS-unused/elsewhere", "ConfigMap/unannotated", "ConfigMap/copy")
	w.absent("Deployment/rendered")
	for _, request := range w.requests() {
		if request.Verb == "delete" && !strings.Contains(request.URI, "/secrets/addon-manager-default-applied-") {
			w.mentions(request.URI, "/deployments/rendered")
		}
	}
}

func slipAtALaptop(w *world) {
	w.create(idle("inherited", legacy), idle("old-mine", legacy, labelled("app", "mine")))
	laptop := w.sibling()
	laptop.write("mine.yaml", idle("mine", reconciled, labelled("app", "mine")))
	for range 2 {
		w.shows(laptop.sync(laptop.dir), heldFor("Deployment/inherited", report.CauseInherited, "--set=default"))
	}
	w.present("Deployment/inherited")
	w.absent("Deployment/old-mine")

	w.write("cluster.yaml", idle("inherited", legacy), idle("mine", reconciled))
	w.sync()
	for _, command := range []string{"sync", "plan", "run"} {
		writes := w.writesDuring(func() { w.mentions(laptop.exits(1, command, laptop.dir), "--set NAME", "--set=default", w.dir) })
		equal(w, "writes", len(writes), 0)
	}
	laptop.sync(laptop.dir, "--set=default")
	w.absent("Deployment/inherited")
}

func modes(w *world) {
	w.write("app.yaml", idle("app", reconciled), configMap("bare", "one"))
	w.shows(w.sync(), warning(place{ref: "ConfigMap/bare", file: "app.yaml"}, "addonmanager.kubernetes.io/mode: Reconcile"))
	w.absent("ConfigMap/bare")
	uid := w.uid("Deployment/app")
	for _, mode := range []string{"", labelled("addonmanager.kubernetes.io/mode", "reconcile"), ensureExists, legacy, reconciled} {
		w.write("app.yaml", idle("app", mode))
		w.sync()
		equal(w, "the UID with "+mode, w.uid("Deployment/app"), uid)
	}
}

func admissionControls(w *world) {
	controls := w.sibling()
	controls.write("limits.yaml", manifest("v1", "LimitRange", "NS", reconciled, `spec: {limits: [{type: Container, defaultRequest: {cpu: 1m}}]}`))
	w.write("app.yaml", manifest("v1", "Namespace", "NS-first", reconciled))
	flags := []string{"--admission-controls", controls.dir, "--prune-whitelist=all"}
	changes := w.report(0, syncArgs(flags)...).Changes
	equal(w, "the first change", changes[0].Object.String(), "LimitRange/default/"+w.name)
	check(w.t, os.Remove(filepath.Join(controls.dir, "limits.yaml")))
	w.shows(w.sync(flags...), heldFor("LimitRange/default/NS", report.CauseAdmissionControl))
	w.present("LimitRange/default/NS")
}

func releaseAll(w *world) {
	w.write("app.yaml", idle("app", reconciled, annotated("addon-manager/ignore", "/spec/replicas")), configMap("left", "one", reconciled))
	w.sync()
	w.patch("Deployment/app", replicas(1))
	w.create(idle("inherited", legacy))
	w.write("app.yaml", idle("app", reconciled, annotated("addon-manager/ignore", "/spec/replicas")))
	daemon := w.daemon("--prune-grace=1h")
	w.awaitStatus(heldFor("ConfigMap/left", report.CauseLeftBehind), held("Deployment/inherited", report.RuleGrace))

	released := w.operate("release", "--all")
	w.hasStep(released, "note", "ConfigMap/left", "kube-addon-manager", "delete")
	w.hasStep(released, "note", "Deployment/app", "kube-addon-manager", "spec.replicas")
	w.awaitStatus(inState("app", report.Released))
	daemon.stop()
	w.sync("--prune-whitelist=upstream")
	w.present("ConfigMap/left", "Deployment/inherited")
	w.has("ConfigMap/left", "/metadata/labels", `{"addonmanager.kubernetes.io/mode":"Reconcile"}`)
	w.omits(w.field("Deployment/app", "/metadata/annotations"), `"addon-manager/object"`, `"addon-manager/addon"`, `"addon-manager/source"`)
}

// namedNeighbour is a named set in a namespace that the default set's directory uses.
func namedNeighbour(w *world) *world {
	w.write("stays.yaml", configMap("stays", "one", reconciled))
	named := w.sibling()
	named.set = w.name
	return named
}

func releasedByANamedSet(w *world) {
	named := namedNeighbour(w)
	named.write("app.yaml", idle("app", reconciled), configMap("app", "one", legacy))
	named.sync()
	named.operate("release", "app")
	w.sync("--prune-whitelist=upstream")
	w.present("Deployment/app", "ConfigMap/app")
	w.has("Deployment/app", "/metadata/labels/addon-manager~1set", "")

	w.write("app.yaml", idle("app", reconciled))
	w.sync()
	w.has("Deployment/app", "/metadata/labels/addon-manager~1set", "default")
}

func leftByANamedSet(w *world) {
	named := namedNeighbour(w)
	w.create(idle("adopted"))
	named.write("adopted.yaml", idle("adopted", reconciled))
	named.write("paused.yaml", idle("paused", reconciled))
	named.sync("--adopt")
	named.operate("pause", "paused")
	named.operate("delete", "--yes")
	w.sync()
	w.present("Deployment/adopted", "Deployment/paused")
}
