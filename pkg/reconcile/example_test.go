package reconcile_test

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log"
	"os"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/addonmanager/addon-manager/pkg/reconcile"
	"github.com/addonmanager/addon-manager/pkg/report"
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
	result, err := reconciler.Sync(ctx, reconcile.WaitApplied)
	for _, change := range result.Changes {
		fmt.Println(change.Verb, change.Object, change.Reason)
	}
	if err != nil && !errors.Is(err, reconcile.ErrDaemonRunning) {
		log.Println(err, result.Failures)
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

//go:embed all:testdata/addons
var addons embed.FS

// A program carries its addons inside it, and looks at each one's state.
func Example_embedded() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	options := reconcile.DefaultOptions()
	options.FS, options.Directory, options.Set = addons, "testdata/addons", "distribution"
	reconciler, err := reconcile.New(config, options)
	if err != nil {
		log.Fatal(err)
	}
	result, err := reconciler.Sync(context.Background(), reconcile.WaitHealthy)
	for _, addon := range result.Addons {
		if addon.State != report.Healthy {
			log.Println(addon.Name, addon.State, addon.Message)
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}
