package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

const defaultNamespace = "kube-system"

// Address says where a new set's home is: in Namespace if that is given, else in kube-system,
// else, for a user who may not read there, in Fallback.
type Address struct {
	Set, Namespace, Fallback string
}

// Locate finds a set's home, and returns its ledger too. A set that has a ledger is at home there.
func Locate(ctx context.Context, client *kube.Client, address Address) (Home, Stored, error) {
	home := Home{Namespace: cmp.Or(address.Namespace, defaultNamespace), Set: address.Set}
	stored, err := home.Load(ctx, client)
	if err == nil && address.Namespace == "" && apierrors.IsForbidden(stored.Unreadable) {
		own := Home{Namespace: address.Fallback, Set: address.Set}
		there, thereErr := own.Load(ctx, client)
		if thereErr != nil || there.ConfigMap != nil {
			return own, there, thereErr
		}
		// A server that has just started refuses everyone for a moment.
		stored, err = home.Load(ctx, client)
		if err == nil && apierrors.IsForbidden(stored.Unreadable) && there.Unreadable == nil {
			status, err := client.Get(ctx, catalog.ConfigMaps, own.Namespace, own.Name())
			there.Guessed = status == nil
			return own, there, err
		}
	}
	if err != nil || stored.ConfigMap != nil || stored.Unreadable != nil {
		return home, stored, err
	}
	return lookElsewhere(ctx, client, address, home)
}

// lookElsewhere finds the ledger of a set that was begun with other rights, or another state namespace.
func lookElsewhere(ctx context.Context, client *kube.Client, address Address, home Home) (Home, Stored, error) {
	query := kube.Query{Resource: catalog.ConfigMaps, Labels: LedgerLabel + "=" + home.Set}
	found, err := client.ListMetadata(ctx, query)
	if apierrors.IsForbidden(err) {
		query.Namespace = address.Fallback
		found, err = client.ListMetadata(ctx, query)
	}
	found = slices.DeleteFunc(found, func(o *object.Object) bool { return o.Name != home.LedgerKey().Name })
	switch {
	case err != nil && !apierrors.IsForbidden(err):
		return home, Stored{}, err
	case len(found) == 0:
		return home, From(nil), nil
	}
	other := Home{Namespace: found[0].Namespace, Set: home.Set}
	stored, err := other.Load(ctx, client)
	if err != nil || address.Namespace == "" && len(found) == 1 || other == home {
		return other, stored, err
	}
	// One that nothing rests on may be left behind on purpose.
	lease, _ := client.Get(ctx, catalog.Leases, other.Namespace, other.Name())
	if address.Namespace != "" && lease == nil && !stored.HasOrders() {
		return home, From(nil), nil
	}
	return home, Stored{}, fmt.Errorf("%w: it is %s; pass --state-namespace=%s, or move that ConfigMap to %s", ledger.ErrElsewhere, other.LedgerKey(), other.Namespace, home.Namespace)
}

// Locator finds the home of one set again and again, and never leaves one in which it has seen a
// ledger. It is safe for concurrent use.
type Locator struct {
	Address

	mu      sync.Mutex
	last    Home
	settled bool
}

// Locate is as the function of that name.
func (l *Locator) Locate(ctx context.Context, client *kube.Client) (Home, Stored, error) {
	if home, settled := l.Last(); settled {
		stored, err := home.Load(ctx, client)
		return home, stored, err
	}
	home, stored, err := Locate(ctx, client, l.Address)
	if err == nil {
		l.note(home, stored)
	}
	return home, stored, err
}

func (l *Locator) note(home Home, stored Stored) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.settled {
		l.last, l.settled = home, stored.ConfigMap != nil
	}
}

// Last returns the home that was found last, or the zero Home, and whether it is for good.
func (l *Locator) Last() (home Home, settled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last, l.settled
}
