// Package store keeps a set's own records in the cluster: its ledger, its status and its Events.
package store

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/retry"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Labels that name the set on its own ConfigMaps, and on the Lease of each of its daemons.
const (
	LedgerLabel = object.Prefix + "ledger-of"
	StatusLabel = object.Prefix + "status-of"
	MasterLabel = object.Prefix + "master-of"
)

const dataKey = "ledger.json"

// Home is where a set keeps its ledger, status and Lease.
type Home struct {
	Namespace, Set string
}

// CheckSetName refuses a name that cannot go into a label and the names of the set's objects.
func CheckSetName(set string) error {
	// The status of the set "a-state" would have the name of the ledger of the set "a".
	if len(validation.IsDNS1123Label(set)) > 0 || strings.HasSuffix(set, "-state") {
		return fmt.Errorf("the set name %q must be at most 63 lower-case letters, digits and inner dashes, and not end in -state", set)
	}
	return nil
}

// Name is that of the status ConfigMap and of the Lease.
func (h Home) Name() string { return "addon-manager-" + h.Set }

// LedgerKey identifies the ledger's ConfigMap.
func (h Home) LedgerKey() object.Key {
	return object.Key{Kind: object.ConfigMap, Namespace: h.Namespace, Name: h.Name() + "-state"}
}

// StatusKey identifies a set's status ConfigMap.
func (h Home) StatusKey() object.Key {
	return object.Key{Kind: object.ConfigMap, Namespace: h.Namespace, Name: h.Name()}
}

// Stored is a ledger as it was found.
type Stored struct {
	ledger.Ledger
	// ConfigMap is nil when there is none.
	ConfigMap *object.Object
	// Unreadable says why the ledger cannot be trusted. Such a ledger is never overwritten.
	Unreadable error
	// Guessed is true for a home that shows no trace of the set, when the usual one may not be read.
	Guessed bool

	text string
}

// From decodes a ledger's ConfigMap, which may be nil.
func From(configMap *object.Object) Stored {
	stored := Stored{ConfigMap: configMap}
	if configMap != nil {
		stored.Ledger, stored.Unreadable = ledger.Decode(tree.String(configMap.Tree(), "data", dataKey))
	}
	stored.text = stored.Encode()
	return stored
}

// Unreadable is the error for a ledger that cannot be trusted.
func (h Home) Unreadable(cause error) error {
	return fmt.Errorf("the ledger %s cannot be read: %w", h.LedgerKey(), cause)
}

// Load reads the ledger. A refusal is an unreadable ledger, not an error.
func (h Home) Load(ctx context.Context, client *kube.Client) (Stored, error) {
	configMap, err := client.Get(ctx, catalog.ConfigMaps, h.Namespace, h.LedgerKey().Name)
	if apierrors.IsForbidden(err) {
		return Stored{Unreadable: err}, nil
	}
	return From(configMap), err
}

// Save replaces exactly the stored version, and fails with a conflict if another came between.
func (h Home) Save(ctx context.Context, client *kube.Client, stored Stored, next ledger.Ledger) (Stored, error) {
	if stored.Unreadable != nil {
		return stored, h.Unreadable(stored.Unreadable)
	}
	saved, err := client.SaveConfigMap(ctx, stored.ConfigMap, h.LedgerKey(), tree.Map{LedgerLabel: h.Set}, dataKey, next.Encode())
	if err != nil {
		return stored, err
	}
	return From(saved), nil
}

// Update loads, edits and saves, again and again while others write too. An edit that changes
// nothing costs no write.
func (h Home) Update(ctx context.Context, client *kube.Client, edit func(*ledger.Ledger)) error {
	backoff := retry.DefaultRetry
	backoff.Steps, backoff.Jitter = 30, 2
	return retry.OnError(backoff, IsRace, func() error {
		stored, err := h.Load(ctx, client)
		if err != nil {
			return err
		}
		next := stored.Ledger
		edit(&next)
		if stored.Unreadable == nil && stored.text == next.Encode() {
			return nil
		}
		_, err = h.Save(ctx, client, stored, next)
		return err
	})
}

// IsRace reports whether a save failed because someone else wrote first.
func IsRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
