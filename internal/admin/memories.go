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
	"github.com/addonmanager/addon-manager/internal/plan/hold"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// renewCertificates makes charts renew the certificates that end soon. If an addon is named and none does, it renews them all.
func (s *Set) renewCertificates(ctx context.Context, a hold.Approval) (steps []Step, _ error) {
	if !slices.Contains(a.Holds, report.HoldCertificate) {
		return nil, nil
	}
	memories := s.memories()
	for _, id := range slices.Sorted(maps.Keys(memories)) {
		addon := memories[id]
		if !a.Covers(&s.ledger, hold.Hold{Addon: addon}) {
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
	chosen := slices.DeleteFunc(slices.Clone(all), func(c memory.Certificate) bool { return !c.EndsSoon(time.Now()) })
	if len(chosen) == 0 && evenIfNoneIsDue {
		chosen = all
	}
	if len(chosen) > 0 && !s.DryRun {
		for _, c := range chosen {
			update.Next.Renew = append(update.Next.Renew, c.ID)
		}
		_, err = s.home.SaveMemory(ctx, s.client, update)
	}
	return chosen, err
}

// memories gives the addon of each by its ID.
func (s *Set) memories() map[string]string {
	addons := map[string]string{}
	for name, record := range s.ledger.Addons {
		for _, id := range record.Memories {
			addons[id] = name
		}
	}
	return addons
}

// deleteSecrets deletes the set's memories or copies by their label, since a crash may have kept one out of the ledger.
// A user who may not see Secrets never made one, unless some are known.
func (s *Set) deleteSecrets(ctx context.Context, label string, known int) error {
	secrets, err := s.client.ListMetadata(ctx, kube.Query{Resource: catalog.Secrets, Namespace: s.home.Namespace, Labels: label + "=" + s.home.Set})
	if apierrors.IsForbidden(err) && known == 0 {
		return nil
	}
	for _, secret := range secrets {
		err = errors.Join(err, s.untilWritten(ctx, secret, s.deleter(ctx)))
	}
	return err
}

// copyMemories lets another set go on with what an addon's chart has generated, even if this set is deleted first.
func (s *Set) copyMemories(ctx context.Context, addon string, to *Set) error {
	for _, id := range s.ledger.Record(addon).Memories {
		ours, err := s.home.LoadMemory(ctx, s.client, id)
		if err != nil {
			return err
		}
		if ours.Base == nil || s.DryRun {
			continue
		}
		// One that is there is from an earlier stay of the addon, so it may be damaged as well.
		theirs, err := to.home.LoadMemory(ctx, to.client, id)
		if theirs.Next = ours.Next; err == nil || theirs.Base != nil {
			_, err = to.home.SaveMemory(ctx, to.client, theirs)
		}
		if err != nil {
			return fmt.Errorf("cannot give the set %s what the chart generated: %w", to.home.Set, err)
		}
	}
	return nil
}
