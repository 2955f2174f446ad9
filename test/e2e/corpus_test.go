package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/pkg/report"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

// corpusVariable names a folder of published manifests, which are not ours to distribute.
const corpusVariable = "ADDON_MANAGER_TEST_CORPUS"

// corpusWorld has a cluster of its own, since real addons bring webhooks and API services.
func corpusWorld(t *testing.T, part string, options cluster.Options) (w *world, folders []string) {
	t.Helper()
	if os.Getenv(corpusVariable) == "" {
		t.Skipf("%s is not set", corpusVariable)
	}
	t.Parallel()
	w = worldOn(t, private(t, options))
	w.set, w.dir = "corpus", filepath.Join(os.Getenv(corpusVariable), part)
	entries, err := os.ReadDir(w.dir)
	check(t, err)
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, filepath.Join(w.dir, entry.Name()))
		}
	}
	equal(w, "whether the corpus is empty", len(folders) == 0, false)
	return w, folders
}

// inventory lists every object in the cluster but those that controllers make and remove.
func (w *world) inventory() []string {
	kinds := "ns,crd,apiservices,clusterroles,clusterrolebindings,roles,rolebindings,sa,cm,secrets,svc,deploy,ds,sts,jobs,pdb,netpol," +
		"sc,csidrivers,ingressclasses,validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings,leases"
	return strings.Fields(w.kubectl("get", kinds, "-A", "-o", `jsonpath={range .items[*]}{.kind}/{.metadata.namespace}/{.metadata.name} {end}`))
}

// install makes one pass, and returns the writes that are expected to be tried again by the next.
func (w *world) install(folder string) (outcome report.Report, retries int) {
	w.t.Helper()
	// A rule of Gateway API's TLSRoute uses a function that servers before 1.31 do not have.
	if hasGateway := folder == w.dir || filepath.Base(folder) == "gateway-api"; hasGateway && serverMinor(w.t, w.cluster.Bin) < 31 {
		retries = 1
	}
	outcome = w.report(retries, syncArgs([]string{"--wait=false", folder})...)
	equal(w, "failures", len(outcome.Failures), retries)
	for _, problem := range outcome.Failures {
		w.mentions(problem.Message, "tlsroutes.gateway.networking.k8s.io", "isIP")
	}
	return outcome, retries
}

// installsOnce fails if a second pass writes. With controllers, pods and Jobs are making progress
// meanwhile, which the status and the ledger's record of Jobs may follow.
func (w *world) installsOnce(folder string) report.Report {
	w.t.Helper()
	outcome, retries := w.install(folder)
	// The API server itself decides whether one is available, and takes its time.
	hasAPIService := slices.ContainsFunc(outcome.Changes, func(c report.Change) bool { return c.Object.Kind == "APIService" })
	writes := slices.DeleteFunc(w.writesDuring(func() { w.install(folder) }), func(write cluster.Request) bool {
		if strings.Contains(write.URI, "/configmaps/addon-manager-"+w.set+"?") {
			return w.cluster.Controllers || hasAPIService
		}
		return w.cluster.Controllers && strings.Contains(write.URI, "-state?") && strings.Contains(w.field(w.ledgerRef(), "/data"), "outcome")
	})
	if len(writes) != retries {
		w.t.Fatalf("a second sync of %s wrote: %v", folder, writes)
	}
	return outcome
}

func TestCorpusEachAloneThenDeleted(t *testing.T) {
	w, folders := corpusWorld(t, "current", cluster.Options{Controllers: true, Nodes: 1})
	before := w.inventory()
	for _, folder := range folders {
		w.exits(0, "validate", folder)
		w.installsOnce(folder)
		equal(w, "what delete keeps", w.operate("delete", "--yes").objects("keep"), nil)
		w.eventually("nothing is left of "+folder, func() bool {
			return !slices.ContainsFunc(w.inventory(), func(o string) bool { return !slices.Contains(before, o) })
		})
	}
}

func TestCorpusAllTogether(t *testing.T) {
	w, folders := corpusWorld(t, "current", cluster.Options{})
	outcome := w.installsOnce(w.dir)
	equal(w, "the addons", len(outcome.Addons), len(folders))
	equal(w, "the warnings", outcome.Warnings, []report.Problem{})
}

func TestCorpusUpgrades(t *testing.T) {
	w, folders := corpusWorld(t, "older", cluster.Options{Controllers: true, Nodes: 2})
	for _, older := range folders {
		name := filepath.Base(older)
		w.set = name
		// The older flannel holds a kind that servers no longer have.
		code := 0
		if name == "flannel" {
			code = 1
		}
		w.exits(code, syncArgs([]string{older})...)
		outcome := w.report(0, syncArgs([]string{"--prune-whitelist=all", filepath.Join(older, "..", "..", "current", name)})...)
		var left []string
		for _, stale := range outcome.Stale {
			left = append(left, stale.Object.Name+": "+string(stale.Cause))
		}
		var want []string
		if name == "metallb" {
			// That CRD's conversion webhook calls the old Service.
			want = []string{"addresspools.metallb.io: " + string(report.CauseLeftBehind), "webhook-service: " + string(report.CauseInUse)}
		}
		equal(w, "what is left of "+name, left, want)
		w.quiet("--prune-whitelist=all", outcome.Directory)
	}
	w.absent("DaemonSet/kube-system/kube-flannel-ds", "ConfigMap/kube-system/kube-flannel-cfg", "Secret/metallb-system/webhook-server-cert")
	w.has("DaemonSet/kube-flannel/kube-flannel-ds", "/status/numberReady", "2")
}

func TestCorpusLabelled(t *testing.T) {
	w, folders := corpusWorld(t, "labelled", cluster.Options{})
	w.set = object.DefaultSet
	equal(w, "the addons", len(w.report(0, syncArgs([]string{"--wait=false"})...).Addons), len(folders))
	w.quiet("--wait=false")
	w.exits(0, "plan", "--exit-code")
}
