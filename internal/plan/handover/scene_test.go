package handover

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// scene is the DaemonSets "old" and "next" at one moment.
type scene struct {
	old, next diff.Phase
	// nodes has a word for each node, from 1: the pod of old, a slash, and the pod of next.
	//
	//	R Ready        J only just Ready   S starting      F failing
	//	P parked       W waiting for room  T terminating
	//	- not wanted   ? wanted and absent
	//
	// A small letter is a pod of an older template, and o a Ready one of an even older. A node
	// that starts with ! does not report, one with ~ is NotReady, and one with + has just joined.
	nodes string
	// unserved lists the nodes that the ledger excuses. begun is true if it has a record without any.
	unserved string
	begun    bool

	minReady       int
	maxUnavailable string
	outranks       bool
	// pace is the time between two pods of next.
	pace time.Duration
	// lagging is true when a pod that we see Ready is not.
	lagging, undecided, noPrune bool
	fault                       error
}

const generation = 3

func (scene) now() time.Time { return time.Unix(2e9, 0).UTC() }

func keyOf(name string) object.Key {
	return object.Key{Kind: object.DaemonSet, Namespace: "ns", Name: name}
}

func (s scene) daemonSet(name string, phase diff.Phase, onDelete bool) *object.Object {
	strategy := fmt.Sprintf(`{"type":%q,"rollingUpdate":{"maxUnavailable":%s}}`, map[bool]string{true: "OnDelete"}[onDelete], cmp.Or(s.maxUnavailable, "null"))
	o := &object.Object{
		Key: keyOf(name), UID: name, Created: s.now().Add(-time.Hour), Health: object.Health{Observed: true},
		Annotations: map[string]string{"deprecated.daemonset.template.generation": fmt.Sprint(generation), object.RollAnnotation: "true"},
		Workload: &object.Workload{
			HostPorts: []object.HostPort{{Port: 53}}, Parked: phase == diff.Parked,
			Strategy: object.ReadStrategy([]byte(strategy)), MinReady: time.Duration(s.minReady) * time.Second,
		},
	}
	if phase != diff.Normal {
		o.Annotations[object.HandoverMark] = `{"version":1,"updateStrategy":` + strategy + `}`
	}
	return o
}

// addPod also counts the pod in its DaemonSet's status.
func (s scene) addPod(facts map[object.Key]*object.Object, of *object.Object, node string, letter string, created time.Time) {
	if letter != "-" {
		of.Health.Wanted++
	}
	if letter == "-" || letter == "?" {
		return
	}
	kind := strings.ToUpper(letter)
	place := &object.Placement{Node: node, Generation: generation, Parked: kind == "P", Scheduled: kind != "P" && kind != "W"}
	pod := &object.Object{
		Key: object.Key{Kind: object.Pod, Namespace: "ns", Name: of.Name + "-" + strings.TrimLeft(node, "0")}, ControllerUID: of.UID,
		Created: created, Deleting: kind == "T", Placement: place, Workload: &object.Workload{},
	}
	if s.outranks && of.Name == "next" {
		pod.Workload.Priority = 1
	}
	switch {
	case letter == "o":
		place.Generation -= 2
	case letter != kind:
		place.Generation--
	case place.Parked == of.Workload.Parked:
		of.Health.Updated++
	}
	switch kind {
	case "R", "O":
		place.ReadySince = created
	case "J":
		place.ReadySince = s.now().Add(-time.Second)
	case "F":
		pod.Health.Message = "CrashLoopBackOff"
	}
	if !place.ReadySince.IsZero() {
		pod.Health.Healthy, pod.Health.Ready = true, 1
		of.Health.Ready++
	}
	facts[pod.Key] = pod
}

func (s scene) world(old, next *object.Object) *model.World {
	long := s.now().Add(-24 * time.Hour)
	facts := map[object.Key]*object.Object{}
	for i, word := range strings.Fields(s.nodes) {
		node := &object.Object{Key: object.Key{Kind: object.Node, Name: fmt.Sprintf("%04d", i+1)}, Created: long, Health: object.Health{Healthy: word[0] != '!', Stalled: word[0] == '~'}}
		created := long.Add(time.Duration(i) * s.pace)
		if word[0] == '+' {
			node.Created, s.begun = s.now(), true
		}
		facts[node.Key] = node
		before, after, _ := strings.Cut(strings.TrimLeft(word, "!~+"), "/")
		s.addPod(facts, old, node.Name, before, long)
		s.addPod(facts, next, node.Name, after, created)
	}
	if s.lagging {
		next.Health.Ready--
	}
	w := &model.World{Now: s.now(), Options: model.Options{Prune: !s.noPrune, Grace: time.Minute}, Ledger: ledger.State{Unreadable: s.fault}}
	w.Whitelisted = w.Whitelisted.Clone().Insert(object.DaemonSet)
	w.Facts = model.Facts{Pods: health.NewPodIndex(facts), Answers: map[model.NeedID]model.Answer{model.PodsOf(old).ID(): {}, model.PodsOf(next).ID(): {}}}
	if s.begun || s.unserved != "" {
		record := ledger.NodeRollout{NewestNode: long}
		for node := range strings.FieldsSeq(s.unserved) {
			record.Unserved = append(record.Unserved, "000"+node)
		}
		w.Ledger.NodeRollouts = map[string]ledger.NodeRollout{next.ID(): record}
	}
	return w
}

func itemOf(live *object.Object) *model.Item {
	return &model.Item{Entry: &manifest.Entry{Manifest: &manifest.Manifest{Object: live}}, Live: live, Current: true, Managed: true}
}

func (s scene) handover() (*model.World, model.Statuses, []prune.Verdict) {
	old, next := s.daemonSet("old", s.old, false), s.daemonSet("next", s.next, false)
	verdict := prune.Verdict{Stale: &prune.Stale{Object: old}, Candidate: true, Obstacles: []prune.Obstacle{{Rule: report.RuleSuccessors}}}
	if s.undecided || s.fault != nil {
		verdict.Candidate, verdict.Obstacles[0].Rule = false, report.RuleComplete
	}
	return s.world(old, next), model.Statuses{{Item: itemOf(next)}}, []prune.Verdict{verdict}
}

func (s scene) roll() (*model.World, model.Items) {
	next := s.daemonSet("next", diff.Normal, true)
	return s.world(s.daemonSet("old", diff.Normal, false), next), model.Items{All: []*model.Item{itemOf(next)}}
}

func describe(now time.Time, result Result) string {
	var steps []string
	for _, action := range result.Actions {
		verb := "delete"
		if action.Operation == model.SetPhase {
			verb = map[diff.Phase]string{diff.Parked: "park", diff.Moving: "open", diff.Normal: "restore"}[action.Phase]
		}
		steps = append(steps, verb+" "+action.Key.Name)
	}
	if !result.RequeueAt.IsZero() {
		steps = append(steps, fmt.Sprint("wait ", result.RequeueAt.Sub(now)))
	}
	text := strings.Join(steps, ", ")
	if unserved := result.records[keyOf("next").ID()].Unserved; len(unserved) > 0 {
		text += "; unserved " + strings.ReplaceAll(strings.Join(unserved, " "), "000", "")
	}
	return text
}
