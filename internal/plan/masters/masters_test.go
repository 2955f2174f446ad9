package masters

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/addonmanager/addon-manager/pkg/report"
)

func TestCheck(t *testing.T) {
	now := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		change func(*Survey, *report.Report)
		want   string
	}{
		"all is well":            {func(*Survey, *report.Report) {}, ""},
		"a set that sync keeps":  {func(s *Survey, r *report.Report) { *s, r.Publisher = Survey{}, "sync on a" }, ""},
		"the leader has crashed": {func(s *Survey, _ *report.Report) { s.Lease.Holder = "" }, "nobody leads"},
		"a sync after that":      {func(s *Survey, r *report.Report) { s.Lease.Holder, r.Publisher = "", "sync on a" }, "nobody leads"},
		"no election":            {func(s *Survey, _ *report.Report) { s.Lease, s.Presences[0].Identity = Lease{}, "" }, ""},
		"no election, and dead": {func(s *Survey, _ *report.Report) {
			s.Lease, s.Presences[0].Identity, s.Now = Lease{}, "", now.Add(time.Minute)
		}, "nobody leads"},
		"the first release":     {func(s *Survey, _ *report.Report) { s.Presences = nil }, ""},
		"no right to list":      {func(s *Survey, _ *report.Report) { s.Err = errors.New("forbidden") }, "not known"},
		"other files":           {func(s *Survey, _ *report.Report) { s.Presences[1].Digest = "other" }, "a and b have different files at revision 1"},
		"another revision":      {func(s *Survey, _ *report.Report) { s.Presences[1].Revision = "0" }, "b has revision 0"},
		"a master that is gone": {func(s *Survey, _ *report.Report) { s.Presences[1].Revision, s.Presences[1].Role = "0", report.Stopped }, ""},
		"passes that fail":      {func(s *Survey, _ *report.Report) { s.Presences[0].Reason = "its passes fail" }, "a leads, but"},
		"an unhealthy addon":    {func(_ *Survey, r *report.Report) { r.Addons[0].State = report.Unhealthy }, "dns is Unhealthy"},
		"two versions":          {func(_ *Survey, r *report.Report) { r.Addons[0].TwoVersions = true }, "two versions"},
		"a valid certificate":   {func(_ *Survey, r *report.Report) { r.Addons[0].CertificateExpiry = now.Add(time.Second) }, ""},
		"an expired one":        {func(_ *Survey, r *report.Report) { r.Addons[0].CertificateExpiry = now.Add(-time.Second) }, "certificate that expired"},
		"a failure":             {func(_ *Survey, r *report.Report) { r.Failures = []report.Problem{{}} }, "1 failure"},
		"a held prune":          {func(_ *Survey, r *report.Report) { r.Stale = []report.Stale{{Rule: report.RuleMassDeletion}} }, "1 hold"},
		"what is left behind":   {func(_ *Survey, r *report.Report) { r.Stale = []report.Stale{{Rule: report.RuleWhitelist}} }, ""},
		"a paused object":       {func(_ *Survey, r *report.Report) { r.Pauses = []report.Pause{{}} }, "1 pause"},
	} {
		survey := Survey{Now: now, Lease: Lease{Exists: true, Holder: "a_1"}, Presences: []Presence{
			{Host: "a", Identity: "a_1", Role: report.Leader, Revision: "1", Digest: "same", Seen: now},
			{Host: "b", Identity: "b_1", Role: report.Standby, Revision: "1", Digest: "same", Seen: now},
		}}
		status := report.Report{Publisher: "run on a", Prune: report.PruneSettings{Enabled: true}, Addons: []report.Addon{{Name: "dns", State: report.Healthy}}}
		c.change(&survey, &status)
		status.Leadership = survey.Leadership(status.Publisher)
		if got := strings.Join(Check(status, now), "; "); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestLongGone(t *testing.T) {
	now := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	for silence, want := range map[time.Duration]bool{-time.Hour: false, 2 * SilentAfter: false, 24 * time.Hour: false, 25 * time.Hour: true} {
		if got := (Presence{Seen: now.Add(-silence)}).LongGone(now); got != want {
			t.Errorf("after %s of silence: got %t, want %t", silence, got, want)
		}
	}
}
