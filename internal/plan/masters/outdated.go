package masters

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// This file keeps a failover from undoing an upgrade or a rotation. Each daemon records in the ledger a digest
// of its files, and one of each secret. When the set moves on from one of those inputs, the masters that still
// have it are outdated, until it changes or a person accepts it.

// maxMasters bounds the entries, since each pod of a Deployment is a new master.
const maxMasters = 32

// Inputs holds the digests of a master's inputs, as in ledger.Master. It is nil if they cannot be told, for want of the set's key.
type Inputs map[string]manifest.Sealed

// InputsOf takes the set's key, or "".
func InputsOf(files manifest.Summary, key string) Inputs {
	switch {
	case !files.Sensitive:
		return Inputs{"": manifest.Sealed(files.Digest)}
	case key == "":
		return nil
	}
	inputs := Inputs{"": manifest.SealWith(key, files.Digest)}
	for name, value := range files.Secrets {
		inputs[name] = manifest.SealWith(key, object.Digest(name, value))
	}
	return inputs
}

// Reading is a master's inputs at one moment.
type Reading struct {
	// Master names the daemon. It is "" for a command, which is never outdated.
	Master string
	Inputs Inputs
	// Faulty reports whether the files are not whole, as they are in the middle of a copy.
	Faulty func() bool
	At     time.Time
}

func isOutdated(m ledger.Master) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.Inputs)), func(input ledger.Input) bool { return input.State == ledger.Outdated })
}

// Note returns the masters with one's inputs recorded, and whether any of those is outdated.
func Note(all map[string]ledger.Master, r Reading) (_ map[string]ledger.Master, outdated bool) {
	last := all[r.Master]
	same := maps.EqualFunc(last.Inputs, r.Inputs, func(input ledger.Input, digest manifest.Sealed) bool { return input.Digest == digest })
	if r.Master == "" || r.Inputs == nil || same || isOutdated(last) && r.Faulty() {
		return all, isOutdated(last)
	}
	next := ledger.Master{Inputs: map[string]ledger.Input{}, Since: r.At.UTC().Truncate(time.Second)}
	for name, digest := range r.Inputs {
		input := ledger.Input{Digest: digest}
		if before := last.Inputs[name]; before.Digest == digest || before.Digest.UnderAnotherKey(digest) {
			input.State = before.State
		}
		for _, other := range all {
			if other.Inputs[name] == (ledger.Input{Digest: digest, State: ledger.UpToDate}) {
				input.State = ledger.UpToDate
			}
		}
		next.Inputs[name] = input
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

// WithHeld returns the masters with just this one held or, with "", none.
func WithHeld(all map[string]ledger.Master, held string) map[string]ledger.Master {
	all = maps.Clone(all)
	for name, m := range all {
		m.Held = name == held
		all[name] = m
	}
	return all
}

// Follow returns the next ledger's masters, for a writer with these inputs.
func Follow(before, next ledger.Ledger, writer Inputs) map[string]ledger.Master {
	if writer == nil || len(next.Masters) == 0 {
		return next.Masters
	}
	all, moved := maps.Clone(next.Masters), movedOn(before, next)
	for master, m := range all {
		m.Inputs = maps.Clone(m.Inputs)
		for name, input := range m.Inputs {
			if digest, used := writer[name]; input.Digest == digest {
				input.State = ledger.UpToDate
			} else if used && moved && input.State == ledger.UpToDate {
				input.State = ledger.Outdated
			}
			m.Inputs[name] = input
		}
		all[master] = m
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
