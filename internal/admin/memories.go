package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// renewCertificates makes charts forget the certificates that are due. If an addon is named and none is, it forgets them all.
func (s *Set) renewCertificates(ctx context.Context, a Approval) (steps []Step, _ error) {
	if !slices.Contains(a.Holds, report.HoldCertificate) {
		return nil, nil
	}
	for _, id := range slices.Sorted(maps.Keys(s.ledger.Memories)) {
		addon := s.ledger.Memories[id]
		if !a.covers(addon, object.Key{}) {
			continue
		}
		var renewed []memory.Certificate
		err := retry.OnError(retry.DefaultRetry, store.IsRace, func() (err error) {
			renewed, err = s.renew(ctx, id, a.Addon != "")
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, certificate := range renewed {
			steps = append(steps, Step{Action: "approve", Addon: addon, Message: fmt.Sprintf("the certificate %q is replaced at the next pass", certificate.Subject)})
		}
	}
	return steps, nil
}

func (s *Set) renew(ctx context.Context, id string, evenIfNoneIsDue bool) ([]memory.Certificate, error) {
	update, err := s.home.LoadMemory(ctx, s.client, id)
	if err != nil || update.Base == nil {
		return nil, err
	}
	all := slices.Clone(update.Next.Certificates)
	chosen := slices.DeleteFunc(slices.Clone(all), func(c memory.Certificate) bool { return !c.Due(time.Now()) })
	if len(chosen) == 0 && evenIfNoneIsDue {
		chosen = all
	}
	if len(chosen) > 0 && !s.DryRun {
		update.Next.Renew(chosen)
		_, err = s.home.SaveMemory(ctx, s.client, update)
	}
	return chosen, err
}

// deleteMemories goes by the label, since a crash or an older release may have kept one out of the ledger.
func (s *Set) deleteMemories(ctx context.Context) error {
	secrets, err := s.client.ListMetadata(ctx, kube.Query{Resource: catalog.Secrets, Namespace: s.home.Namespace, Labels: memory.Label + "=" + s.home.Set})
	// A user who may not see Secrets never made one.
	if apierrors.IsForbidden(err) && len(s.ledger.Memories) == 0 {
		return nil
	}
	for _, secret := range secrets {
		err = errors.Join(err, s.untilWritten(ctx, secret, s.deleter(ctx)))
	}
	return err
}
