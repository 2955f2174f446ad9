package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/ledger"
)

// Reasons for which a directory may not act at all.
var (
	ErrOtherDirectory = errors.New("the default set is managed from another directory")
	ErrOlderRevision  = errors.New("the directory is older than the cluster")
	ErrNewerStandby   = errors.New("a standby has a newer directory")
)

// Candidate is a process that wants to write for a set.
type Candidate struct {
	// Directory is the name under which the ledger records it.
	Directory string
	// Guard refuses a default set that another directory manages.
	Guard      bool
	AllowOlder bool
	// GivesWay is true for a daemon that can hand its Lease to a standby.
	GivesWay bool
}

// MayLead returns why a directory at this revision may not write, or nil.
func (c Candidate) MayLead(l ledger.Ledger, revision manifest.Revision) error {
	if c.Guard && l.Path != "" && l.Path != c.Directory {
		return fmt.Errorf("%w, %s: pass --set NAME to give %s a set of its own, or --set=default to take over",
			ErrOtherDirectory, l.Path, c.Directory)
	}
	if !c.AllowOlder && revision.OlderThan(l.Revision) {
		has := "no .revision that can be read"
		if revision != "" {
			has = "revision " + string(revision)
		}
		return fmt.Errorf("%w: it has %s, and revision %s was applied; raise it, or pass --allow-older", ErrOlderRevision, has, l.Revision)
	}
	return nil
}

// Claim returns the ledger with this directory entered in it, or why it may not write.
func (c Candidate) Claim(l ledger.Ledger, desired *manifest.Desired) (ledger.Ledger, error) {
	dir := desired.Directory
	if err := c.MayLead(l, dir.Revision); err != nil {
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

// ShouldOffer reports whether a standby at this revision should ask the leader to give way.
// With no ledger, there is nobody to ask.
func ShouldOffer(l ledger.Ledger, revision manifest.Revision) bool {
	return l.Version > 0 && l.Revision.OlderThan(revision) && l.Offer.OlderThan(revision)
}
