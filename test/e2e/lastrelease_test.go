package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/addonmanager/addon-manager/pkg/report"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

const lastRelease = "46a9cda85805f24acb0bbc57284d781b3965e9db"

// released is the same set and directory, for the binary of a release.
func (w *world) released(commit string) *world {
	old := w.as("-released")
	var err error
	old.binary, err = cluster.BuildCommit(commit)
	check(w.t, err)
	old.env, w.env = []string{"HOSTNAME=released"}, []string{"HOSTNAME=today"}
	return old
}

func TestTakesTurnsWithTheLastRelease(t *testing.T) {
	w := newWorld(t)
	old := w.released(lastRelease)
	w.writeChart("app",
		manifest("v1", "Secret", "app", named, `stringData: {password: '{{ randAlphaNum 20 }}', token: '{{ .Values.token }}'}`),
		edited(deployment("app", named, image(fmt.Sprintf(fromValues, "image"))), `spec: {
			selector: {matchLabels: {of: "{{ .Release.Name }}"}},
			template: {metadata: {labels: {of: "{{ .Release.Name }}"}, annotations: {release: "r{{ .Release.Revision }}{{ .Release.IsInstall }}"}}}}`),
		job("migrate", `metadata: {name: "{{ .Release.Name }}-migrate"}`, hook("pre-upgrade", 0), image(fmt.Sprintf(fromValues, "hook"))))
	use := func(addon, values string) {
		w.write(addon+".yaml", addonDocument("chart: .charts/app", `values: {token: "${vars.token}", `+values+"}"))
	}
	addons := []string{"steady", "hooked", "tried", "back", "paused", "given"}
	for _, addon := range addons {
		use(addon, "image: app:1")
	}
	vars := w.useToken("first-token")
	old.sync(vars)
	use("back", "image: app:2")
	old.sync(vars)
	old.operate("rollback", "back")
	old.operate("pause", "paused")
	old.operate("release", "given")
	use("paused", "image: app:2")
	use("hooked", "image: app:2, hook: "+cluster.Unpullable)
	use("tried", "image: app:2")

	flags := []string{vars, "--rollback", "--prune-grace=1h"}
	standing := []fact{
		inState("steady", report.Healthy), onHold("Job/hooked-migrate", report.HoldHook), inState("tried", report.Healthy),
		inState("back", report.RolledBack), inState("paused", report.Paused), inState("given", report.Released),
	}
	lead := func(m *world, host string, facts ...fact) {
		t.Helper()
		daemon := m.daemon(flags...)
		w.awaitStatus(slices.Concat(standing, facts, []fact{publishedBy("run", host)})...)
		daemon.stop()
	}
	state := func() (all []string) {
		for _, addon := range addons {
			all = append(all, w.field("Secret/"+addon, "/data/password"), w.field("Deployment/"+addon, "/metadata/generation"))
		}
		return append(all, w.uid("Job/hooked-migrate"), w.uid("Job/tried-migrate"), w.uid("Job/back-migrate"))
	}
	lead(old, "released")
	before := state()
	lead(w, "today", inPhase("hooked", report.PhasePreHooks), inPhase("tried", report.PhaseTrial), inPhase("steady", report.PhaseSteady))
	equal(w, "the passwords, pod templates and hooks under today's release", state(), before)
	lead(old, "released")
	equal(w, "and under the last release again", state(), before)

	// The last release takes a rotation for a new version, unless today's has noted it.
	w.useToken("second-token")
	lead(w, "today")
	equal(w, "and after a rotation", state(), before)
	standing = standing[3:]
	lead(old, "released")
	equal(w, "and under the last release after that", state()[:2*len(addons)], before[:2*len(addons)])
}

func TestARenameWithTheUpgradeFromTheLastRelease(t *testing.T) {
	w := newWorld(t)
	old := w.released(lastRelease)
	w.writeDatabase()
	w.useChart("db")
	old.applyAll()
	w.awaitReady("db", 1)
	before := w.database()
	w.rename("db.yaml", "store.yaml")
	w.applyAll()
	equal(w, "the database", w.database(), before)

	// The last release takes store for a new release. The password of db must outlive that.
	password := w.field("Secret/db", "/data/password")
	old.pass("--prune-grace=0", "--prune-limit=100%")
	w.delete("Secret/db")
	w.pass()
	equal(w, "the password", w.field("Secret/db", "/data/password"), password)
}
