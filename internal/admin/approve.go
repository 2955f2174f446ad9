package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/hold"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Approve lifts some holds, for the very objects and manifests of this moment.
func (s *Set) Approve(ctx context.Context, a hold.Approval) (Result, error) {
	result := s.newResult()
	if a.Addon != "" && slices.Contains(a.Holds, report.HoldOutdated) {
		return result, errors.New("--hold=outdated is for the whole set, so name no addon")
	}
	if err := cmp.Or(s.checkAddon(ctx, a.Addon), s.checkObjects(a)); err != nil {
		return result, err
	}
	renewals, err := s.renewCertificates(ctx, a)
	if err != nil {
		return result, err
	}
	var effects []hold.Effect
	if err := s.update(ctx, func(l *ledger.Ledger) { effects = a.Apply(l) }); err != nil {
		return result, err
	}
	result.Steps = append(result.Steps, renewals...)
	lifted := len(renewals)
	for _, effect := range effects {
		result.Steps = append(result.Steps, Step{Action: effect.Action, Addon: effect.Addon, Object: effect.Object.Ref(), Message: effect.Message})
		if effect.Action == "approve" {
			lifted++
		}
	}
	if lifted == 0 {
		result.Summary = "nothing was approved"
		if len(result.Steps) == 0 {
			result.Summary = subject(a.Addon) + " has nothing to approve; status shows what the last run or sync held, and why"
		}
		return result, nil
	}
	return s.finish(ctx, result, "Approved", fmt.Sprintf("approved %s of %s", text.Count(lifted, "hold"), subject(a.Addon)))
}

// checkObjects refuses a name that is most likely misspelt.
func (s *Set) checkObjects(a hold.Approval) error {
	held := sets.New[object.Name]()
	for _, h := range hold.In(&s.ledger) {
		if a.Covers(&s.ledger, h) {
			held.Insert(h.Object.AsName())
		}
	}
	for _, name := range a.Objects {
		if !held.Has(name) {
			return fmt.Errorf("%s has no held object %s; status lists those that are held, as kind/namespace/name or kind/name", subject(a.Addon), path.Join(name.Kind, name.Namespace, name.Name))
		}
	}
	return nil
}
