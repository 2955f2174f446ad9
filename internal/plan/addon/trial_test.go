package addon

import (
	"testing"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// sight is how a DaemonSet on trial looks from one second on.
type sight struct {
	at             int
	updated, ready int
	paused         bool
	// unseen is a time in which the server does not answer.
	unseen bool
}

const nodes = 5000

func at(second int) time.Time { return time.Unix(1e9+int64(second), 0).UTC() }

// verdict follows a trial with a timeout of 100 s and a grace of 60 s, and returns how and when it ends.
func verdict(sights []sight) (string, int) {
	entry := &manifest.Entry{Manifest: &manifest.Manifest{Object: &object.Object{Key: object.Key{Kind: object.DaemonSet, Name: "agent"}}}}
	addon := &manifest.Addon{Name: "agent"}
	record := ledger.Record{Trial: &ledger.Trial{Fallback: 1}}
	w := &model.World{Options: model.Options{Rollback: true, HealthTimeout: 100 * time.Second, Grace: time.Minute}}
	for second := sights[0].at; ; second++ {
		if len(sights) > 1 && second >= sights[1].at {
			if sights[0].unseen {
				w.Outage = model.Outage{From: at(sights[0].at), Until: at(second)}
			}
			sights = sights[1:]
		}
		s := sights[0]
		if s.unseen {
			continue
		}
		health := object.Health{Observed: true, Wanted: nodes, Updated: s.updated, Ready: s.ready, Healthy: s.updated == nodes && s.ready == nodes}
		it := &model.Item{Entry: entry, Current: true, PausedObject: s.paused, Live: &object.Object{Key: entry.Key, Health: health, Workload: &object.Workload{}}}
		w.Now = at(second)
		o := &Observed{AddonItems: model.AddonItems{Addon: addon, Items: []*model.Item{it}}, complete: true}
		o.Condition = (&assessor{w: w, Input: Input{Healths: model.Healths{health}}}).conditionOf(o)
		step := &Step{Observed: o, Record: record}
		switch record.Trial = step.followTrial(w); {
		case step.Due != nil:
			return "rolled back", second
		case record.Trial == nil:
			return "proven", second
		}
	}
}

func TestTrial(t *testing.T) {
	reached := func(at, updated int) sight { return sight{at: at, updated: updated, ready: nodes - 1} }
	healthy := func(at int) sight { return sight{at: at, updated: nodes, ready: nodes} }
	crashed := func(at int) sight { return sight{at: at, updated: nodes, ready: nodes - 100} }
	stuck := reached(0, 1)
	var slow []sight
	for node := range nodes {
		slow = append(slow, reached(90*node, node+1))
	}
	for name, c := range map[string]struct {
		sights []sight
		want   string
		at     int
	}{
		"no progress":              {[]sight{stuck}, "rolled back", 100},
		"a slow rollout":           {append(slow, healthy(90*nodes)), "proven", 90*nodes + 60},
		"a rollout that stops":     {[]sight{stuck, reached(90, 2)}, "rolled back", 190},
		"progress at the last":     {[]sight{stuck, reached(99, 2)}, "rolled back", 199},
		"more pods that all fail":  {[]sight{stuck, {at: 90, updated: 2, ready: nodes - 2}}, "rolled back", 100},
		"a pod's Ready moment":     {[]sight{stuck, {at: 90, updated: 1, ready: nodes}, reached(92, 1)}, "rolled back", 100},
		"healthy for the grace":    {[]sight{stuck, healthy(99)}, "proven", 159},
		"a break in its health":    {[]sight{healthy(0), crashed(50), healthy(55)}, "proven", 115},
		"Ready between crashes":    {[]sight{crashed(0), healthy(60), crashed(62)}, "rolled back", 102},
		"an outage does not count": {[]sight{stuck, {at: 40, unseen: true}, reached(500, 1)}, "rolled back", 560},
		"a pause starts it anew":   {[]sight{stuck, {at: 99, paused: true}, reached(500, 1)}, "rolled back", 600},
	} {
		if got, when := verdict(c.sights); got != c.want || when != c.at {
			t.Errorf("%s: %s at %d s, want %s at %d s", name, got, when, c.want, c.at)
		}
	}
}
