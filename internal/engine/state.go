package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/cluster/cache"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

// Reasons for which a pass does nothing at all.
var (
	ErrOtherDirectory = errors.New("the default set is managed from another directory")
	ErrOlderRevision  = errors.New("the directory is older than the cluster")
	ErrNewerStandby   = errors.New("a standby has a newer directory")
)

// state is the set's ledger, and the watch on it and on the status.
type state struct {
	home   store.Home
	stored store.Stored
	cache  *cache.Cache
	// watched is true when the cache can be trusted to hold both ConfigMaps.
	watched bool
	// unwritable is the refusal of the last save, which holds until a later pass tries again.
	unwritable error
}

// loadLedger reports whether the ledger came straight from the server.
func (e *Engine) loadLedger(ctx context.Context) (fresh bool, err error) {
	s := &e.state
	s.unwritable = nil
	if s.home.Set == "" || apierrors.IsForbidden(s.stored.Unreadable) {
		home, stored, err := store.Locate(ctx, e.Client, e.Set, e.StateNamespace, e.Files.Namespace)
		if err != nil {
			return false, err
		}
		s.home, s.stored, fresh = home, stored, true
	}
	if e.Watch {
		s.watched = len(s.cache.Select(ctx, []kube.Query{
			kube.QueryFor(catalog.ConfigMaps, s.home.Namespace, s.home.LedgerKey().Name),
			kube.QueryFor(catalog.ConfigMaps, s.home.Namespace, s.home.Name()),
		})) == 0
	}
	switch {
	case s.watched:
		e.takeCachedLedger()
		return false, nil
	case fresh:
		return true, nil
	}
	_, err = e.reloadLedger(ctx)
	return true, err
}

func (e *Engine) takeCachedLedger() (changed bool) {
	s := &e.state
	before, now := s.stored.ConfigMap, s.cache.Get(s.home.LedgerKey())
	if changed = (before == nil) != (now == nil) || now != nil && before.ResourceVersion != now.ResourceVersion; changed || now == nil {
		s.stored = store.From(now)
	}
	return changed
}

// reloadLedger asks the server, so that a pause is obeyed however far the watch lags.
func (e *Engine) reloadLedger(ctx context.Context) (changed bool, err error) {
	s := &e.state
	_, err = s.cache.Refresh(ctx, catalog.ConfigMaps, s.home.LedgerKey())
	if apierrors.IsForbidden(err) {
		changed, s.stored = s.stored.Unreadable == nil, store.Stored{Unreadable: err}
		return changed, nil
	}
	return err == nil && e.takeCachedLedger(), err
}

func (s *state) fault() string {
	switch name := s.home.LedgerKey(); {
	case s.stored.Unreadable != nil:
		return fmt.Sprintf("the ledger %s cannot be read: %v", name, s.stored.Unreadable)
	case s.unwritable != nil:
		return fmt.Sprintf("the ledger %s cannot be written: %v", name, s.unwritable)
	}
	return ""
}

// retryIn is how soon a ledger that was refused is worth another try, or 0. A server that has
// just started lacks kube-system and its roles for a moment.
func (s *state) retryIn() time.Duration {
	switch {
	case apierrors.IsNotFound(s.unwritable):
		return 2 * time.Second
	case s.unwritable != nil || apierrors.IsForbidden(s.stored.Unreadable):
		return 20 * time.Second
	}
	return 0
}

// needsSaving is false for a mistyped path too, which must leave no ledger behind.
func (s *state) needsSaving(next ledger.Ledger) bool {
	pointless := s.stored.ConfigMap == nil && next.Path == "" && len(next.Stale) == 0
	return s.fault() == "" && !pointless && !s.stored.Holds(next)
}

// saveLedger reports whether the plan still stands.
func (e *Engine) saveLedger(ctx context.Context, next ledger.Ledger) (stands bool, err error) {
	s := &e.state
	saved, err := s.home.Save(ctx, e.Client, s.stored, next)
	switch {
	case err == nil:
		s.stored = saved
		s.cache.Put(saved.ConfigMap)
		return true, nil
	case store.IsRace(err):
		_, err = e.reloadLedger(ctx)
		return false, err
	case apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err):
		s.unwritable = err
		return false, nil
	}
	return false, fmt.Errorf("cannot write the ledger: %w", err)
}

// CheckDirectory refuses a directory that is not the one which the default set's ledger names.
func CheckDirectory(l ledger.Ledger, directory string) error {
	if l.Path == "" || l.Path == directory {
		return nil
	}
	return fmt.Errorf("%w, %s: pass --set NAME to give %s a set of its own, or --set=default to take over",
		ErrOtherDirectory, l.Path, directory)
}

// CheckRevision refuses a directory that would downgrade the cluster.
func CheckRevision(l ledger.Ledger, revision manifest.Revision) error {
	if !revision.OlderThan(l.Revision) {
		return nil
	}
	has := "no .revision that can be read"
	if revision != "" {
		has = "revision " + string(revision)
	}
	return fmt.Errorf("%w: it has %s, and revision %s was applied; raise it, or pass --allow-older", ErrOlderRevision, has, l.Revision)
}

// claim returns the ledger with this directory entered in it, or why the directory may not act.
func (e *Engine) claim(desired *manifest.Desired) (ledger.Ledger, error) {
	l := e.state.stored.Ledger
	if err := CheckDirectory(l, e.Files.Name()); e.Guard && err != nil {
		return l, err
	}
	if err := CheckRevision(l, e.dir.Revision); !e.AllowOlder && err != nil {
		return l, err
	}
	if e.GivesWay && !e.AllowOlder && e.dir.Revision.OlderThan(l.Offer) {
		return l, fmt.Errorf("%w, at revision %s", ErrNewerStandby, l.Offer)
	}
	if !e.dir.Revision.OlderThan(l.Offer) {
		l.Offer = ""
	}
	l.Guarded = e.Guard && (l.Path == "" || l.Guarded)
	if slices.ContainsFunc(desired.Entries, (*manifest.Entry).Usable) || !e.Guard && len(e.dir.Problems) == 0 {
		l.Path, l.Revision = e.Files.Name(), e.dir.Revision
	}
	return l, nil
}
