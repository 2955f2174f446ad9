package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

const firstRelease = "61903d237ca0b38ac8afef1c8c55a4d3c5c767f1"

func TestTakesOverFromTheFirstRelease(t *testing.T) {
	const imagePath = "/spec/template/spec/containers/0/image"
	w := newWorld(t)
	released := w.released(firstRelease)

	// Each of these has a stored form that a later release could misread, and then write again.
	w.write("steady.yaml", service("steady"), job("once", selfDeleting), configMap("large", strings.Repeat("x", 300<<10)),
		manifest("v1", "Secret", "steady", `stringData: {key: one}`),
		idle("rounded", container("image: app, resources: {requests: {cpu: 0.0001}}")))
	w.write("dns.yaml", idle("dns"))
	w.write("leaving.yaml", idle("leaving"))
	least := released.startHandover()
	w.awaitAbsent("Job/once")

	released.operate("pause", "dns", "--reason=a hotfix")
	w.patch("Deployment/dns", image("hotfix"))
	w.remove("leaving.yaml")
	var before report.Report
	const movedNodes = 2
	// Each node takes two deletions: the old pod's, and the new one's that was parked.
	killed := released.behindProxy().killAfter(2*movedNodes, isPodDeletion, func() *process {
		daemon := released.daemon("--prune-grace=1h")
		before = w.awaitStatus(publishedBy("run", "released"), held("Deployment/leaving", report.RuleGrace), inState("dns", report.Paused))
		w.write("proxy.yaml", daemonSet("new", withHostPort("app"), podSpec(highPriority)))
		return daemon
	})
	equal(w, "whether it was killed in mid-handover", killed, true)
	moved := w.awaitReady("new", movedNodes)
	equal(w, "the old pods", len(w.readyPods("old")), nodeCount-movedNodes)
	generation, err := strconv.Atoi(w.field("DaemonSet/new", "/metadata/generation"))
	check(t, err)

	var after report.Report
	writes := w.writesDuring(func() {
		w.daemon("--prune-grace=1h")
		w.awaitHandedOver()
		after = w.awaitStatus(publishedBy("run", "today"), inState("proxy", report.Healthy), inState("steady", report.Healthy), inState("dns", report.Paused),
			held("Deployment/leaving", report.RuleGrace), held("DaemonSet/old", report.RuleGrace))
	})
	// The first release had no key for the digests of Secrets, and no copy of the versions in force.
	w.kubectl("-n", "kube-system", "get", "secret/addon-manager-"+w.set+".key")
	equal(w, "the Secrets with copies", len(w.copySecrets()), 1)
	for range 2 {
		made := slices.IndexFunc(writes, func(r cluster.Request) bool {
			return r.Verb == "create" && strings.Contains(r.URI, "/kube-system/secrets?")
		})
		writes = slices.Delete(writes, made, made+1)
	}
	equal(w, "writes that the handover does not need", slices.DeleteFunc(writes, func(r cluster.Request) bool {
		return r.Verb == "delete" && strings.Contains(r.URI, "/pods/") || r.Verb == "patch" && strings.Contains(r.URI, "/daemonsets/new?") ||
			strings.Contains(r.URI, "/events") || strings.Contains(r.URI, "/kube-system/configmaps/addon-manager-"+w.set)
	}), []cluster.Request{})
	equal(w, "the new DaemonSet's generation, after its strategy alone is restored", w.field("DaemonSet/new", "/metadata/generation"), strconv.Itoa(generation+1))
	w.mentions(strings.Join(w.awaitReady("new", nodeCount), " "), moved...)
	equal(w, "the fewest nodes served", least(), nodeCount-1)
	was, _ := w.staleIn(before, "Deployment/leaving")
	equal(w, "the end of the grace", w.awaitGrace("Deployment/leaving"), was.PruneAt)
	equal(w, "the pauses", after.Pauses, before.Pauses)
	w.has("Deployment/dns", imagePath, "hotfix")

	w.operate("approve")
	w.operate("resume", "dns")
	w.awaitSettled(3)
	w.absent("Deployment/leaving", "DaemonSet/old")
	w.has("Deployment/dns", imagePath, "app")
}

func (w *world) ledger() tree.Map {
	w.t.Helper()
	ledger, err := tree.Decode([]byte(w.field(w.ledgerRef(), "/data/ledger.json")))
	check(w.t, err)
	return ledger
}

func TestLedgerKeepsALaterReleasesFields(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("app", "one"), job("once", selfDeleting))
	for _, name := range []string{"paused", "given", "leaving"} {
		w.write(name+".yaml", idle(name))
	}
	w.sync()
	w.awaitAbsent("Job/once")
	w.operate("pause", "paused")
	w.operate("release", "given")
	w.remove("leaving.yaml")
	sync := func() { w.sync("--prune-grace=1h", "--wait=false") }
	sync()

	// The number does not fit a float64.
	const later = `{"count":9007199254740993,"list":["a",{"b":null}]}`
	value, err := tree.Decode([]byte(later))
	check(t, err)
	ledger := w.ledger()
	entries := [][]string{{}, {"addons", "app"}, {"stale", w.uid("Deployment/leaving")}, {"pauses", "paused"}, {"released", "given"}}
	equal(w, "the Jobs in the ledger", len(tree.MapAt(ledger, "jobs")), 1)
	for id := range tree.MapAt(ledger, "jobs") {
		entries = append(entries, []string{"jobs", id})
	}
	for _, entry := range entries {
		equal(w, fmt.Sprint("whether the ledger has ", entry), tree.MapAt(ledger, entry...) != nil, true)
		tree.MapAt(ledger, entry...)["later"] = value
	}
	w.patch(w.ledgerRef(), "data: {ledger.json: "+verbatim(fmt.Sprintf("%q", tree.Encode(ledger)))+"}")

	survives := func(writer string, write func()) {
		t.Helper()
		before := w.field(w.ledgerRef(), "/data")
		write()
		equal(w, "whether "+writer+" wrote the ledger", w.field(w.ledgerRef(), "/data") != before, true)
		for _, entry := range entries {
			equal(w, fmt.Sprintf("the later field in %q after %s", entry, writer), string(tree.Encode(tree.MapAt(w.ledger(), entry...)["later"])), later)
		}
	}
	survives("sync", func() {
		w.write("app.yaml", configMap("app", "two"), job("once", selfDeleting))
		sync()
	})
	survives("the daemon", func() {
		w.write("app.yaml", configMap("app", "three"), job("once", selfDeleting))
		daemon := w.daemon("--prune-grace=1h")
		w.awaitField("ConfigMap/app", "/data/key", "three")
		w.awaitStatus(publishedBy("run"))
		daemon.stop()
	})
	survives("a pause that is renewed", func() { w.operate("pause", "paused", "--reason=another reason") })
	survives("a new pause", func() { w.operate("pause", "app") })
	survives("resume", func() { w.operate("resume", "app") })
	survives("approve", func() { w.operate("approve", "leaving") })
}
