package execute

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// recreate only deletes. The next plan finds the object missing, so a crash in between loses nothing.
func (x Executor) recreate(ctx context.Context, r *model.Result) error {
	body := r.Intent.Body()
	dry := kube.WriteOptions{DryRun: true, Strict: options(r.Action).Strict}
	if r.Key.Kind == object.Service {
		leaveOutAddresses(body, r.Live.Service.Addresses)
	}
	_, err := x.Client.Create(ctx, r.Entry.Resource, r.Key.Namespace, tree.Encode(body), dry)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		// Not wrapped, so that it is not taken for another refusal of an immutable field.
		return &refusedRecreate{fmt.Sprintf("not recreated, since its manifest could not then be created: %v", err), transient(err)}
	}
	return x.delete(ctx, r, x.Objects)
}

type refusedRecreate struct {
	message   string
	transient bool
}

func (e *refusedRecreate) Error() string { return e.message }
