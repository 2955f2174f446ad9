package store

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Histories keeps the earlier versions of a set's addons. It is safe for concurrent use.
type Histories struct {
	client *kube.Client
	home   *Home
}

// Histories makes no request. The home need not be known until one is made.
func (h *Home) Histories(client *kube.Client) Histories { return Histories{client, h} }

// query selects one history or, with "", all.
func (h Histories) query(id string) kube.Query {
	q := kube.Query{Resource: catalog.Secrets, Namespace: h.home.Namespace, Labels: history.SetLabel + "=" + h.home.Set}
	if id != "" {
		q.Labels += "," + history.IDLabel + "=" + id
	}
	return q
}

// LoadHistory returns an empty history if there is none.
func (h Histories) LoadHistory(ctx context.Context, id string) (history.History, error) {
	secrets, _, err := h.client.List(ctx, h.query(id))
	return history.From(secrets), kube.UnwrapURLError(err)
}

// AddVersion stores a version. It fails if another writer has taken its number.
func (h Histories) AddVersion(ctx context.Context, id string, before history.History, v history.Entry) error {
	// A crash may have left some parts with this number.
	if err := h.RemoveVersion(ctx, before, v.Number); err != nil {
		return err
	}
	for _, secret := range v.Secrets(h.home.Name(), h.home.Set, id) {
		if _, err := h.client.Create(ctx, catalog.Secrets, h.home.Namespace, tree.Encode(secret), kube.WriteOptions{}); err != nil {
			return kube.UnwrapURLError(err)
		}
	}
	return nil
}

// RemoveVersion deletes the Secrets of one version.
func (h Histories) RemoveVersion(ctx context.Context, from history.History, number int) error {
	return h.remove(ctx, from.Secrets[number])
}

// DeleteHistory removes one history or, with "", all. A user who may not list Secrets never made one.
func (h Histories) DeleteHistory(ctx context.Context, id string) error {
	secrets, err := h.client.ListMetadata(ctx, h.query(id))
	if err != nil && !apierrors.IsForbidden(err) {
		return kube.UnwrapURLError(err)
	}
	return h.remove(ctx, secrets)
}

func (h Histories) remove(ctx context.Context, secrets []*object.Object) (err error) {
	for _, secret := range secrets {
		_, failure := h.client.Delete(ctx, catalog.Secrets, secret)
		err = errors.Join(err, kube.UnwrapURLError(failure))
	}
	return err
}
