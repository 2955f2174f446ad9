package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/cluster/observe"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/masters"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// ErrDefaultSet refuses to uninstall a cluster's own addons.
var ErrDefaultSet = errors.New("the default set is never deleted; release --all gives it up")

// Uninstall is a list of what to delete, for a person to agree to.
type Uninstall struct {
	Result
	set *Set
	// objects are in the order of deletion.
	objects []*object.Object
	// kept gives by UID the reason for each that stays.
	kept           map[string]string
	deleting, gone sets.Set[string]
	callers        model.Facts
	// leaving lists the API groups that go with the set's own API services, working or not.
	leaving []string
}

// PlanDelete lists what deleting the set would remove and leave.
func (s *Set) PlanDelete(ctx context.Context) (*Uninstall, error) {
	if err := s.mayDelete(ctx); err != nil {
		return nil, err
	}
	objects, err := s.objectsOf(ctx, "")
	if err != nil {
		return nil, err
	}
	slices.Reverse(objects)
	slices.SortStableFunc(objects, func(a, b *object.Object) int { return prune.DeletionStage(a.Kind) - prune.DeletionStage(b.Kind) })
	u := &Uninstall{Result: s.newResult(), set: s, objects: objects, kept: map[string]string{}, gone: sets.New[string]()}
	if err := u.readCallers(ctx); err != nil {
		return nil, err
	}
	u.decide(ctx)
	for _, o := range objects {
		if why := u.kept[o.UID]; why != "" {
			u.add("keep", o, why)
		} else {
			u.add("delete", o, "")
		}
	}
	u.Summary = fmt.Sprintf("delete the set %s: %s to delete, %d to keep", s.home.Set, text.Count(len(u.deleting), "object"), len(u.kept))
	return u, nil
}

// readCallers lists everyone's webhooks and APIServices, as far as it may.
func (u *Uninstall) readCallers(ctx context.Context) error {
	u.callers.Answers = map[model.NeedID]model.Answer{}
	for _, need := range prune.CallerNeeds() {
		resource, served := u.set.catalog.Preferred(need.Selection.Kind)
		if !served {
			continue
		}
		found, _, err := u.set.client.List(ctx, kube.Query{Resource: resource})
		if err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("cannot list %s: %w", resource.Kind, err)
		}
		u.callers.Answers[need.ID()] = model.Answer{Objects: found}
	}
	return nil
}

func (u *Uninstall) plan() prune.Uninstall {
	return prune.PlanUninstall(u.set.home.Set, u.set.ledger, u.objects, u.kept, u.callers)
}

// decide adds to what is kept, until nothing that stays needs anything that goes.
func (u *Uninstall) decide(ctx context.Context) {
	for {
		u.kept = u.plan().Kept
		u.deleting, u.leaving = sets.New[string](), nil
		// A CRD that stays for its contents may need a conversion webhook.
		needsMore := false
		for _, o := range u.objects {
			if u.kept[o.UID] != "" {
				continue
			}
			if why := u.keeps(ctx, o); why != "" {
				u.kept[o.UID], needsMore = why, needsMore || len(o.Backends) > 0
				continue
			}
			u.deleting.Insert(o.UID)
			if o.Kind == object.APIService {
				u.leaving = append(u.leaving, tree.String(o.Tree(), "spec", "group"))
			}
		}
		if !needsMore {
			return
		}
	}
}

func (s *Set) mayDelete(ctx context.Context) error {
	if s.home.Set == object.DefaultSet {
		return ErrDefaultSet
	}
	s.guard.ReadOnly = s.DryRun
	err := s.guard.CheckFree(ctx, s.client, s.home)
	if errors.Is(err, lease.ErrHeld) {
		return fmt.Errorf("%w; stop it first", err)
	}
	return err
}

// keeps says why an object stays, or "". A container comes after its contents in the order.
func (u *Uninstall) keeps(ctx context.Context, o *object.Object) string {
	if why := prune.ProtectedFromDelete(u.set.ledger, o); why != "" || !object.IsContainer(o.Kind) || o.Deleting {
		return why
	}
	home := u.set.home
	// What is kept is given up for good, so one failed list must not decide it.
	const attempts = 3
	var contents model.Answer
	for range attempts {
		if contents = observe.Contents(ctx, u.set.client, u.set.catalog.Excusing(u.leaving), o); !contents.Transient {
			break
		}
	}
	return prune.KeptByContents(contents, func(inner *object.Object) bool {
		return home.IsRecord(inner) || u.deleting.Has(inner.UID)
	}).Reason
}

func (s *Set) deleter(ctx context.Context) func(catalog.Resource, *object.Object) error {
	return func(resource catalog.Resource, current *object.Object) error {
		_, err := s.client.Delete(ctx, resource, current)
		return err
	}
}

