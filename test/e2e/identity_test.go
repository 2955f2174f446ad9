package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/addonmanager/addon-manager/pkg/report"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

func inPhase(addon string, phase report.Phase) fact {
	return fact{fmt.Sprintf("%s in the phase %s", addon, phase), func(_ *world, r report.Report) bool {
		return slices.ContainsFunc(r.Addons, func(a report.Addon) bool { return a.Name == addon && a.Phase == phase })
	}}
}

func (w *world) rename(from, to string) {
	w.t.Helper()
	check(w.t, os.Rename(filepath.Join(w.dir, from), filepath.Join(w.dir, to)))
}

// named gives an object the name of its release.
const named = `metadata: {name: "{{ .Release.Name }}"}`

// writeDatabase writes the chart .charts/db. Its password, claim and pods are named after the release.
func (w *world) writeDatabase(more ...string) {
	w.writeChart("db", append(more,
		manifest("v1", "Secret", "db", named, `stringData: {password: '{{ randAlphaNum 20 }}'}`),
		dataClaim(named, `spec: {storageClassName: ""}`),
		deployment("db", named, image(fmt.Sprintf(fromValues, "image"))))...)
}

// database is what must not change: the UIDs of the claim and the Secret, the password, and the pods.
func (w *world) database() []string {
	w.t.Helper()
	return append(w.readyPods("db"), w.uid("PersistentVolumeClaim/db"), w.uid("Secret/db"), w.field("Secret/db", "/data/password"))
}

// applyAll does not wait for health, since no volume binds a claim here.
func (w *world) applyAll(flags ...string) report.Report {
	w.t.Helper()
	return w.sync(append(flags, "--wait=applied")...)
}

func TestARenamedChartKeepsItsRelease(t *testing.T) {
	t.Parallel()
	for name, rename := range map[string]func(w *world){
		"as it is":                         func(w *world) { w.rename("db.yaml", "store.yaml") },
		"to a name that Helm would refuse": func(w *world) { w.rename("db.yaml", "My_Store.yaml") },
		"with other values": func(w *world) {
			w.remove("db.yaml")
			w.write("store.yaml", addonDocument("chart: .charts/db", "values: {unused: true}"))
		},
		"into a folder": func(w *world) {
			w.remove("db.yaml")
			w.write("store/addon.yaml", addonDocument("chart: ../.charts/db"))
		},
		"in two steps": func(w *world) {
			w.remove("db.yaml")
			w.pass("--prune-grace=1h")
			w.write("store.yaml", addonDocument("chart: .charts/db"))
			w.applyAll("--prune-grace=1h")
		},
		"through a file that cannot be read": func(w *world) {
			w.remove("db.yaml")
			w.write("store.yaml", "chart: [")
			w.syncFails("--wait=false")
			w.write("store.yaml", addonDocument("chart: .charts/db"))
		},
		"twice": func(w *world) {
			w.rename("db.yaml", "first.yaml")
			w.applyAll()
			w.rename("first.yaml", "store.yaml")
		},
		"before the ledger is lost": func(w *world) {
			w.rename("db.yaml", "store.yaml")
			w.applyAll()
			w.delete(w.ledgerRef())
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.writeDatabase(job("migrate", hook("pre-install,pre-upgrade", 0)))
			w.useChart("db")
			w.write("other.yaml", configMap("other", "one"))
			w.applyAll()
			w.awaitReady("db", 1)
			before, migration := w.database(), w.uid("Job/migrate")
			rename(w)
			w.shows(w.applyAll(), warning(anywhere, `"release: db"`))
			equal(w, "the database", w.database(), before)
			equal(w, "the hook's Job", w.uid("Job/migrate"), migration)
			equal(w, "the Secrets", w.kubectl("get", "secrets", "-o", "name"), "secret/db\n")
			equal(w, "the changes of another sync", made(w.applyAll()), nil)
		})
	}
}

func TestANewFileUnderAFormerNameTakesNoRelease(t *testing.T) {
	w := newWorld(t)
	// The Job keeps the mark of the former name.
	w.writeChart("db", configMap("db", "{{ .Values.owner }}", named), job("setup", hook("pre-install", 0)))
	w.useChart("db", "values: {owner: shop}")
	w.sync()
	w.rename("db.yaml", "shop.yaml")
	w.sync()
	w.useChart("db", "values: {owner: wiki}")
	w.shows(w.syncFails(), failure(inFile("db.yaml"), "shop.yaml"), inState("shop", report.Healthy))
	w.has("ConfigMap/db", "/data/key", "shop")
}

func TestAMendedInstallThatOnlyDropsAnObject(t *testing.T) {
	w := newWorld(t)
	w.writeChart("app", configMap("app", "r{{ .Release.Revision }}"))
	w.write(".charts/app/templates/extra.yaml", "{{ if .Values.extra }}"+configMap("Not_A_Name", "one")+"{{ end }}")
	w.useChart("app", "values: {extra: true}")
	w.syncFails()
	w.useChart("app")
	w.shows(w.sync(), inPhase("app", report.PhaseSteady))
	w.has("ConfigMap/app", "/data/key", "r1")
}

