package e2e

import (
	"regexp"
	"testing"

	"github.com/addonmanager/addon-manager/pkg/report"
)

// hasLines takes a regular expression for each line that a text must have.
func (w *world) hasLines(text string, patterns ...string) {
	w.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)^` + w.expand(pattern) + `$`).MatchString(text) {
			w.t.Fatalf("no line matches %q in:\n%s", w.expand(pattern), text)
		}
	}
}

// This test alone knows where things stand on a terminal. It leaves the sentences free.
func TestTerminalLayout(t *testing.T) {
	w := newWorld(t)
	previous := w.sibling()
	previous.write("old.yaml", idle("old"))
	w.write("app.yaml", deployment("app"), configMap("app", "one"))
	w.hasLines(w.exits(0, "validate", "--previous", previous.dir), `add      Deployment/NS/app`, `prune    Deployment/NS/old: .+`)
	w.write("old.yaml", idle("old"))
	w.hasLines(w.exits(0, "plan"), `create   ConfigMap/NS/app: .+`, `    \+  key: one`, `Plan: .*3 create.*`)
	w.hasLines(w.exits(0, syncArgs(nil)...), `create   Deployment/NS/app: .+`, `Sync: .*3 create.*`)
	w.hasLines(w.exits(0, "delete", "--dry-run"), `delete   Deployment/NS/app`)

	w.remove("old.yaml")
	w.write("typo.yaml", idle("typo", `spec: {replicsa: 1}`))
	w.exits(0, "pause", "app", "--reason=a hotfix")
	daemon := w.start("run", "--prune-grace=1h")
	w.awaitStatus(held("Deployment/old", report.RuleGrace), inState("typo", report.Failed))
	w.hasLines(w.exits(0, "status"), `ADDON +STATE +READY +PODS +MESSAGE`, `app +Paused +2/2 +1/1.*`, `failed   typo.yaml:\d+: Deployment/NS/typo: .+`,
		`paused   app: .*NS.*a hotfix.*`, `stale    Deployment/NS/old: .+`, ` {9}.*addon-manager approve old --hold=grace --set NS`)
	w.write("new.yaml", configMap("new", "one"))
	w.awaitStatus(inState("new", report.Healthy))
	daemon.stop()
	w.hasLines(daemon.stderr.String(), `\d{4}-\S+Z INFO  create ConfigMap/NS/new: .+ \[addon new\]`)
}

func TestUsersTextStaysText(t *testing.T) {
	w := newWorld(t)
	w.write("a\x1b[31m\nb.yaml", configMap("app", "\x1b]0;title\a", labelled("addonmanager.kubernetes.io/mode", "\x1b[2J")), configMap("other", "\x1b[2J"))
	w.omits(w.exits(0, "validate")+w.exits(0, "plan")+w.exits(0, syncArgs(nil)...)+w.exits(0, "pause", "--reason=\x1b[2J")+w.exits(0, "status"), "\x1b", "\a")
	w.present("ConfigMap/other")
	w.hasLines(w.exits(0, "status"), `paused .*NS.*\\x1b\[2J.*`)
}
