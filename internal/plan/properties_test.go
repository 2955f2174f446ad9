package plan_test

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/tree"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless -rapid.seed asks for others.
	must(0, flag.Set("rapid.seed", "1"))
	must(0, flag.Set("rapid.nofailfile", "true"))
	os.Exit(m.Run())
}

var (
	names  = rapid.SampledFrom([]string{"a", "b", "c", "d", "e", "f"})
	addons = rapid.SampledFrom([]string{"p", "q", "r", "s", "t", "u"})
	specs  = rapid.Custom(func(t *rapid.T) spec {
		return spec{
			Kind: rapid.SampledFrom([]string{"Deployment", "DaemonSet", "Deployment", "ConfigMap"}).Draw(t, "kind"),
			Name: names.Draw(t, "name"), Addon: addons.Draw(t, "addon"), Version: rapid.IntRange(0, 1).Draw(t, "version"),
			App:      rapid.SampledFrom([]string{"", "", "", "dns"}).Draw(t, "app"),
			Replaces: rapid.SampledFrom([]string{"", "", "", "", "a"}).Draw(t, "replaces"),
			Mode:     rapid.SampledFrom([]string{"Reconcile", "Reconcile", "Reconcile", "Reconcile", "Reconcile", "-"}).Draw(t, "mode"),
			Broken:   rapid.IntRange(0, 3).Draw(t, "broken") == 3,
		}
	})
	directories = rapid.SliceOfNDistinct(specs, 1, 9, spec.id)
)

// fact is what the model knows of a live object. It is kept from the test's own actions, and
// never read from what the planner wrote.
type fact struct {
	spec
	// ours is true for an object that was applied, and for an inherited one.
	ours, applied, protected, settled bool
	staleSince                        time.Time
}

func (f *fact) healthy() bool { return f.settled && !f.Broken }

// bounds says what must never be pruned, whatever the outcome: what is named, protected or not ours,
// and what has no grace or no working successor behind it. test/oracle checks the outcomes.
type bounds struct {
	*world
	facts map[string]*fact
}

func (m *bounds) named(id string) bool {
	return slices.ContainsFunc(m.specs, func(s spec) bool { return s.id() == id })
}

func (m *bounds) successors(f *fact) (found []spec) {
	for _, s := range m.specs {
		if s.isWorkload() && (f.applied && s.Addon == f.Addon || s.App != "" && s.App == f.App || f.Kind == "Deployment" && s.Replaces == f.Name) {
			found = append(found, s)
		}
	}
	return found
}

func (m *bounds) passesRules1To5(f *fact) bool {
	return len(m.extra) == 0 && len(m.specs) > 0 && !m.named(f.id()) && f.isWorkload() && f.ours && !f.protected
}

func (m *bounds) successorsWork(f *fact) bool {
	return !slices.ContainsFunc(m.successors(f), func(s spec) bool {
		live := m.facts[s.id()]
		if live == nil {
			return true
		}
		s.Addon = live.Addon
		return s.Mode == "-" || !live.applied || live.spec != s || !live.healthy()
	})
}

func (m *bounds) mayPrune(f *fact) bool {
	orphans, all, companionHeld := 0, 0, false
	for _, other := range m.facts {
		if other.ours && other.isWorkload() {
			all++
		}
		if m.passesRules1To5(other) && len(m.successors(other)) == 0 {
			orphans++
		}
		companionHeld = companionHeld || f.applied && other.applied && other.Addon == f.Addon && m.passesRules1To5(other) && !m.successorsWork(other)
	}
	mass := len(m.successors(f)) == 0 && orphans > 3 && 2*orphans > all
	return m.passesRules1To5(f) && m.now.Sub(f.staleSince) >= grace && m.successorsWork(f) && !companionHeld && !mass
}

// pass checks that the planner prunes nothing that the bounds forbid, and carries out some of the plan.
func (m *bounds) pass(t *rapid.T) {
	for _, f := range m.facts {
		doubtful := len(m.extra) > 0 || len(m.specs) == 0
		if m.passesRules1To5(f) && f.staleSince.IsZero() {
			f.staleSince = m.now
		} else if !m.passesRules1To5(f) && (!doubtful || m.named(f.id())) {
			f.staleSince = time.Time{}
		}
	}
	p := m.plan()
	for id, f := range m.facts {
		got := slices.ContainsFunc(p.Actions, func(a *model.Action) bool { return a.Deletes() && idOf(a.Key) == id })
		if got && !m.mayPrune(f) {
			t.Fatalf("%s (%+v) is pruned: %+v", id, *f, p.Report.Stale)
		}
	}
	m.record(p)
	// A crash may come after any write.
	for _, action := range p.Actions[:len(p.Actions)-rapid.IntRange(0, len(p.Actions)).Draw(t, "left undone")/2] {
		m.checkAddonKeepsAWorkload(t, action)
		m.carryOut(action)
		id := idOf(action.Key)
		if action.Deletes() {
			delete(m.facts, id)
			continue
		}
		s := m.specs[slices.IndexFunc(m.specs, func(s spec) bool { return s.id() == id })]
		m.facts[id] = &fact{spec: s, ours: true, applied: true, protected: m.facts[id] != nil && m.facts[id].protected}
	}
}