func TestSeveralReleasesOfOneChartAreNotGuessedAt(t *testing.T) {
	w := newWorld(t)
	w.writeChart("db", manifest("v1", "Secret", "db", named, `stringData: {password: '{{ randAlphaNum 20 }}', size: 's{{ .Values.size }}'}`))
	use := func(file, size string, fields ...string) {
		w.write(file, addonDocument(append(fields, "chart: .charts/db", "values: {size: "+size+"}")...))
	}
	passwords := func() string { return w.field("Secret/a", "/data/password") + w.field("Secret/b", "/data/password") }
	use("a.yaml", "1")
	use("b.yaml", "2")
	w.sync()
	before := passwords()

	w.rename("a.yaml", "y.yaml")
	w.rename("b.yaml", "x.yaml")
	w.shows(w.sync(), warning(inFile("y.yaml"), `"release: a"`), warning(inFile("x.yaml"), `"release: b"`))

	w.write("a.yaml", addonDocument("chart: .charts/db"))
	w.shows(w.syncFails(), failure(inFile("a.yaml"), "y.yaml", "release"))
	w.remove("a.yaml", "x.yaml", "y.yaml")

	use("p.yaml", "3")
	use("q.yaml", "4")
	w.shows(w.syncFails(), failure(inFile("p.yaml"), `"release: a"`, `"release: b"`))
	w.absent("Secret/p", "Secret/q")
	use("p.yaml", "3", "release: b")
	w.shows(w.sync(), warning(inFile("q.yaml"), `"release: a"`))
	equal(w, "the passwords", passwords(), before)
}

func TestARenameKeepsAHookAndAnOrder(t *testing.T) {
	w := newWorld(t)
	w.writeChart("app", configMap("app", "{{ .Values.version }}"), job("migrate", hook("pre-upgrade", 0), image(fmt.Sprintf(fromValues, "hook"))))
	w.useChart("app", "values: {version: one}")
	w.sync()
	w.useChart("app", "values: {version: two, hook: "+cluster.Unpullable+"}")
	w.daemon()
	w.awaitStatus(inPhase("app", report.PhasePreHooks))
	w.awaitPresent("Job/migrate")
	running := w.uid("Job/migrate")

	w.rename("app.yaml", "second.yaml")
	w.awaitStatus(inPhase("second", report.PhasePreHooks), onHold("Job/migrate", report.HoldHook))
	w.operate("pause", "second")
	w.rename("second.yaml", "third.yaml")
	w.awaitStatus(inState("third", report.Paused))
	w.operate("resume", "second")
	w.awaitStatus(inPhase("third", report.PhasePreHooks))
	equal(w, "the hook that runs", w.uid("Job/migrate"), running)
	w.has("ConfigMap/app", "/data/key", "one")
	w.operate("approve", "third", "--hold=hook")
	w.awaitField("ConfigMap/app", "/data/key", "two")
	w.awaitStatus(inPhase("third", report.PhaseSteady))
	equal(w, "the history", w.history("third").outcomes(), "1 healthy, 2 healthy*")
}

func TestInstallOrUpgrade(t *testing.T) {
	w := newWorld(t)
	w.writeChart("app", configMap("kept", "install={{ .Release.IsInstall }},{{ .Release.Revision }}", annotated("helm.sh/resource-policy", "keep")),
		configMap("app", "{{ .Values.version }}", `metadata: {name: "{{ .Values.name }}"}`),
		job("installed", hook("post-install", 0, "hook-succeeded")), job("upgraded", hook("pre-upgrade", 0, "hook-succeeded")))
	w.write("other.yaml", configMap("other", "one"), configMap("another", "one"))
	w.useChart("app", "values: {name: Not_A_Name}")
	w.shows(w.syncFails(), inPhase("app", report.PhaseApplying))

	w.useChart("app", "values: {name: app, version: one}")
	equal(w, "a mended first install", made(w.sync()), []string{"app", "installed"})
	w.has("ConfigMap/kept", "/data/key", "install=true,1")
	w.quiet()

	w.useChart("app", "values: {name: app, version: two}")
	equal(w, "what an upgrade starts with", made(w.sync())[0], "upgraded")
	w.has("ConfigMap/kept", "/data/key", "install=false,2")

	w.remove("app.yaml")
	w.sync()
	w.useChart("app", "values: {name: app, version: two}")
	again := made(w.sync())
	equal(w, "the hooks after a removal", []bool{slices.Contains(again, "installed"), slices.Contains(again, "upgraded")}, []bool{true, false})
	w.has("ConfigMap/kept", "/data/key", "install=true,1")

	w.delete(w.ledgerRef())
	w.useChart("app", "values: {name: app, version: three}")
	equal(w, "what a change with no record starts with", made(w.sync())[0], "upgraded")
	w.has("ConfigMap/kept", "/data/key", "install=false,2")
}
