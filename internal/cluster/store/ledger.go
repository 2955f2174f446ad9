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
	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Labels that name the set on its own ConfigMaps.
const (
	LedgerLabel = object.Prefix + "ledger-of"
	StatusLabel = object.Prefix + "status-of"
)

const (
	dataKey          = "ledger.json"
	defaultNamespace = "kube-system"
)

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

	text string
}

// Holds reports whether saving a ledger would change nothing.
func (s Stored) Holds(l ledger.Ledger) bool { return s.text == l.Encode() }

// From decodes a ledger's ConfigMap, which may be nil.
func From(configMap *object.Object) Stored {
	stored := Stored{ConfigMap: configMap}
	if configMap != nil {
		stored.Ledger, stored.Unreadable = ledger.Decode(tree.String(configMap.Tree(), "data", dataKey))
	}
	stored.text = stored.Encode()
	return stored
}

// Locate finds a set's home: the given namespace, else kube-system, else, for a user who may
// not read there, the fallback. It returns the ledger too.
func Locate(ctx context.Context, client *kube.Client, set, namespace, fallback string) (Home, Stored, error) {
	home := Home{Namespace: namespace, Set: set}
	if namespace == "" {
		home.Namespace = defaultNamespace
	}
	stored, err := home.Load(ctx, client)
	if err == nil && namespace == "" && apierrors.IsForbidden(stored.Unreadable) {
		narrow := Home{Namespace: fallback, Set: set}
		if there, err := narrow.Load(ctx, client); err != nil || !apierrors.IsForbidden(there.Unreadable) {
			return narrow, there, err
		}
	}
	return home, stored, err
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
		return stored, fmt.Errorf("the ledger %s cannot be read: %w", h.LedgerKey(), stored.Unreadable)
	}
	text := next.Encode()
	saved, err := client.SaveConfigMap(ctx, stored.ConfigMap, h.LedgerKey(), tree.Map{LedgerLabel: h.Set}, dataKey, text)
	if err != nil {
		return stored, err
	}
	return Stored{Ledger: next, ConfigMap: saved, text: text}, nil
}

// Update loads, edits and saves, again and again while others write too.
func (h Home) Update(ctx context.Context, client *kube.Client, edit func(*ledger.Ledger) error) error {
	backoff := retry.DefaultRetry
	backoff.Steps, backoff.Jitter = 30, 2
	return retry.OnError(backoff, IsRace, func() error {
		stored, err := h.Load(ctx, client)
		if err != nil {
			return err
		}
		next := stored.Ledger
		if err := edit(&next); err != nil || stored.Unreadable == nil && stored.Holds(next) {
			return err
		}
		_, err = h.Save(ctx, client, stored, next)
		return err
	})
}

// IsRace reports whether a save failed because someone else wrote first.
func IsRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
