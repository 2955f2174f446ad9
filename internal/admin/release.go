package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Release gives an addon up, to another set if to is not nil. Nothing is deleted or restarted.
func (s *Set) Release(ctx context.Context, addon string, to *Set) (Result, error) {
	result := s.newResult()
	if to != nil && to.home.Set == s.home.Set {
		return result, errors.New("the addon is in that set already")
	}
	if err := s.checkAddon(ctx, addon); err != nil {
		return result, err
	}
	addon = s.ledger.NameOf(addon)
	objects, err := s.giveUp(ctx, addon, nil)
	if err != nil {
		return result, err
	}
	patch, summary := diff.Unmark, "released "+addon
	if to != nil {
		patch = func(*object.Object) tree.Map { return handIn(to.home.Set) }
		summary += " to the set " + to.home.Set
		to.DryRun = s.DryRun
		if err := s.copyMemories(ctx, addon, to); err != nil {
			return result, err
		}
		// The other set must know where to look, even before its files name the objects.
		if err := to.update(ctx, func(l *ledger.Ledger) { expect(l, addon, objects) }); err != nil {
			return result, err
		}
	}
	if err := s.remark(ctx, objects, patch, &result); err != nil {
		return result, err
	}
	return s.finish(ctx, result, "Released", fmt.Sprintf("%s (%s)", summary, text.Count(len(objects), "object")))
}

// ReleaseAll gives every addon up, and says what kube-addon-manager would then do.
func (s *Set) ReleaseAll(ctx context.Context) (Result, error) {
	result := s.newResult()
	status, _ := store.ReadStatus(ctx, s.client, s.home)
	inherited, err := s.inherited(ctx)
	if err != nil {
		return result, err
	}
	objects, err := s.giveUp(ctx, "", inherited)
	if err != nil {
		return result, err
	}
	if err := cmp.Or(s.remark(ctx, objects, diff.Unmark, &result), s.deleteSecrets(ctx, applied.Label, 0)); err != nil {
		return result, err
	}
	for _, o := range inherited {
		if err := s.undoHandover(ctx, o, &result); err != nil {
			return result, err
		}
	}
	for _, o := range slices.Concat(objects, inherited) {
		stale := slices.ContainsFunc(status.Stale, func(stale report.Stale) bool { return object.KeyOf(stale.Object) == o.Key })
		if fate := underOldManager(o, stale); fate != "" {
			result.add("note", o, "kube-addon-manager would "+fate)
		}
	}
	return s.finish(ctx, result, "Released", fmt.Sprintf("released every addon (%s)", text.Count(len(objects), "object")))
}

