package rollback

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/text"
)

// keptVersions is how many are stored, beside the last healthy one and any that is in use.
const keptVersions = 5

// Recording is a version that is about to be replaced.
type Recording struct {
	Addon, ID string
	Present   Version
	// Next is the version that replaces it, and Digest is its digest.
	Next   []*manifest.Entry
	Digest string

	header history.Header
	// works is true when a failed change should come back to it.
	works bool
	// partial is true when some of it was never applied.
	partial bool
	// keep is a version that is in use, or 0.
	keep int
}

// Addition is what stores a recording.
type Addition struct {
	Number int
	// Version is nil if the history has it already, as it has after a crash.
	Version *history.Entry
	// Surplus holds the numbers of the versions to delete afterwards.
	Surplus []int
}

// AddTo takes the values of the secret variables that are in the two versions.
func (r *Recording) AddTo(h history.History, content history.Content) (Addition, error) {
	newest := h.Newest()
	before, _ := newest.Content()
	added, header := Addition{Number: newest.Number}, r.header
	same := before.SameObjects(content) && sets.New(before.Secrets...).HasAll(content.Secrets...)
	if !same || newest.Outcome != header.Outcome && !r.partial {
		added.Number++
		header.Number, header.Change = added.Number, Describe(before, content)
		version, err := history.New(header, content)
		if err != nil {
			return Addition{}, err
		}
		added.Version, h.Versions = &version, append(slices.Clip(h.Versions), version)
	}
	kept := sets.New(h.LastHealthy(), r.keep)
	for _, v := range h.Versions[max(0, len(h.Versions)-keptVersions):] {
		kept.Insert(v.Number)
	}
	added.Surplus = sets.List(sets.KeySet(h.Secrets).Difference(kept))
	return added, nil
}

// Concerns is false once the addon's history is no longer the one that it was made for.
func (r *Recording) Concerns(histories map[string]ledger.History) bool {
	return histories[r.Addon].ID == r.ID
}

// Stored returns the histories with the number that the version was given.
func (r *Recording) Stored(histories map[string]ledger.History, number int) map[string]ledger.History {
	return r.edit(histories, func(h *ledger.History) {
		h.Error = ""
		if h.Trial != nil && h.Trial.Fallback == 0 && r.works {
			h.Trial = new(*h.Trial)
			h.Trial.Fallback = number
		}
	})
}

// Failed returns the histories with the cause for which it was not stored. A trial needs its fallback.
func (r *Recording) Failed(histories map[string]ledger.History, cause string, retried bool) map[string]ledger.History {
	return r.edit(histories, func(h *ledger.History) {
		h.Error = text.Shorten(cause, maxCause)
		if h.Trial != nil && h.Trial.Fallback == 0 && !retried {
			h.Trial = nil
		}
	})
}

func (r *Recording) edit(histories map[string]ledger.History, change func(*ledger.History)) map[string]ledger.History {
	h := histories[r.Addon]
	change(&h)
	histories = maps.Clone(histories)
	histories[r.Addon] = h
	return histories
}
