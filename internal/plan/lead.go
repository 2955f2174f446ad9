package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/masters"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// Reasons for which a directory may not act at all.
var (
	ErrOtherDirectory = errors.New("the default set is managed from another directory")
	ErrOlderRevision  = errors.New("the directory is older than the cluster")
	ErrNewerStandby   = errors.New("a standby has a newer directory")
	ErrNotWhole       = errors.New("its directory is not whole, so the other masters go first")
)

// Candidate is a process that wants to write for a set.
type Candidate struct {
	// Directory is the name under which the ledger records it.
	Directory string
	// Master names a daemon by its host and directory. It is "" for a command.
	Master string
	// Guard refuses a default set that another directory manages.
	Guard      bool
	AllowOlder bool
	// GivesWay is true for a daemon that can hand its Lease to a standby.
	GivesWay bool
	// Unopposed is the revision at which it has waited for another master to lead, and none did.
	Unopposed manifest.Revision
}

// MayLead returns why a directory may not write, or nil.
func (c Candidate) MayLead(l ledger.Ledger, files manifest.Summary) error {
	revision := files.Revision
	if c.Guard && l.Path != "" && l.Path != c.Directory {
		return fmt.Errorf("%w, %s: pass --set NAME to give %s a set of its own, or --set=default to take over",
			ErrOtherDirectory, l.Path, c.Directory)
	}
	if !c.AllowOlder && revision.OlderThan(l.Revision) {
		has := "no .revision that can be read"
		if revision != "" {
			has = "revision " + string(revision)
		} else if files.Fault != "" {
			return fmt.Errorf("%s; until that is fixed, its .revision is not known, so %w", files.Fault, ErrOlderRevision)
		}
		return fmt.Errorf("%w: it has %s, and revision %s was applied; raise it, or pass --allow-older", ErrOlderRevision, has, l.Revision)
	}
	return nil
}

// Claim returns the ledger with this directory entered in it, or why it may not write.
func (c Candidate) Claim(l ledger.Ledger, desired *manifest.Desired) (ledger.Ledger, error) {
	dir := desired.Directory
	files := manifest.Summary{Revision: dir.Revision}
	if len(dir.Problems) > 0 {
		files.Fault = dir.Problems[0].Origin.String() + ": " + dir.Problems[0].Message
	}
	if err := c.MayLead(l, files); err != nil {
		return l, err
	}
	if !dir.Revision.OlderThan(l.Offer) {
		l.Offer = ""
	} else if c.GivesWay && !c.AllowOlder {
		return l, fmt.Errorf("%w, at revision %s", ErrNewerStandby, l.Offer)
	}
	l.Guarded = c.Guard && (l.Path == "" || l.Guarded)
	if slices.ContainsFunc(desired.Entries, (*manifest.Entry).Usable) || !c.Guard && len(dir.Problems) == 0 {
		l.Path, l.Revision = c.Directory, dir.Revision
	}
	return l, nil
}

// MayRaise returns ErrNotWhole for files that would shut the intact masters out by their higher revision.
func (c Candidate) MayRaise(l ledger.Ledger, revision manifest.Revision, files func() manifest.Summary) error {
	if !c.GivesWay || !l.Revision.OlderThan(revision) || revision == c.Unopposed {
		return nil
	}
	return CheckWhole(files())
}

// CheckWhole returns ErrNotWhole with its cause, or nil.
func CheckWhole(files manifest.Summary) error {
	if files.Fault == "" {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrNotWhole, files.Fault)
}

// ShouldOffer reports whether a standby with these files should ask the leader to give way.
// With no ledger, there is nobody to ask.
func ShouldOffer(l ledger.Ledger, files manifest.Summary) bool {
	return files.Fault == "" && l.Version > 0 && l.Revision.OlderThan(files.Revision) && l.Offer.OlderThan(files.Revision)
}

// CheckHome refuses to begin a ledger in a guessed place for a set that has objects, and so a ledger already.
func CheckHome(stored ledger.State, set string, live map[object.Key]*object.Object) error {
	if !stored.Guessed {
		return nil
	}
	for _, o := range live {
		if o.Set() == set {
			return fmt.Errorf("%w, most likely kube-system, which may not be read; grant that right (--state-namespace would begin a new ledger, without its pauses)", ledger.ErrElsewhere)
		}
	}
	return nil
}

// Note returns the ledger with a daemon's files recorded, and whether the set has moved on from them.
func (c Candidate) Note(l ledger.Ledger, files masters.Reading) (_ ledger.Ledger, outdated bool) {
	files.Master = c.Master
	l.Masters, outdated = masters.Note(l.Masters, files)
	held := ""
	if outdated && !c.AllowOlder {
		held = c.Master
	}
	l.Masters = masters.WithHeld(l.Masters, held)
	return l, held != ""
}