// Run deletes what was listed and still may be, and waits until it is gone. The ledger goes
// last, so that a run that fails can be made again.
func (u *Uninstall) Run(ctx context.Context, timeout time.Duration) (Result, error) {
	s, result := u.set, u.set.newResult()
	if err := s.mayDelete(ctx); err != nil {
		return result, err
	}
	// A pause or a kind may have come while the person was deciding.
	stored, err := s.home.Load(ctx, s.client)
	if err == nil {
		err = s.useLedger(ctx, stored)
	}
	if err != nil {
		return result, err
	}
	if s.catalog, err = s.client.Discover(ctx); err != nil {
		return result, err
	}
	if err := u.readCallers(ctx); err != nil {
		return result, err
	}
	planned := u.plan()
	u.kept = planned.Kept
	deadline := time.Now().Add(timeout)

	var deleted []*object.Object
	var stuck error
	for _, o := range u.objects {
		// An operator stays until its custom resources are gone, since it may have to finalize them.
		first := slices.DeleteFunc(slices.Clone(planned.WaitsFor[o.UID]), func(resource *object.Object) bool { return !u.deleting.Has(resource.UID) })
		if err := u.awaitGone(ctx, first, deadline); err != nil {
			stuck = cmp.Or(stuck, err)
			u.deleting.Delete(o.UID)
			result.add("keep", o, "until its addon's custom resources are gone")
			continue
		}
		why, err := u.deleteOrGiveUp(ctx, o, stuck == nil)
		if err != nil {
			return result, err
		}
		if why == "" {
			deleted = append(deleted, o)
			result.add("delete", o, "")
		} else {
			u.deleting.Delete(o.UID)
			result.add("keep", o, why)
		}
	}
	if err := cmp.Or(stuck, u.awaitGone(ctx, deleted, deadline)); err != nil {
		return result, err
	}
	if err := s.deleteState(ctx); err != nil {
		return result, err
	}
	return s.finish(ctx, result, "Deleted", fmt.Sprintf("deleted the set %s: %s deleted, %d kept", s.home.Set, text.Count(len(deleted), "object"), len(u.objects)-len(deleted)))
}

// deleteOrGiveUp returns why the object stays, or "". A container that holds what another run
// will delete stays in the set.
func (u *Uninstall) deleteOrGiveUp(ctx context.Context, o *object.Object, lastRun bool) (why string, err error) {
	s := u.set
	why = u.kept[o.UID]
	err = s.untilWritten(ctx, o, func(resource catalog.Resource, current *object.Object) (err error) {
		if why == "" {
			why = u.keeps(ctx, current)
		}
		if why == "" {
			return s.deleter(ctx)(resource, current)
		}
		if lastRun || !object.IsContainer(o.Kind) {
			_, err = s.client.Edit(ctx, resource, current, diff.Unmark(current), kube.WriteOptions{})
		}
		return err
	})
	return why, err
}

// awaitGone looks at least once, and at no object again once it is gone.
func (u *Uninstall) awaitGone(ctx context.Context, deleted []*object.Object, deadline time.Time) error {
	s := u.set
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, time.Until(deadline), true, func(context.Context) (bool, error) {
		for ; len(deleted) > 0; deleted = deleted[1:] {
			o := deleted[0]
			resource, served := s.catalog.Find(o.GVK())
			if !served || u.gone.Has(o.UID) {
				continue
			}
			if current, err := s.client.Get(ctx, resource, o.Namespace, o.Name); err != nil || current != nil && current.UID == o.UID {
				return false, err
			}
			u.gone.Insert(o.UID)
		}
		return true, nil
	})
	if wait.Interrupted(err) && len(deleted) > 0 {
		return fmt.Errorf("%s is still being deleted; look at its finalizers, and run delete again", deleted[0].Key)
	}
	return err
}

func (s *Set) deleteState(ctx context.Context) error {
	if err := cmp.Or(s.deleteSecrets(ctx, memory.Label, len(s.memories())), s.deleteSecrets(ctx, applied.Label, 0), s.deleteHistory(ctx, "")); err != nil {
		return err
	}
	everyMaster := func(masters.Presence, time.Time) bool { return true }
	if err := lease.Forget(ctx, s.client, s.home, everyMaster); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	for _, part := range []struct {
		resource catalog.Resource
		name     string
	}{{catalog.Leases, s.home.Name()}, {catalog.Secrets, s.home.KeyName()}, {catalog.ConfigMaps, s.home.Name()}, {catalog.ConfigMaps, s.home.LedgerKey().Name}} {
		o, err := s.client.Get(ctx, part.resource, s.home.Namespace, part.name)
		if o != nil {
			err = s.untilWritten(ctx, o, s.deleter(ctx))
		}
		// A user who may not see Leases or Secrets never made one.
		if err != nil && (part.resource == catalog.ConfigMaps || !apierrors.IsForbidden(err)) {
			return err
		}
	}
	return nil
}
