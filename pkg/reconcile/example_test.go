package reconcile_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/addonmanager/addon-manager/pkg/reconcile"
)

// A distribution installs its addons while the cluster boots, and then keeps them.
func Example() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	options := reconcile.DefaultOptions()
	options.Directory = "/var/lib/distribution/addons"
	reconciler, err := reconcile.New(config, options)
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	report, err := reconciler.Sync(ctx, reconcile.WaitApplied)
	for _, change := range report.Changes {
		fmt.Println(change.Verb, change.Object, change.Reason)
	}
	if err != nil && !errors.Is(err, reconcile.ErrDaemonRunning) {
		log.Println(err, report.Failures)
	}
	if err := reconciler.Run(ctx); err != nil {
		log.Fatal(err)
	}
}

func ExampleOptions_Validate() {
	options := reconcile.DefaultOptions()
	options.Rollout = "canary"
	fmt.Println(options.Validate())
	// Output: the rollout "canary" is not parallel or serial
}
