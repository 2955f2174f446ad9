package prune

import (
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

const suspended = "pruning is suspended: "

// NoObjects says what is wrong with an EmptyDirectory.
const NoObjects = "the directory names no object; pass --allow-empty if that is meant"

// EmptyDirectory is true when no addon has a manifest, unless that is allowed.
func EmptyDirectory(w *model.World) bool {
	return !w.AllowEmpty && !slices.ContainsFunc(w.Desired.Entries, func(e *manifest.Entry) bool { return e.From.Addon != object.AdmissionAddon })
}

// SawOnlyPart is true when some of the files or the objects could not be seen.
func SawOnlyPart(w *model.World) bool {
	dir := w.Desired.Directory
	return w.Desired.Outdated || len(dir.Problems) > 0 || len(dir.Blank) > 0 || len(w.Unread) > 0 || len(w.UnreadKinds) > 0 || EmptyDirectory(w)
}

// directoryComplete is rule 1.
func directoryComplete(in *input, _ []Verdict) check {
	var h Obstacle
	switch problems := in.Desired.Directory.Problems; {
	case in.Desired.Outdated:
		h = obstacle(report.CauseOutdatedFiles, suspended+"the leader's files are outdated")
	case len(problems) > 0 && problems[0].Line > 0:
		h = obstacle(report.CauseUnreadableFile, fmt.Sprintf("%s%s cannot be parsed", suspended, problems[0].Origin))
	case len(problems) > 0:
		h = obstacle(report.CauseUnreadableFile, fmt.Sprintf("%s%s cannot be read", suspended, problems[0].Origin))
	case EmptyDirectory(in.World):
		h = obstacle(report.CauseEmptyDirectory, suspended+NoObjects)
	case in.Ledger.Fault() != nil:
		h = obstacle(report.CauseLedgerUnavailable, suspended+in.Ledger.Fault().Error())
	}
	return func(Verdict) Obstacle { return h }
}

// fileComplete is rule 1 for the file that an object came from.
func fileComplete(w *model.World, s *Stale) Obstacle {
	if why := w.Desired.IncompleteFiles[s.Source()]; why != "" {
		return obstacle(report.CauseIncompleteFile, fmt.Sprintf("it came from %s, which %s", s.Source(), why))
	}
	return Obstacle{}
}