// inherited returns the unmarked objects that the default set might prune or has parked.
func (s *Set) inherited(ctx context.Context) (objects []*object.Object, err error) {
	if s.home.Set != object.DefaultSet {
		return nil, nil
	}
	kinds := object.ParseKinds(s.ledger.Kinds)
	for _, kind := range prune.UpstreamKinds {
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	namespaces := map[string]bool{}
	for _, namespace := range s.ledger.Namespaces {
		namespaces[namespace] = true
	}
	for _, selector := range plan.Selectors(s.home.Set)[1:] {
		found, err := s.list(ctx, kinds, selector)
		if err != nil {
			return nil, err
		}
		objects = append(objects, slices.DeleteFunc(found, func(o *object.Object) bool { return !prune.Inheritable(o, namespaces) })...)
	}
	return objects, nil
}

// giveUp enters the release in the ledger before any mark goes, so that a daemon does not put
// the marks back. It then looks again, for what the daemon made meanwhile.
func (s *Set) giveUp(ctx context.Context, addon string, inherited []*object.Object) (objects []*object.Object, err error) {
	for range 2 {
		if objects, err = s.objectsOf(ctx, addon); err != nil {
			return nil, err
		}
		err = s.update(ctx, func(l *ledger.Ledger) { s.enterRelease(l, addon, slices.Concat(objects, inherited)) })
		if err != nil {
			return nil, err
		}
	}
	return objects, s.deleteHistory(ctx, addon)
}

// enterRelease is for one addon or, with "", for all.
func (s *Set) enterRelease(l *ledger.Ledger, addon string, objects []*object.Object) {
	uids := map[string][]string{addon: nil}
	for name, record := range l.Addons {
		if addon == "" && record.Absence == "" {
			uids[name] = nil
		}
	}
	for _, o := range objects {
		name := l.NameOf(o.Addon())
		list := uids[name]
		// Only the default set inherits, and only what has a Reconcile label.
		if s.home.Set == object.DefaultSet && o.Mode() == object.Reconcile {
			list = append(list, o.UID)
		}
		uids[name] = list
	}
	with := func(last *ledger.Release, more []string) *ledger.Release {
		return &ledger.Release{UIDs: sets.List(sets.New(more...).Insert(ptr.Deref(last, ledger.Release{}).UIDs...))}
	}
	for name, more := range uids {
		if name != "" {
			l.Edit(name, func(r *ledger.Record) { r.Released, r.Pause = with(r.Released, more), nil })
		} else if len(more) > 0 {
			l.Inherited = with(l.Inherited, more)
		}
	}
}

func handIn(set string) tree.Map {
	return tree.Map{"metadata": tree.Map{
		"labels":      tree.Map{object.SetLabel: set},
		"annotations": tree.Map{object.IncomingMark: "true"},
	}}
}

func expect(l *ledger.Ledger, addon string, objects []*object.Object) {
	if l.Released(addon) {
		l.Edit(addon, func(r *ledger.Record) { r.Released = nil })
	}
	for _, o := range objects {
		l.Kinds = append(l.Kinds, o.Kind.String())
		if o.Namespace != "" {
			l.Namespaces = append(l.Namespaces, o.Namespace)
		}
	}
	slices.Sort(l.Kinds)
	slices.Sort(l.Namespaces)
	l.Kinds, l.Namespaces = slices.Compact(l.Kinds), slices.Compact(l.Namespaces)
}

func (s *Set) remark(ctx context.Context, objects []*object.Object, patch func(*object.Object) tree.Map, result *Result) error {
	for _, o := range objects {
		if err := s.undoHandover(ctx, o, result); err != nil {
			return err
		}
		err := s.untilWritten(ctx, o, func(resource catalog.Resource, current *object.Object) error {
			_, err := s.client.Edit(ctx, resource, current, patch(current), kube.WriteOptions{})
			return err
		})
		if err != nil {
			return err
		}
		result.add("release", o, "")
	}
	return nil
}

// undoHandover restores a DaemonSet, and removes its parked pods, which would never start.
func (s *Set) undoHandover(ctx context.Context, daemonSet *object.Object, result *Result) error {
	if !diff.InHandover(daemonSet) {
		return nil
	}
	result.add("restore", daemonSet, "its scheduler and update strategy; the scheduler alone now settles who gets the host port")
	err := s.untilWritten(ctx, daemonSet, func(resource catalog.Resource, current *object.Object) error {
		_, err := s.client.Edit(ctx, resource, current, diff.PhasePatch(current, diff.Normal), kube.WriteOptions{})
		return err
	})
	if err != nil || s.DryRun {
		return err
	}
	// Until its controller has seen the real template, a deleted pod would come back parked.
	const controllerTimeout = 10 * time.Second
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, controllerTimeout, true, func(ctx context.Context) (bool, error) {
		current, err := s.client.Get(ctx, catalog.DaemonSets, daemonSet.Namespace, daemonSet.Name)
		return current == nil || current.Health.Observed, err
	})
	pods, _, err := s.client.List(ctx, kube.Query{Resource: catalog.Pods, Namespace: daemonSet.Namespace, Labels: daemonSet.Workload.Selector})
	for _, pod := range pods {
		if pod.ControllerUID == daemonSet.UID && pod.Placement.Parked {
			err = errors.Join(err, s.untilWritten(ctx, pod, s.deleter(ctx)))
		}
	}
	return err
}

// underOldManager says what kube-addon-manager would do to a released object, or "".
func underOldManager(o *object.Object, stale bool) string {
	switch {
	case o.Mode() == object.EnsureExists:
		return ""
	case o.Mode() != object.Reconcile:
		return "ignore it: it has no mode label"
	case o.Annotations[object.DigestMark] != "":
		return "fail to apply it: it is too large for kubectl's annotation"
	case stale && o.AppliedDigest != "" && slices.Contains(prune.UpstreamKinds, o.Kind):
		return "delete it: no manifest names it"
	case stale:
		return ""
	}
	if fields := diff.RevertedByKubectl(o); len(fields) > 0 {
		return "revert " + strings.Join(fields, ", ")
	}
	return ""
}
