package cluster

import (
	"context"
	"log/slog"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/ledger"
)

// Election is what a daemon needs of the server in order to lead. engine.Election documents the methods.
type Election struct {
	address store.Address
	host    string
	lease   lease.Lease
}

// NewElection makes no request. The identity lasts across terms, so that after an outage the leader
// need not wait out its own Lease.
func NewElection(client *kube.Client, address store.Address, host string, log *slog.Logger) *Election {
	return &Election{address: address, host: host, lease: lease.Lease{Client: client, Identity: host + "_" + string(uuid.NewUUID()), Log: log}}
}

// Locate finds the set's home for the next term, and returns its ledger.
func (e *Election) Locate(ctx context.Context) (ledger.Ledger, error) {
	home, stored, err := store.Locate(ctx, e.lease.Client, e.address)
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

// ConfirmLease asks the server whether it still has.
func (e *Election) ConfirmLease(ctx context.Context) error { return e.lease.Confirm(ctx) }

// FollowControllerManager runs work while the controller manager leads on this host.
func (e *Election) FollowControllerManager(ctx context.Context, work func(context.Context) error) error {
	return lease.FollowControllerManager(ctx, e.lease.Client, e.host, e.lease.Log, work)
}
