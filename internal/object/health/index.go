package health

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
)

// PodIndex finds the pods of workloads, with their nodes and events. The zero value is empty.
type PodIndex struct {
	children  map[string][]*object.Object
	warnings  map[object.Key]*object.Object
	deadNodes map[string]bool
}

// NewPodIndex indexes pods, ReplicaSets, nodes and warning events.
func NewPodIndex(objects map[object.Key]*object.Object) PodIndex {
	index := PodIndex{
		children: map[string][]*object.Object{},
		warnings: map[object.Key]*object.Object{}, deadNodes: map[string]bool{},
	}
	for _, o := range objects {
		switch {
		case o.Kind == object.Node:
			index.deadNodes[o.Name] = !o.Health.Healthy
		case o.Kind == object.Event:
			if known := index.warnings[o.Target]; known == nil || o.Created.After(known.Created) || o.Created.Equal(known.Created) && o.Name > known.Name {
				index.warnings[o.Target] = o
			}
		case o.ControllerUID != "":
			index.children[o.ControllerUID] = append(index.children[o.ControllerUID], o)
		}
	}
	return index
}

// AllPods returns the pods that the workload owns, by name.
func (index PodIndex) AllPods(workload *object.Object) []*object.Object {
	var pods []*object.Object
	for _, child := range index.children[workload.UID] {
		if child.Kind == object.Pod {
			pods = append(pods, child)
		} else {
			pods = append(pods, index.AllPods(child)...)
		}
	}
	slices.SortFunc(pods, func(a, b *object.Object) int { return a.Compare(b.Key) })
	return pods
}

// ReplicaSets returns those that the workload owns, by name.
func (index PodIndex) ReplicaSets(workload *object.Object) []*object.Object {
	owned := slices.DeleteFunc(slices.Clone(index.children[workload.UID]), func(child *object.Object) bool { return child.Kind != object.ReplicaSet })
	slices.SortFunc(owned, func(a, b *object.Object) int { return a.Compare(b.Key) })
	return owned
}

// Pods is AllPods without those on a node that does not report.
func (index PodIndex) Pods(workload *object.Object) []*object.Object {
	return slices.DeleteFunc(index.AllPods(workload), func(pod *object.Object) bool { return index.deadNodes[pod.Placement.Node] })
}

// HasEveryPod reports whether a DaemonSet has a pod, in whatever state, for each node that it wants.
func (index PodIndex) HasEveryPod(daemonSet *object.Object) bool {
	return index.nodesWithoutPod(daemonSet) == 0
}

func (index PodIndex) nodesWithoutPod(daemonSet *object.Object) int {
	nodes := sets.New[string]()
	for _, pod := range index.AllPods(daemonSet) {
		nodes.Insert(pod.Placement.Node)
	}
	return max(0, daemonSet.Health.Wanted-len(nodes))
}

// Judge adds to an object's own health what its pods and events show. Its pods must have been read.
func (index PodIndex) Judge(o *object.Object) object.Health {
	h := o.Health
	if h.Healthy || !h.Observed || o.Deleting {
		return h
	}
	pods := index.Pods(o)
	if o.Kind == object.DaemonSet && index.servesEveryLiveNode(o, pods) {
		h.Healthy, h.Message = true, fmt.Sprintf("%d/%d ready; the other nodes do not report", len(ready(pods)), h.Wanted)
	} else if cause := index.cause(o, pods); cause != "" {
		h.Stalled, h.Message = true, h.Message+": "+cause
	}
	return h
}

func ready(pods []*object.Object) []*object.Object {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *object.Object) bool { return !pod.Health.Healthy })
}

func (index PodIndex) servesEveryLiveNode(daemonSet *object.Object, pods []*object.Object) bool {
	if len(pods) == 0 || len(pods) == len(index.AllPods(daemonSet)) {
		return false
	}
	spare := 0
	if len(Outdated(daemonSet, pods)) == 0 {
		spare = Spare(daemonSet.Health.Wanted)
	} else if !daemonSet.Workload.OnDelete {
		return false
	}
	return index.nodesWithoutPod(daemonSet)+len(pods)-len(ready(pods)) <= spare
}

func (index PodIndex) cause(workload *object.Object, pods []*object.Object) string {
	for _, pod := range pods {
		if pod.Health.Healthy || pod.Deleting || pod.Placement.Parked {
			continue
		}
		if pod.Health.Message != "" {
			return pod.Health.Message
		}
		if warning := index.warnings[pod.Key]; warning != nil {
			return warning.Health.Message
		}
	}
	if warning := index.warnings[workload.Key]; warning != nil && len(pods) < max(workload.Health.Wanted, 1) {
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
// that are least missed first: the unhealthy, then the newest.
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
