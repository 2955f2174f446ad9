package store

import (
	"context"
	"slices"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// LoadApplied lists the Secrets that hold the versions in force.
func (h Home) LoadApplied(ctx context.Context, client *kube.Client) ([]*object.Object, error) {
	secrets, _, err := client.List(ctx, kube.Query{Resource: catalog.Secrets, Namespace: h.Namespace, Labels: applied.Label + "=" + h.Set})
	return secrets, kube.UnwrapURLError(err)
}

// LoadApplied always asks the server.
func (r *Records) LoadApplied(ctx context.Context) ([]*object.Object, error) {
	return r.home.LoadApplied(ctx, r.client)
}

// SaveApplied stores just these copies, and returns the Secrets that then exist. It deletes none until all are stored.
func (r *Records) SaveApplied(ctx context.Context, stored []applied.Secret, copies []*applied.Copy) ([]applied.Secret, error) {
	create, remove := applied.Rewrite(stored, copies, r.home.Name(), r.home.Set)
	stored = slices.Clone(stored)
	for _, body := range create {
		created, err := r.client.Create(ctx, catalog.Secrets, r.home.Namespace, tree.Encode(body), kube.WriteOptions{})
		if err != nil {
			return stored, kube.UnwrapURLError(err)
		}
		secrets, _ := applied.From([]*object.Object{created})
		stored = append(stored, secrets...)
	}
	for _, secret := range remove {
		if _, err := r.client.Delete(ctx, catalog.Secrets, secret.Object); err != nil {
			return stored, kube.UnwrapURLError(err)
		}
		stored = slices.DeleteFunc(stored, func(other applied.Secret) bool { return other.UID == secret.UID })
	}
	return stored, nil
}
