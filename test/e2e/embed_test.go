package e2e

import (
	"context"
	"errors"
	"testing"
	"testing/fstest"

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

func TestEmbeddedFiles(t *testing.T) {
	w := newWorld(t)
	files := fstest.MapFS{
		"addons/app.yaml":  {Data: []byte(deployment("old"))},
		"addons/.revision": {Data: []byte("7")},
		"elsewhere.yaml":   {Data: []byte(configMap("elsewhere", "one"))},
	}
	options := reconcile.DefaultOptions()
	options.FS, options.Directory, options.Set, options.Namespace, options.Prune.Grace = files, "addons", w.set, w.name, 0
	reconciler, err := reconcile.New(w.cluster.Config, options)
	check(t, err)
	for _, version := range []string{"old", "new"} {
		files["addons/app.yaml"].Data = []byte(deployment(version))
		outcome, err := reconciler.Sync(t.Context(), reconcile.WaitHealthy)
		check(t, err)
		equal(w, "the directory and its revision", outcome.Directory+" "+outcome.Revision, "fs:addons 7")
		equal(w, "the Ready pods", len(w.readyPods(version)), 1)
	}
	w.absent("Deployment/old", "ConfigMap/elsewhere")
}
