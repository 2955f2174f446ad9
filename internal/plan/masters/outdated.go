package masters

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// This file keeps a failover from undoing an upgrade. Each daemon records a digest of its files in the
// ledger. When the set moves on from the files that it had, the masters that still have them are
// outdated, until their files change or a person accepts them.

// maxMasters bounds the entries, since each pod of a Deployment is a new master.
const maxMasters = 32

// Reading is a master's files at one moment.
type Reading struct {
	// Master names the daemon. It is "" for a command, which is never outdated.
	Master string
	// Files is "" if it cannot be told, for want of the set's key.
	Files manifest.Sealed
	// Faulty reports whether they are not whole, as they are in the middle of a copy.
	Faulty func() bool
	At     time.Time
}

// Digest returns the digest that a master records. key is the set's, or "".
func Digest(files manifest.Summary, key string) manifest.Sealed {
	switch {
	case !files.Sensitive:
		return manifest.Sealed(files.WithSecrets)
	case key == "":
		return ""
	}
	return manifest.SealWith(key, files.WithSecrets)
}

func isOutdated(m ledger.Master) bool {
	return m.State == ledger.Outdated || m.State == ledger.LeadsOutdated
}

// Note returns the masters with one's files recorded, and whether those are outdated.
func Note(all map[string]ledger.Master, r Reading) (_ map[string]ledger.Master, outdated bool) {
	last := all[r.Master]
	if r.Master == "" || r.Files == "" || r.Files == last.Files || isOutdated(last) && r.Faulty() {
		return all, isOutdated(last)
	}
	next := ledger.Master{Files: r.Files, Since: r.At.UTC().Truncate(time.Second)}
	if last.Files.UnderAnotherKey(r.Files) {
		next.State = last.State
	}
	for _, other := range all {
		if other.State == ledger.UpToDate && other.Files == r.Files {
			next.State = ledger.UpToDate
		}
	}
	noted := map[string]ledger.Master{r.Master: next}
	newestFirst := func(a, b string) int { return cmp.Or(all[b].Since.Compare(all[a].Since), strings.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(all), newestFirst) {
		if name != r.Master && len(noted) < maxMasters {
			noted[name] = all[name]
		}
	}
	return noted, isOutdated(next)
}

// Lead returns the masters with one as the writer.
func Lead(all map[string]ledger.Master, writer string) map[string]ledger.Master {
	all = maps.Clone(all)
	for name, m := range all {
		if isOutdated(m) {
			m.State = ledger.Outdated
			if name == writer {
				m.State = ledger.LeadsOutdated
			}
			all[name] = m
		}
	}
	return all
}

// Follow returns the next ledger's masters, for a writer with these files.
func Follow(before, next ledger.Ledger, files manifest.Sealed) map[string]ledger.Master {
	if files == "" || len(next.Masters) == 0 {
		return next.Masters
	}
	all, moved := maps.Clone(next.Masters), movedOn(before, next)
	for name, m := range all {
		if m.Files == files {
			m.State = ledger.UpToDate
		} else if m.State == ledger.UpToDate && moved {
			m.State = ledger.Outdated
		}
		all[name] = m
	}
	return all
}

// movedOn is false for other files that say the same, and for those that cannot be read.
func movedOn(before, next ledger.Ledger) bool {
	differs := func(name string) bool {
		a, b := before.Record(name), next.Record(name)
		hasFiles := func(r ledger.Record) bool { return r.Absence == "" && !r.Files.IsZero() }
		// While one of an addon's files is broken, the others may still be applied.
		partly := b.Rollback == nil && a.Target.Objects != b.Target.Objects && !b.Target.Same(b.Files)
		return hasFiles(a) != hasFiles(b) || hasFiles(a) && (a.Files.Objects != b.Files.Objects || partly)
	}
	return slices.ContainsFunc(slices.AppendSeq(slices.Collect(maps.Keys(before.Addons)), maps.Keys(next.Addons)), differs)
}