func (m *bounds) checkAddonKeepsAWorkload(t *rapid.T, action *model.Action) {
	f := m.facts[idOf(action.Key)]
	if !action.Deletes() || !f.applied || !f.healthy() {
		return
	}
	for _, s := range m.specs {
		if live := m.facts[s.id()]; s.isWorkload() && s.Addon == f.Addon && (live == nil || live.Broken) {
			t.Fatalf("%s is pruned before its addon's %s works", f.id(), s.id())
		}
	}
}

func (m *bounds) someLive(t *rapid.T) string {
	if len(m.live) == 0 {
		t.Skip("the cluster is empty")
	}
	return rapid.SampledFrom(slices.Sorted(maps.Keys(m.live))).Draw(t, "object")
}

func (m *bounds) addStranger(t *rapid.T) {
	s := specs.Draw(t, "stranger")
	if s.Replaces = ""; m.live[s.id()] != nil {
		t.Skip("the name is taken")
	}
	fields, f := s.document(), &fact{spec: s, ours: s.Mode == "Reconcile" && s.isWorkload()}
	if rapid.Bool().Draw(t, "another set's") {
		tree.Set(fields, "other", "metadata", "labels", object.SetLabel)
		tree.Set(fields, parse(fields).ID(), "metadata", "annotations", object.ObjectMark)
		f.ours = false
	}
	m.put(fields)
	m.facts[s.id()] = f
}

func (m *bounds) steps() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"pass": m.pass,
		"wait out the grace": func(t *rapid.T) {
			m.pass(t)
			m.now = m.now.Add(rapid.SampledFrom([]time.Duration{grace, grace - time.Second}).Draw(t, "for"))
			m.pass(t)
		},
		"rewrite":  func(t *rapid.T) { m.specs = directories.Draw(t, "directory") },
		"remove":   func(t *rapid.T) { m.specs = m.specs[:rapid.IntRange(0, len(m.specs)).Draw(t, "files kept")] },
		"stranger": m.addStranger,
		"break or fix a file": func(t *rapid.T) {
			if clear(m.extra); rapid.IntRange(0, 2).Draw(t, "break") == 2 {
				m.extra["broken.yaml"] = "kind: ["
			}
		},
		"controllers": func(*rapid.T) {
			m.settleAll()
			for _, f := range m.facts {
				f.settled = true
			}
		},
		"protect": func(t *rapid.T) {
			id := m.someLive(t)
			key := rapid.SampledFrom([]string{"helm.sh/resource-policy", "meta.helm.sh/release-name"}).Draw(t, "by")
			tree.Set(m.live[id], "keep", "metadata", "annotations", key)
			m.facts[id].protected = true
		},
		"delete by hand": func(t *rapid.T) {
			id := m.someLive(t)
			delete(m.live, id)
			delete(m.facts, id)
		},
	}
}

func TestNeverPrunesOutOfBounds(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "addons")
	rapid.Check(t, func(t *rapid.T) {
		m := &bounds{world: newWorld(dir), facts: map[string]*fact{}}
		m.specs = directories.Draw(t, "directory")
		m.pass(t)
		t.Repeat(m.steps())
	})
}

// converge carries out one action or controller's step at a time, in any order.
func converge(t *rapid.T, w *world) {
	for range 200 {
		p := w.plan()
		w.record(p)
		if len(p.Actions) > 0 {
			w.carryOut(rapid.SampledFrom(p.Actions).Draw(t, "action"))
			w.settle(rapid.SampledFrom(append(slices.Sorted(maps.Keys(w.live)), "")).Draw(t, "controller"))
		} else if len(p.Report.Waiting) == 0 {
			return
		} else {
			w.settleAll()
			w.now = w.now.Add(grace)
		}
	}
	t.Fatalf("it does not converge: %+v", w.plan().Report)
}

func TestConvergesToOneEndInAnyOrder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "addons")
	working := rapid.Map(directories, func(specs []spec) []spec {
		for i := range specs {
			specs[i].Broken, specs[i].Mode = false, "Reconcile"
		}
		return specs
	})
	rapid.Check(t, func(t *rapid.T) {
		before, after, serial := working.Draw(t, "before"), working.Draw(t, "after"), rapid.Bool().Draw(t, "serial")
		var ends [2]map[string]string
		for i := range ends {
			w := newWorld(dir)
			w.LimitPercent, w.Serial = 100, serial
			w.install(before...)
			w.specs = rapid.Permutation(after).Draw(t, "order of the documents")
			converge(t, w)
			if p := w.plan(); len(p.Actions) > 0 || p.Held || p.Postponed || p.Ledger.Encode() != w.ledger.Encode() {
				t.Fatalf("the next plan is not empty: %+v", p.Report)
			}
			ends[i] = map[string]string{}
			for id, fields := range w.live {
				ends[i][id] = string(tree.Encode(tree.List{fields["spec"], fields["data"], tree.Get(fields, "metadata", "labels"), tree.Get(fields, "metadata", "annotations")}))
				if named := slices.ContainsFunc(after, func(s spec) bool { return s.id() == id }); !named && fields["spec"] != nil {
					t.Fatalf("%s is left", id)
				}
			}
			for _, s := range after {
				if ends[i][s.id()] == "" {
					t.Fatalf("%s is missing", s.id())
				}
			}
		}
		if !maps.Equal(ends[0], ends[1]) {
			t.Fatalf("two orders end differently:\n%v\n%v", ends[0], ends[1])
		}
	})
}
