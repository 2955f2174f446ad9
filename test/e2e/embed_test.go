package e2e

import (
	"context"
	"errors"
	"testing"

	"github.com/addonmanager/addon-manager/pkg/reconcile"
)

func TestEmbedded(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("app", "one"))
	options := reconcile.DefaultOptions()
	options.Directory, options.Set, options.Namespace = w.dir, w.set, w.name
	open := func() *reconcile.Reconciler {
		reconciler, err := reconcile.New(w.cluster.Config, options)
		check(t, err)
		return reconciler
	}
	forecast, err := open().Plan(t.Context())
	check(t, err)
	w.absent("ConfigMap/app")
	outcome, err := open().Sync(t.Context(), reconcile.WaitApplied)
	check(t, err)
	equal(w, "what was done", outcome.Changes[0].Object, forecast.Changes[0].Object)

	ctx, stop := context.WithCancel(t.Context())
	daemon, ended := open(), make(chan error, 1)
	go func() { ended <- daemon.Run(ctx) }()
	w.write("app.yaml", configMap("app", "two"))
	w.awaitField("ConfigMap/app", "/data/key", "two")
	_, err = open().Sync(t.Context(), reconcile.WaitNone)
	equal(w, "whether a sync beside it is refused", errors.Is(err, reconcile.ErrDaemonRunning), true)
	stop()
	check(t, <-ended)
	w.has(w.leaseRef(), "/spec/holderIdentity", "")
}
