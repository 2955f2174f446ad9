package plan

import (
	"slices"

	"github.com/addonmanager/addon-manager/internal/plan/addon/rollback"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/text"
)

// Stores lists what a plan wants stored, in this order. The engine tells it what came of each, and edits no ledger itself.
type Stores struct {
	// Recordings go into the histories.
	Recordings []*rollback.Recording
	// UnneededMemories gives by ID the addon of each one to delete. UnneededHistories gives the ID for each addon.
	UnneededMemories, UnneededHistories map[string]string
	// Ledger must be stored before any action is carried out.
	Ledger ledger.Ledger
	// Copies are the versions in force. They are stored after the actions, so that no change waits for them.
	Copies []*applied.Copy
}

// Wants is false for a recording of an earlier plan once it is repeated, or its history is gone.
func (s *Stores) Wants(old *rollback.Recording) bool {
	repeated := slices.ContainsFunc(s.Recordings, func(r *rollback.Recording) bool { return r.ID == old.ID && r.Digest == old.Digest })
	return !repeated && s.Ledger.Record(old.Addon).Past().ID == old.ID
}

// Recorded takes the number that a version was given.
func (s *Stores) Recorded(r *rollback.Recording, number int) {
	s.Ledger.Edit(r.Addon, func(record *ledger.Record) {
		record.History = new(*record.History)
		record.History.Error = ""
		if record.Trial != nil && record.Trial.Fallback == 0 && r.Works {
			record.Trial = new(*record.Trial)
			record.Trial.Fallback = number
		}
	})
}

// NotRecorded takes the cause for which a version was not stored. A trial needs its fallback.
func (s *Stores) NotRecorded(r *rollback.Recording, cause string, retried bool) {
	s.Ledger.Edit(r.Addon, func(record *ledger.Record) {
		record.History = new(*record.History)
		record.History.Error = text.Shorten(cause, rollback.MaxCause)
		if record.Trial != nil && record.Trial.Fallback == 0 && !retried {
			record.Trial = nil
		}
	})
}

// MemoryDeleted takes one of the UnneededMemories out of the ledger. Until then, each plan lists it again.
func (s *Stores) MemoryDeleted(id string) {
	s.Ledger.Edit(s.UnneededMemories[id], func(record *ledger.Record) {
		record.Memories = slices.DeleteFunc(slices.Clone(record.Memories), func(other string) bool { return other == id })
	})
}

// HistoryDeleted does the same for one of the UnneededHistories.
func (s *Stores) HistoryDeleted(addon string) { s.Ledger.Edit(addon, (*ledger.Record).ForgetHistory) }

// EndedRollbacks lists the addons whose rollback stands in a stored ledger, and no longer in this one.
func (s *Stores) EndedRollbacks(stored ledger.Ledger) (addons []string) {
	for name := range stored.Addons {
		if stored.Addons[name].Rollback == nil {
			continue
		}
		if now := s.Ledger.Record(name); now.History != nil && now.Rollback == nil && now.Absence == "" {
			addons = append(addons, s.Ledger.NameOf(name))
		}
	}
	return addons
}
