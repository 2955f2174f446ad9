package health

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/addonmanager/addon-manager/internal/object"
)

// Evidence is what was read about the pods of a few workloads. The zero value knows nothing.
type Evidence struct {
	read      map[string]bool
	children  map[string][]*object.Object
	warnings  map[object.Key]*object.Object
	deadNodes map[string]bool
}

// NewEvidence indexes pods, ReplicaSets, nodes and warning events. read holds the workloads whose
// pods are all among them.
func NewEvidence(read []*object.Object, objects map[object.Key]*object.Object) Evidence {
	e := Evidence{
		read: map[string]bool{}, children: map[string][]*object.Object{},
		warnings: map[object.Key]*object.Object{}, deadNodes: map[string]bool{},
	}
	for _, workload := range read {
		e.read[workload.UID] = true
	}
	for _, o := range objects {
		switch {
		case o.Kind == object.Node:
			e.deadNodes[o.Name] = !o.Health.Healthy
		case o.Kind == object.Event:
			if known := e.warnings[o.Target]; known == nil || o.Created.After(known.Created) || o.Created.Equal(known.Created) && o.Name > known.Name {
				e.warnings[o.Target] = o
			}
		case o.ControllerUID != "":
			e.children[o.ControllerUID] = append(e.children[o.ControllerUID], o)
		}
	}
	return e
}

// Covers reports whether the workload's pods were read.
func (e Evidence) Covers(workload *object.Object) bool { return e.read[workload.UID] }

// AllPods returns the pods that the workload owns, by name.
func (e Evidence) AllPods(workload *object.Object) []*object.Object {
	var pods []*object.Object
	for _, child := range e.children[workload.UID] {
		if child.Kind == object.Pod {
			pods = append(pods, child)
		} else {
			pods = append(pods, e.AllPods(child)...)
		}
	}
	slices.SortFunc(pods, func(a, b *object.Object) int { return a.Compare(b.Key) })
	return pods
}

// Pods is AllPods without those on a node that does not report.
func (e Evidence) Pods(workload *object.Object) []*object.Object {
	return slices.DeleteFunc(e.AllPods(workload), func(pod *object.Object) bool { return e.deadNodes[pod.Placement.Node] })
}

// HasEveryPod reports whether a DaemonSet has a pod, in whatever state, for each node that it wants.
func (e Evidence) HasEveryPod(daemonSet *object.Object) bool {
	nodes := map[string]bool{}
	for _, pod := range e.AllPods(daemonSet) {
		nodes[pod.Placement.Node] = true
	}
	return len(nodes) >= daemonSet.Health.Wanted
}

// Judge adds to an object's own health what its pods and events show.
func (e Evidence) Judge(o *object.Object) object.Health {
	h := o.Health
	if h.Healthy || !h.Observed || o.Deleting || !e.Covers(o) {
		return h
	}
	pods := e.Pods(o)
	if o.Kind == object.DaemonSet && e.servesEveryLiveNode(o, pods) {
		h.Healthy, h.Message = true, fmt.Sprintf("%d/%d ready; the other nodes do not report", len(pods), h.Wanted)
	} else if cause := e.cause(o, pods); cause != "" {
		h.Message += ": " + cause
	}
	return h
}

func (e Evidence) servesEveryLiveNode(daemonSet *object.Object, pods []*object.Object) bool {
	if len(pods) == 0 || len(pods) == len(e.AllPods(daemonSet)) || !e.HasEveryPod(daemonSet) {
		return false
	}
	if !daemonSet.Workload.OnDelete && len(Outdated(daemonSet, pods)) > 0 {
		return false
	}
	return !slices.ContainsFunc(pods, func(pod *object.Object) bool { return !pod.Health.Healthy })
}

func (e Evidence) cause(workload *object.Object, pods []*object.Object) string {
	for _, pod := range pods {
		if pod.Health.Healthy || pod.Deleting || pod.Placement.Parked {
			continue
		}
		if pod.Health.Message != "" {
			return pod.Health.Message
		}
		if warning := e.warnings[pod.Key]; warning != nil {
			return warning.Health.Message
		}
	}
	if warning := e.warnings[workload.Key]; warning != nil && len(pods) < max(workload.Health.Wanted, 1) {
		return warning.Health.Message
	}
	return ""
}

// What the DaemonSet controller writes to tell a template's versions apart.
const (
	templateGenerationAnnotation = "deprecated.daemonset.template.generation"
	podGenerationLabel           = "pod-template-generation"
	podHashLabel                 = "controller-revision-hash"
)

// Outdated returns the pods that are not of the DaemonSet's present template, those
// that are least missed first: the sick, then the newest.
func Outdated(daemonSet *object.Object, pods []*object.Object) []*object.Object {
	if daemonSet.Health.Updated >= daemonSet.Health.Wanted {
		return nil
	}
	// After a rollback, pods of an earlier generation have the present template's hash.
	generation, hash := daemonSet.Annotations[templateGenerationAnnotation], ""
	for _, pod := range pods {
		if pod.Labels[podGenerationLabel] == generation {
			hash = pod.Labels[podHashLabel]
		}
	}
	outdated := slices.DeleteFunc(slices.Clone(pods), func(pod *object.Object) bool {
		return pod.Labels[podGenerationLabel] == generation || hash != "" && pod.Labels[podHashLabel] == hash
	})
	generationOf := func(pod *object.Object) int {
		number, _ := strconv.Atoi(pod.Labels[podGenerationLabel])
		return number
	}
	slices.SortStableFunc(outdated, func(a, b *object.Object) int {
		return cmp.Or(a.Health.Ready-b.Health.Ready, generationOf(b)-generationOf(a))
	})
	return outdated
}
