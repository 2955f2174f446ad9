// Package admin holds the operator's commands on a set. They need no directory.
package admin

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/migrate"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Set is a set that exists in a cluster.
type Set struct {
	// DryRun makes each command say what it would do, and write nothing.
	DryRun bool

	client  *kube.Client
	home    store.Home
	ledger  ledger.Ledger
	catalog *catalog.Catalog
	user    string
	guard   lease.Guard
	// copies holds the versions in force by addon. It is nil until a command needs one.
	copies map[string][]*applied.Copy
}

// Result is what a command did, or would do.
type Result struct {
	Version int    `json:"version"`
	Set     string `json:"set"`
	DryRun  bool   `json:"dryRun"`
	Steps   []Step `json:"steps"`
	Summary string `json:"summary"`
}

// Step is one line of a result.
type Step struct {
	// Action is pause, resume, approve, release, restore, create, update, stale, delete, keep, warning or note.
	Action  string        `json:"action"`
	Addon   string        `json:"addon,omitempty"`
	Object  report.Object `json:"object,omitzero"`
	Message string        `json:"message,omitempty"`
	// Diff is set by the dry run of a rollback.
	Diff string `json:"diff,omitempty"`
}

func (r *Result) add(action string, o *object.Object, message string) {
	r.Steps = append(r.Steps, Step{Action: action, Addon: o.Addon(), Object: o.Key.Ref(), Message: message})
}

func (s *Set) newResult() Result {
	return Result{Version: report.Version, Set: s.home.Set, DryRun: s.DryRun, Steps: []Step{}}
}

// Open finds a set by its ledger.
func Open(ctx context.Context, client *kube.Client, address store.Address) (*Set, error) {
	home, stored, err := store.Locate(ctx, client, address)
	if err != nil {
		return nil, err
	}
	s := &Set{client: client, home: home}
	return s, s.useLedger(ctx, stored)
}

func (s *Set) useLedger(ctx context.Context, stored store.Stored) error {
	switch {
	case stored.Unreadable != nil:
		return s.home.Unreadable(stored.Unreadable)
	case stored.ConfigMap == nil:
		return UnknownSet(ctx, s.client, s.home)
	}
	s.ledger = migrate.Ledger(stored.Ledger, nil)
	return nil
}

// UnknownSet is the error for a set that does not exist. It lists those that do.
func UnknownSet(ctx context.Context, client *kube.Client, home store.Home) error {
	return fmt.Errorf("there is no set %q in %s; known sets: %s", home.Set, home.Namespace, listOrNone(Sets(ctx, client, home.Namespace)))
}

// Sets lists the sets that have a ledger in a namespace, as far as they can be seen.
func Sets(ctx context.Context, client *kube.Client, namespace string) []string {
	ledgers, _ := client.ListMetadata(ctx, kube.Query{Resource: catalog.ConfigMaps, Namespace: namespace, Labels: store.LedgerLabel})
	var names []string
	for _, configMap := range ledgers {
		names = append(names, configMap.Labels[store.LedgerLabel])
	}
	return names
}

func listOrNone(names []string) string { return cmp.Or(strings.Join(names, ", "), "none") }

