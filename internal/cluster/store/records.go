package store

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/cluster/cache"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Records is one set's ledger, status and histories, as a series of passes reads and writes them.
type Records struct {
	Histories

	client  *kube.Client
	locator *Locator
	cache   *cache.Cache

	home    Home
	stored  Stored
	guessed bool
	// unwritable is the failure of the last save.
	unwritable error
	// watched is true when the cache can be trusted to hold both ConfigMaps.
	watched bool
}

// NewRecords makes no request. changed is called when a watch sees either ConfigMap change.
func NewRecords(client *kube.Client, locator *Locator, changed func(object.Key)) *Records {
	r := &Records{client: client, locator: locator, cache: cache.New(client, cache.Options{Changed: changed})}
	r.Histories = r.home.Histories(client)
	return r
}

// Home is known once OpenLedger has succeeded.
func (r *Records) Home() Home { return r.home }

// Cache is for starting and ending the watch.
func (r *Records) Cache() *cache.Cache { return r.cache }

// Ledger returns the ledger as it was last read or saved.
func (r *Records) Ledger() ledger.State {
	state := ledger.State{Ledger: r.stored.Ledger, Exists: r.stored.ConfigMap != nil, Encoded: r.stored.text}
	state.Guessed = r.guessed && !state.Exists
	if r.stored.Unreadable != nil {
		state.Unreadable = r.home.Unreadable(r.stored.Unreadable)
	}
	if r.unwritable != nil {
		state.Unwritable = fmt.Errorf("the ledger %s cannot be written: %w", r.home.LedgerKey(), r.unwritable)
	}
	return state
}

// OpenLedger reads the ledger for a new pass, from a watch if that is wanted and allowed. It reports
// whether the ledger came straight from the server.
func (r *Records) OpenLedger(ctx context.Context, watch bool) (fresh bool, err error) {
	r.RetryLedger()
	if r.home.Set == "" || apierrors.IsForbidden(r.stored.Unreadable) || r.Ledger().Guessed {
		home, stored, err := r.locator.Locate(ctx, r.client)
		if err != nil {
			return false, err
		}
		if apierrors.IsForbidden(stored.Unreadable) {
			r.refused(stored.Unreadable)
		} else {
			r.stored = stored
		}
		r.home, r.guessed, fresh = home, stored.Guessed, true
	}
	if watch {
		failed := r.cache.Select(ctx, []kube.Query{
			kube.QueryFor(catalog.ConfigMaps, r.home.Namespace, r.home.LedgerKey().Name),
			kube.QueryFor(catalog.ConfigMaps, r.home.Namespace, r.home.Name()),
		})
		r.watched = len(failed) == 0
	}
	switch {
	case r.watched:
		r.takeCachedLedger()
		return false, nil
	case fresh:
		return true, nil
	}
	_, err = r.ReloadLedger(ctx)
	return true, err
}

// RetryLedger forgets that the last save failed.
func (r *Records) RetryLedger() { r.unwritable = nil }

func (r *Records) takeCachedLedger() (changed bool) {
	before, now := r.stored.ConfigMap, r.cache.Get(r.home.LedgerKey())
	changed = (before == nil) != (now == nil) || now != nil && before.ResourceVersion != now.ResourceVersion
	if changed || now == nil {
		r.stored = From(now)
		r.locator.note(r.home, r.stored)
	}
	return changed
}

// ReloadLedger asks the server, so that a pause is obeyed however far the watch lags.
func (r *Records) ReloadLedger(ctx context.Context) (changed bool, err error) {
	_, err = r.cache.Refresh(ctx, catalog.ConfigMaps, r.home.LedgerKey())
	if apierrors.IsForbidden(err) {
		return r.refused(err), nil
	}
	return err == nil && r.takeCachedLedger(), err
}

// refused keeps the pauses and rollbacks that were last read.
func (r *Records) refused(err error) (changed bool) {
	changed = r.stored.Unreadable == nil
	r.stored = Stored{Ledger: r.stored.Ledger, Unreadable: err}
	return changed
}

// SaveLedger reports false when someone else wrote first or the write failed. Ledger then shows it.
func (r *Records) SaveLedger(ctx context.Context, next ledger.Ledger) (saved bool, err error) {
	stored, err := r.home.Save(ctx, r.client, r.stored, next)
	switch {
	case err == nil:
		r.stored = stored
		r.locator.note(r.home, stored)
		r.cache.Put(stored.ConfigMap)
		return true, nil
	case IsRace(err):
		_, err = r.ReloadLedger(ctx)
		return false, err
	}
	r.unwritable = kube.UnwrapURLError(err)
	return false, ctx.Err()
}

// Status returns what is published. A status that is absent or cannot be decoded is the zero Report.
func (r *Records) Status(ctx context.Context) (report.Report, error) {
	var err error
	if !r.watched {
		_, err = r.cache.Refresh(ctx, catalog.ConfigMaps, r.home.StatusKey())
	}
	status, unreadable := StatusIn(r.cache.Get(r.home.StatusKey()))
	if unreadable != nil {
		return report.Report{}, err
	}
	return status, err
}

// WriteStatus replaces what is published with a Bounded report.
func (r *Records) WriteStatus(ctx context.Context, status report.Report) error {
	key := r.home.StatusKey()
	write := func(previous *object.Object) (*object.Object, error) {
		return r.client.SaveConfigMap(ctx, previous, key, tree.Map{StatusLabel: r.home.Set}, statusKey, string(tree.Encode(status)))
	}
	saved, err := write(r.cache.Get(key))
	if IsRace(err) {
		if saved, err = r.cache.Refresh(ctx, catalog.ConfigMaps, key); err == nil {
			saved, err = write(saved)
		}
	}
	if err == nil {
		r.cache.Put(saved)
	}
	return err
}
