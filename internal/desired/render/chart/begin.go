package chart

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/desired/render/generated"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// This file finds what was generated for a release that has no memory in this set.

// begin looks in the addon's former release, in another set, and then in what is installed, if it may read Secrets.
func (j *job) begin(m *memory.Memory, mayRead bool) (*memory.Memory, *execution, error) {
	if j.installed {
		m.Revision, m.Upgrade = 2, true
	}
	blank := m.Clone()
	e, err := j.generate(m, change{})
	if !mayRead || j.failure != nil || !j.usesRelease && len(e.calls.made) == 0 && !j.foundOwn(e.objects) {
		return m, e, err
	}
	if j.FormerKey.Name != "" {
		if former, unread := j.fetchOne(Read{catalog.Secrets, j.FormerKey}); unread != nil {
			return m, e, j.failed(j.FormerKey.String()+", which keeps what the chart generated", unread)
		} else if former != nil {
			e, err = j.moveIn(blank, former)
			return blank, e, err
		}
	}
	if err == nil && len(e.calls.made) > 0 {
		if other, resumed, err := j.fromOtherSet(blank, e); other != nil || err != nil {
			return cmp.Or(other, m), cmp.Or(resumed, e), err
		}
	}
	e, err = j.inherit(m, e, err)
	return m, e, err
}

// moveIn starts a new release with what the addon's former one generated.
func (j *job) moveIn(m *memory.Memory, secret *object.Object) (*execution, error) {
	former, err := decodeMemory(secret)
	if err != nil {
		return j.last, err
	}
	own := former.Clone()
	m.Results, m.Traced, m.Pins, m.Keys = own.Results, own.Traced, own.Pins, own.Keys
	e, err := j.resume(m, former, change{chart: m.Chart != former.Chart, values: true, version: true})
	if err == nil {
		j.movePins(e.objects, m.Pins, j.Former.Namespace)
	}
	return e, err
}

// fromOtherSet goes on with the memory of a set that has released the addon, unless the live objects have moved on from it.
func (j *job) fromOtherSet(blank *memory.Memory, first *execution) (*memory.Memory, *execution, error) {
	live, err := j.liveInstallation(first.objects, func(o *object.Object) (tree.Map, bool) { return o.Tree(), true })
	if live == nil {
		return nil, nil, err
	}
	labels := memory.Label + "," + memory.Label + "!=" + j.Set
	secrets, unread := j.fetch(question{Read{Resource: catalog.Secrets}, labels})
	if unread != nil && unread.Cause == Refused {
		secrets, unread = j.fetch(question{Read{catalog.Secrets, object.Key{Namespace: j.MemoryKey.Namespace}}, labels})
	}
	if unread != nil && unread.Cause != Refused {
		return nil, nil, j.failed("the memories of other sets", unread)
	}
	for _, secret := range secrets {
		stored, err := memory.From(secret)
		if err != nil || !strings.HasSuffix(secret.Name, "-"+memory.ID(j.Release.Namespace, j.Release.Name)) {
			continue
		}
		wasInstalled := j.installed
		j.installed = j.Installed || !j.KnowsRelease
		m, e, err := j.resumeOrRevise(stored, blank)
		if err != nil || !slices.ContainsFunc(slices.Collect(maps.Keys(j.installedTexts(e, live))), func(call int) bool {
			return !e.calls.drawn[call] && !generated.IsDerived(e.calls.made[call].Function)
		}) {
			return m, e, err
		}
		j.installed = wasInstalled
	}
	return nil, nil, nil
}
