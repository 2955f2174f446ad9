package masters

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Check lists what is not well with a set, by its status and Leadership.
func Check(status report.Report, now time.Time) (faults []string) {
	if status.Leadership != nil {
		faults = checkLeadership(*status.Leadership)
	}
	for _, a := range status.Addons {
		if a.State != report.Healthy && a.State != report.Released {
			faults = append(faults, fmt.Sprintf("%s is %s", a.Name, a.State))
		}
		if !a.CertificateExpiry.IsZero() && now.After(a.CertificateExpiry) {
			faults = append(faults, a.Name+" has a generated certificate that expired at "+a.CertificateExpiry.Format(time.RFC3339))
		}
		if a.TwoVersions {
			faults = append(faults, a.Name+" runs in two versions")
		}
	}
	// What is left behind or kept stays for good, as it was told to.
	held := len(status.Holds) + len(slices.DeleteFunc(slices.Clone(status.Stale), func(s report.Stale) bool {
		return !status.Prune.Enabled || s.Rule > report.RuleComplete && s.Rule < report.RuleGrace
	}))
	for _, found := range []struct {
		count int
		noun  string
	}{{len(status.Failures), "failure"}, {held, "hold"}, {len(status.Pauses), "pause"}} {
		if found.count > 0 {
			faults = append(faults, text.Count(found.count, found.noun))
		}
	}
	return faults
}

func checkLeadership(l report.Leadership) (faults []string) {
	if l.Leader == "" {
		faults = append(faults, "nobody leads")
	}
	faults = append(faults, l.Warnings...)
	masters := running(l.Masters)
	for _, m := range masters {
		if m.Role == report.Leader && m.Reason != "" {
			faults = append(faults, m.Host+" leads, but "+m.Reason)
		}
		if a, b := manifest.Revision(m.Revision), manifest.Revision(masters[0].Revision); a.OlderThan(b) || b.OlderThan(a) {
			faults = append(faults, fmt.Sprintf("%s has revision %s, and %s has %s", m.Host, cmp.Or(m.Revision, "none"), masters[0].Host, cmp.Or(masters[0].Revision, "none")))
		}
	}
	return faults
}