// Addons lists the addons that the ledger knows.
func (s *Set) Addons() []string {
	var names []string
	for name, record := range s.ledger.Addons {
		if record.Absence == "" || record.Pause != nil || record.Released != nil {
			names = append(names, name)
		}
	}
	for _, stale := range s.ledger.Stale {
		names = append(names, s.ledger.NameOf(stale.Addon))
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// checkAddon also knows an addon of which only kept objects are left. "" is the whole set.
func (s *Set) checkAddon(ctx context.Context, addon string) error {
	if addon == "" || slices.Contains(s.Addons(), s.ledger.NameOf(addon)) {
		return nil
	}
	if objects, _ := s.objectsOf(ctx, addon); len(objects) > 0 {
		return nil
	}
	return fmt.Errorf("the set %q has no addon %q; known addons: %s", s.home.Set, addon, listOrNone(s.Addons()))
}

// update edits the ledger. edit may be called several times, each time with a fresh one.
func (s *Set) update(ctx context.Context, edit func(*ledger.Ledger)) error {
	if s.DryRun {
		scratch, _ := ledger.Decode(s.ledger.Encode())
		edit(&scratch)
		return nil
	}
	return s.home.Update(ctx, s.client, func(l *ledger.Ledger) {
		*l = migrate.Ledger(*l, nil)
		edit(l)
	})
}

func (s *Set) who(ctx context.Context) string {
	if s.user == "" {
		s.user = cmp.Or(s.client.User(ctx), os.Getenv("USER"), "an unknown user")
	}
	return s.user
}

// finish leaves an Event. The command has been carried out, so a failure here is only noted.
func (s *Set) finish(ctx context.Context, result Result, reason, summary string) (Result, error) {
	result.Summary = summary
	if s.DryRun {
		return result, nil
	}
	event := store.Event{Reason: reason, Message: fmt.Sprintf("%s (set %s, by %s)", summary, s.home.Set, s.who(ctx))}
	if err := store.RecordEvents(ctx, s.client, s.home, event); err != nil {
		result.Steps = append(result.Steps, Step{Action: "note", Message: "no Event was left: " + err.Error()})
	}
	return result, nil
}

// objectsOf returns the objects that bear the set's mark for an addon or, with "", for any.
func (s *Set) objectsOf(ctx context.Context, addon string) ([]*object.Object, error) {
	objects, err := s.list(ctx, object.ParseKinds(s.ledger.Kinds), object.SetLabel+"="+s.home.Set)
	return slices.DeleteFunc(objects, func(o *object.Object) bool {
		return o.Set() != s.home.Set || addon != "" && s.ledger.NameOf(o.Addon()) != s.ledger.NameOf(addon)
	}), err
}

// list returns everything or an error, in the apply order.
func (s *Set) list(ctx context.Context, kinds []object.Kind, selector string) (objects []*object.Object, err error) {
	if s.catalog == nil {
		if s.catalog, err = s.client.Discover(ctx); err != nil {
			return nil, err
		}
	}
	for _, kind := range kinds {
		resource, served := s.catalog.Preferred(kind)
		if !served && s.catalog.GroupFailed(kind.Group) {
			return nil, fmt.Errorf("cannot list %s: discovery of its group failed", kind)
		} else if !served {
			continue
		}
		found, _, err := s.client.List(ctx, kube.Query{Resource: resource, Labels: selector})
		if apierrors.IsForbidden(err) && resource.Namespaced {
			found, err = s.listByNamespace(ctx, resource, selector)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot list %s: %w", kind, err)
		}
		objects = append(objects, found...)
	}
	slices.SortFunc(objects, func(a, b *object.Object) int {
		return cmp.Or(cmp.Compare(object.StageOf(a.Kind), object.StageOf(b.Kind)), a.Compare(b.Key))
	})
	return objects, nil
}

func (s *Set) listByNamespace(ctx context.Context, resource catalog.Resource, selector string) (objects []*object.Object, err error) {
	for _, namespace := range s.ledger.Namespaces {
		found, _, err := s.client.List(ctx, kube.Query{Resource: resource, Namespace: namespace, Labels: selector})
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// untilWritten repeats a conditional write on fresh versions of an object, as long as it is the
// same object in the same set.
func (s *Set) untilWritten(ctx context.Context, o *object.Object, write func(catalog.Resource, *object.Object) error) error {
	resource, _ := s.catalog.Find(o.GVK())
	const attempts = 20
	uid, set := o.UID, o.Set()
	for attempt := 1; o != nil && o.UID == uid && o.Set() == set && !s.DryRun; attempt++ {
		key := o.Key
		err := write(resource, o)
		if apierrors.IsConflict(err) && attempt < attempts {
			if o, err = s.client.Get(ctx, resource, key.Namespace, key.Name); err == nil {
				continue
			}
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s: %w", key, err)
		}
		break
	}
	return nil
}
