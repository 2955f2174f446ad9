package lease

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"

	"github.com/addonmanager/addon-manager/internal/cluster/cache"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

var controllerManager = object.Key{Kind: catalog.Leases.Kind, Namespace: "kube-system", Name: "kube-controller-manager"}

// ErrMoved means that the controller manager leads on another host now.
var ErrMoved = errors.New("the controller manager's Lease has moved to another host")

// FollowControllerManager waits until this host's controller manager leads, and calls work
// with a context that ends when it no longer does. This is kube-addon-manager's rule.
func FollowControllerManager(ctx context.Context, client *kube.Client, host string, log *slog.Logger, work func(context.Context) error) error {
	changed := make(chan struct{}, 1)
	leases := cache.New(client, cache.Options{Changed: cache.Signal(changed)})
	defer leases.Close()
	query := kube.QueryFor(catalog.Leases, controllerManager.Namespace, controllerManager.Name)
	holder := func() string { return specOf(leases.Get(controllerManager)).holder }
	err := leases.Select(ctx, []kube.Query{query})[query]
	leases.Watch(ctx)
	await := func(ctx context.Context, ours bool) bool {
		for strings.HasPrefix(holder(), host+"_") != ours {
			select {
			case <-changed:
			case <-ctx.Done():
				return false
			}
		}
		return true
	}
	if err != nil {
		log.Warn("cannot read the controller manager's Lease", "error", err)
	} else if !strings.HasPrefix(holder(), host+"_") {
		log.Info("standing by: the controller manager does not lead on this host", "host", host, "leader", holder())
	}
	if !await(ctx, true) {
		return ctx.Err()
	}
	leading, stop := context.WithCancelCause(ctx)
	var monitor sync.WaitGroup
	defer monitor.Wait()
	defer stop(nil)
	monitor.Go(func() {
		if await(leading, false) {
			stop(ErrMoved)
		}
	})
	return work(leading)
}
