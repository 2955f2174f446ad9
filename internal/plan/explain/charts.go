package explain

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/hold"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// chartWarnings names the generated certificates that end soon, after the directory's own warnings.
func chartWarnings(w *model.World) (warnings []report.Problem) {
	dir := w.Desired.Directory
	for _, warning := range dir.Warnings {
		warnings = append(warnings, ProblemAt(warning, object.Key{}))
	}
	for _, addon := range slices.Sorted(maps.Keys(dir.Charts)) {
		for _, certificate := range dir.Charts[addon].Certificates {
			if !certificate.EndsSoon(w.Now) || w.Released(addon) {
				continue
			}
			verb := "expires"
			if certificate.NotAfter.Before(w.Now) {
				verb = "expired"
			}
			warnings = append(warnings, report.Problem{Addon: addon, File: dir.Documents[addon].From.File, Message: fmt.Sprintf(
				"the certificate %q, which its chart generated, %s at %s; the first pass after %s renews it, or renew it now with: %s",
				certificate.Subject, verb, certificate.NotAfter.Format(time.RFC3339), certificate.RenewAt.Format(time.RFC3339),
				hold.Hold{Kind: report.HoldCertificate, Addon: addon}.Command(w.CommandFlags, false))})
		}
	}
	return warnings
}

// releaseWarnings names the line that makes the files say what the ledger knows, and the delete hooks that do not run.
func (o Outcome) releaseWarnings() (warnings []report.Problem) {
	for _, a := range o.World.Desired.Addons {
		if a.Release != nil && !a.Chart.NamedInFile && a.Release.Name != a.Name && !o.World.Released(a.Name) {
			warnings = append(warnings, ProblemAt(manifest.Problem{Origin: o.World.Desired.Directory.Documents[a.Name].From, Message: fmt.Sprintf(
				"its release keeps the name that it was installed with; add \"release: %s\" to the Addon document, so that the files say so too", a.Release.Name)}, object.Key{}))
		}
	}
	for _, name := range o.Retired.DeleteHooks {
		warnings = append(warnings, report.Problem{Addon: name, Message: fmt.Sprintf(
			"%s was removed, and its delete hook %s is never run; do by hand what of its work is needed", name, o.Retired.Records[name].Removal.DeleteHook)})
	}
	return warnings
}

// certificateExpiry returns when the first of an addon's generated certificates ends, or zero. An object that is not
// about to change may still have an earlier one.
func certificateExpiry(w *model.World, a model.AddonItems) (first time.Time) {
	chart := w.Desired.Directory.Charts[a.Name]
	if chart == nil || len(chart.Certificates) == 0 || w.Released(a.Name) {
		return first
	}
	for _, c := range chart.Certificates {
		first = model.Earliest(first, c.NotAfter)
	}
	for _, it := range a.Items {
		if it.Live == nil || it.Change != nil || !chart.HoldsCertificate(it.Key) {
			continue
		}
		// A bundle may have a former authority beside its successor.
		latest := map[string]time.Time{}
		for _, c := range memory.CertificatesIn(it.Live.Tree()) {
			if c.NotAfter.After(latest[c.Subject]) {
				latest[c.Subject] = c.NotAfter
			}
		}
		for _, c := range chart.Certificates {
			first = model.Earliest(first, latest[c.Subject])
		}
	}
	return first
}
