package cluster

import (
	"context"
	"log/slog"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/plan/masters"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// Election is what a daemon needs of the server in order to lead. engine.Election documents the methods.
type Election struct {
	locator *store.Locator
	host    string
	lease   lease.Lease
}

// NewElection makes no request. The identity lasts across terms, so that after an outage the leader
// need not wait out its own Lease.
func NewElection(client *kube.Client, locator *store.Locator, host string, log *slog.Logger) *Election {
	return &Election{locator: locator, host: host, lease: lease.Lease{Client: client, Identity: host + "_" + string(uuid.NewUUID()), Log: log}}
}

// Identity is this daemon's name in the Lease.
func (e *Election) Identity() string { return e.lease.Identity }

// Locate finds the set's home for the next term, and returns its ledger.
func (e *Election) Locate(ctx context.Context) (ledger.Ledger, error) {
	home, stored, err := e.locator.Locate(ctx, e.lease.Client)
	e.lease.Home = home
	return stored.Ledger, err
}

// ReadLedger returns the ledger, or as much of it as can be read.
func (e *Election) ReadLedger(ctx context.Context) (ledger.Ledger, error) {
	stored, err := e.lease.Home.Load(ctx, e.lease.Client)
	return stored.Ledger, err
}

// UpdateLedger edits the ledger. edit may be called several times, each time with a fresh one.
func (e *Election) UpdateLedger(ctx context.Context, edit func(*ledger.Ledger)) error {
	return e.lease.Home.Update(ctx, e.lease.Client, edit)
}

// HoldLease runs work while this daemon has the set's Lease.
func (e *Election) HoldLease(ctx context.Context, work func(context.Context) error) error {
	return e.lease.Lead(ctx, work)
}

// AwaitVacancy returns when no other daemon wants the Lease.
func (e *Election) AwaitVacancy(ctx context.Context, evenIfAbsent bool) {
	e.lease.AwaitVacancy(ctx, evenIfAbsent)
}

// ConfirmLease asks the server whether it still has. A Lease that is not beside the ledger counts for nothing.
func (e *Election) ConfirmLease(ctx context.Context) error {
	if home, _ := e.locator.Last(); home != e.lease.Home {
		return lease.ErrLost
	}
	return e.lease.Confirm(ctx)
}

// FollowControllerManager runs work while the controller manager leads on this host.
func (e *Election) FollowControllerManager(ctx context.Context, work func(context.Context) error) error {
	return lease.FollowControllerManager(ctx, e.lease.Client, e.host, e.lease.Log, work)
}

// Announce says what this daemon does, once the set's home is known.
func (e *Election) Announce(ctx context.Context, presence masters.Presence) error {
	home, _ := e.locator.Last()
	if home.Set == "" {
		return nil
	}
	presence.Host = e.host
	return lease.Announce(ctx, e.lease.Client, home, presence)
}

// ForgetMasters removes what the daemons that are long gone have said.
func (e *Election) ForgetMasters(ctx context.Context) error {
	home, _ := e.locator.Last()
	return lease.Forget(ctx, e.lease.Client, home, masters.Presence.LongGone)
}

// DigestKey returns "" until the set's home is known.
func (e *Election) DigestKey(ctx context.Context, create bool) (string, error) {
	home, settled := e.locator.Last()
	if !settled {
		return "", nil
	}
	return home.DigestKey(ctx, e.lease.Client, create)
}
