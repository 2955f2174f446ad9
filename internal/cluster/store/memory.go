package store

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// MemoryKey identifies the Secret that holds a chart's memory.
func (h Home) MemoryKey(id string) object.Key {
	return object.Key{Kind: object.Secret, Namespace: h.Namespace, Name: h.Name() + "-memory-" + id}
}

// IsRecord reports whether an object is one in which the set keeps its own state.
func (h Home) IsRecord(o *object.Object) bool {
	return o.Namespace == h.Namespace && (o.Name == h.Name() || o.Name == h.KeyName() || o.Key == h.LedgerKey() || o.Labels[memory.Label] == h.Set ||
		o.Labels[history.SetLabel] == h.Set || o.Labels[applied.Label] == h.Set || o.Labels[MasterLabel] == h.Set)
}

// SaveMemory replaces exactly the version that an update was made from. If another came between, IsRace is true of the error.
func (h Home) SaveMemory(ctx context.Context, client *kube.Client, update memory.Update) (*object.Object, error) {
	key := h.MemoryKey(update.ID)
	body := update.Next.Secret(key.Name, h.Set)
	if update.Base == nil {
		return client.Create(ctx, catalog.Secrets, key.Namespace, tree.Encode(body), kube.WriteOptions{})
	}
	saved, err := client.Edit(ctx, catalog.Secrets, update.Base, body, kube.WriteOptions{})
	if apierrors.IsNotFound(err) {
		err = kube.DeletedMeanwhile(catalog.Secrets, key)
	}
	return saved, err
}

// LoadMemory returns the memory as an update that changes nothing. Its Base is nil when there is none.
func (h Home) LoadMemory(ctx context.Context, client *kube.Client, id string) (memory.Update, error) {
	key, update := h.MemoryKey(id), memory.Update{ID: id}
	var err error
	if update.Base, err = client.Get(ctx, catalog.Secrets, key.Namespace, key.Name); update.Base != nil {
		update.Next, err = memory.From(update.Base)
	}
	if err != nil {
		return update, fmt.Errorf("cannot read %s: %w", key, err)
	}
	return update, nil
}

// DeleteMemory does nothing if it is gone already.
func (h Home) DeleteMemory(ctx context.Context, client *kube.Client, id string) error {
	key := h.MemoryKey(id)
	secret, err := client.Get(ctx, catalog.Secrets, key.Namespace, key.Name)
	if secret != nil {
		_, err = client.Delete(ctx, catalog.Secrets, secret)
	}
	return err
}
