package e2e

import (
	"regexp"
	"strings"

	"github.com/addonmanager/addon-manager/pkg/report"
)

// wayOut returns the command that a report prints beside a stale object, or a hold on a named one.
func (w *world) wayOut(r report.Report, ref string) string {
	w.t.Helper()
	if stale, found := w.staleIn(r, ref); found {
		return stale.Command
	}
	for _, hold := range r.Holds {
		if w.is(hold.Object, ref) {
			return hold.Command
		}
	}
	w.t.Fatalf("nothing holds %s in %+v", ref, r)
	return ""
}

var commandInText = regexp.MustCompile(`(addon-manager approve|kubectl)( [\w./=,-]+)+`)

// advice returns the command in a warning about an object.
func (w *world) advice(r report.Report, ref string) string {
	w.t.Helper()
	for _, problem := range r.Warnings {
		if command := commandInText.FindString(problem.Message); command != "" && w.is(problem.Object, ref) {
			return command
		}
	}
	w.t.Fatalf("no warning about %s has a command: %+v", ref, r.Warnings)
	return ""
}

// paste runs a printed command as it stands, with no flag of the world's.
func (w *world) paste(command string) {
	w.t.Helper()
	program, args, _ := strings.Cut(command, " ")
	switch program {
	case "kubectl":
		w.kubectl(strings.Fields(args)...)
	case "addon-manager":
		bare := *w
		bare.set = ""
		bare.exits(0, strings.Fields(args)...)
	default:
		w.t.Fatalf("%q is not a command", command)
	}
}

// lift runs the command that is printed beside an object, which must name the kind of its hold.
func (w *world) lift(r report.Report, ref string, kind report.HoldKind) {
	w.t.Helper()
	command := w.wayOut(r, ref)
	w.mentions(command, "--hold", string(kind))
	w.paste(command)
}
