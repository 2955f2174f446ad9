// Package masters tells from the Leases who leads a set, and from that and the status whether all is well.
package masters

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/addonmanager/addon-manager/pkg/report"
)

const (
	// Heartbeat is how often a daemon says that it is there.
	Heartbeat   = 10 * time.Second
	SilentAfter = 4 * Heartbeat
	// forgetAfter is when a daemon that is gone is no longer listed.
	forgetAfter = 24 * time.Hour
)

// Presence is what a daemon says of itself. It is stored, and fields may be added within a version.
type Presence struct {
	Version   int    `json:"version"`
	Directory string `json:"directory"`
	// Identity is its name in the set's Lease. It is "" for a daemon that needs none.
	Identity string      `json:"identity,omitempty"`
	Role     report.Role `json:"role"`
	Revision string      `json:"revision,omitempty"`
	Digest   string      `json:"digest,omitempty"`
	Reason   string      `json:"reason,omitempty"`

	Host string    `json:"-"`
	Seen time.Time `json:"-"`
}

// LongGone reports whether the daemon's Lease should be deleted. now is by the server's clock.
func (p Presence) LongGone(now time.Time) bool { return now.Sub(p.Seen) > forgetAfter }

// Lease is how the set's Lease stands.
type Lease struct {
	Exists bool
	// Holder is "" unless it is held now.
	Holder  string
	Renewed time.Time
	Err     error
}

// Survey is the Leases at one moment.
type Survey struct {
	Lease     Lease
	Presences []Presence
	// Err is the failure to list the Presences.
	Err error
	// Now is by the server's clock, as is each Presence's Seen.
	Now time.Time
}

// Leadership returns nil for a set that has never had a daemon. publisher is that of its status.
func (s Survey) Leadership(publisher string) *report.Leadership {
	if !s.Lease.Exists && len(s.Presences) == 0 && !strings.HasPrefix(publisher, "run ") {
		return nil
	}
	l := &report.Leadership{Masters: []report.Master{}, Warnings: []string{}, LastLed: s.Lease.Renewed}
	l.Leader = s.Lease.Holder[:max(0, strings.LastIndex(s.Lease.Holder, "_"))]
	l.Leader = cmp.Or(l.Leader, s.Lease.Holder)
	for _, p := range s.Presences {
		m := s.master(p)
		switch {
		case m.Role == report.Leader:
			l.Leader = m.Host
		case p.Identity == "" && !m.LastSeen.IsZero() && p.Seen.After(l.LastLed):
			l.LastLed = p.Seen
		}
		l.Masters = append(l.Masters, m)
	}
	slices.SortFunc(l.Masters, func(a, b report.Master) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Directory, b.Directory))
	})
	if l.LastLed = l.LastLed.UTC().Truncate(time.Second); l.Leader != "" {
		l.LastLed = time.Time{}
	}
	if err := cmp.Or(s.Lease.Err, s.Err); err != nil {
		l.Warnings = append(l.Warnings, "the masters are not known: "+err.Error())
	}
	l.Warnings = append(l.Warnings, differentFiles(l.Masters)...)
	return l
}

// master believes the set's Lease over what a daemon last said.
func (s Survey) master(p Presence) report.Master {
	m := report.Master{Host: p.Host, Directory: p.Directory, Role: p.Role, Revision: p.Revision, Digest: p.Digest, Reason: p.Reason}
	holds := p.Identity != "" && p.Identity == s.Lease.Holder
	switch {
	case holds && p.Role != report.Leader:
		m.Role, m.Reason = report.Leader, ""
	case holds:
	case p.Role == report.Stopped:
		m.LastSeen = p.Seen.UTC().Truncate(time.Second)
	case s.Now.Sub(p.Seen) > SilentAfter || p.Role == report.Leader && p.Identity != "" && s.Lease.Err == nil:
		m.Role, m.Reason, m.LastSeen = report.Silent, "", p.Seen.UTC().Truncate(time.Second)
	}
	return m
}

func running(all []report.Master) []report.Master {
	return slices.DeleteFunc(slices.Clone(all), func(m report.Master) bool { return !m.LastSeen.IsZero() })
}

// differentFiles finds each revision that does not stand for one set of files.
func differentFiles(all []report.Master) (warnings []string) {
	first, other := map[string]report.Master{}, map[string]report.Master{}
	for _, m := range running(all) {
		switch known := first[m.Revision]; {
		case m.Digest == "":
		case known.Digest == "":
			first[m.Revision] = m
		case known.Digest != m.Digest:
			other[m.Revision] = m
		}
	}
	for _, revision := range slices.Sorted(maps.Keys(other)) {
		under := "at revision " + revision
		if revision == "" {
			under = "and no revision"
		}
		warnings = append(warnings, fmt.Sprintf("%s and %s have different files %s, so a failover would change the cluster or hold the set", first[revision].Host, other[revision].Host, under))
	}
	return warnings
}
