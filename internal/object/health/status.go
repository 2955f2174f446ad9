// Package health tells whether live objects work, and why not.
package health

import (
	"fmt"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Parse reads a live object and judges it by its own status.
func Parse(gvk schema.GroupVersionKind, data []byte) (*object.Object, error) {
	o, sections, err := object.Parse(gvk, data)
	if err != nil {
		return nil, err
	}
	switch o.Kind {
	case object.Pod:
		o.Health, o.Placement = readPod(o, sections)
	case object.Event:
		o.Health = readEvent(data)
	case object.Node:
		o.Health = object.Health{Healthy: condition(readStatus(sections), "Ready").Status != "Unknown"}
	default:
		o.Health = judge(o, sections)
	}
	if o.Deleting {
		o.Health.Healthy, o.Health.Message = false, "being deleted"
	}
	return o, nil
}

type statusCondition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

type commonStatus struct {
	ObservedGeneration     int64             `json:"observedGeneration"`
	Replicas               int               `json:"replicas"`
	ReadyReplicas          int               `json:"readyReplicas"`
	UpdatedReplicas        int               `json:"updatedReplicas"`
	DesiredNumberScheduled int               `json:"desiredNumberScheduled"`
	UpdatedNumberScheduled int               `json:"updatedNumberScheduled"`
	NumberReady            int               `json:"numberReady"`
	Conditions             []statusCondition `json:"conditions"`
}

func readStatus(sections object.Sections) commonStatus {
	var s commonStatus
	_ = object.Unmarshal(sections.Status, &s)
	return s
}

func condition(s commonStatus, name string) statusCondition {
	for _, c := range s.Conditions {
		if c.Type == name {
			return c
		}
	}
	return statusCondition{}
}

// judgedSpec is all that kstatus reads of a spec.
type judgedSpec struct {
	Replicas       *int64 `json:"replicas"`
	Deadline       *int64 `json:"progressDeadlineSeconds"`
	UpdateStrategy struct {
		Type          string `json:"type"`
		RollingUpdate struct {
			Partition *int64 `json:"partition"`
		} `json:"rollingUpdate"`
	} `json:"updateStrategy"`
}

func judge(o *object.Object, sections object.Sections) object.Health {
	// kstatus faults a Service only for lacking a cluster IP, which the server gives at creation.
	if len(sections.Status) == 0 || o.Kind == object.Service || o.Kind == object.CronJob {
		return object.Health{Healthy: true, Observed: true}
	}
	if !object.IsWorkload(o.Kind) {
		h := object.Health{Observed: true}
		h.Healthy, h.Message = askKstatus(o, judgedSpec{}, sections)
		h.Failed = o.Kind == object.CRD && condition(readStatus(sections), "NamesAccepted").Status == "False"
		return h
	}
	s := readStatus(sections)
	if o.Kind == object.Job {
		return judgeJob(s, sections)
	}
	var spec judgedSpec
	_ = object.Unmarshal(sections.Spec, &spec)
	h := object.Health{Observed: s.ObservedGeneration >= o.Generation, Ready: s.ReadyReplicas, Updated: s.UpdatedReplicas}
	if o.Kind == object.DaemonSet {
		h.Wanted, h.Ready, h.Updated = s.DesiredNumberScheduled, s.NumberReady, s.UpdatedNumberScheduled
	} else if spec.Replicas != nil {
		h.Wanted = int(*spec.Replicas)
	}
	switch {
	case !h.Observed:
		h.Message = "its controller has not seen this version yet"
		return h
	case o.Kind == object.ReplicationController || o.Workload.OnDelete:
		// kstatus knows no ReplicationController, and reads OnDelete as always or never done.
		h.Healthy = h.Ready >= h.Wanted
	default:
		h.Healthy, h.Message = askKstatus(o, spec, sections)
	}
	switch failure := condition(s, "ReplicaFailure"); {
	case h.Healthy && o.Workload.OnDelete && h.Updated < h.Wanted:
		h.Message = fmt.Sprintf("%d/%d updated (OnDelete)", h.Updated, h.Wanted)
	case h.Healthy:
	case failure.Status == "True":
		h.Message = failure.Message
	case h.Ready < h.Wanted:
		h.Message = fmt.Sprintf("%d/%d ready", h.Ready, h.Wanted)
	}
	return h
}

// judgeJob differs from kstatus, which calls a Job done as soon as it starts.
func judgeJob(s commonStatus, sections object.Sections) object.Health {
	h := object.Health{Observed: string(sections.Status) != "{}", Message: "not finished"}
	if condition(s, "Complete").Status == "True" {
		h.Healthy, h.Finished, h.Message = true, true, ""
	} else if failed := condition(s, "Failed"); failed.Status == "True" {
		h.Finished, h.Failed, h.Message = true, true, "failed: "+failed.Reason
	}
	return h
}

func askKstatus(o *object.Object, spec judgedSpec, sections object.Sections) (healthy bool, why string) {
	fields, _ := tree.Decode(sections.Status)
	if fields == nil {
		return true, ""
	}
	u := unstructured.Unstructured{Object: tree.Map{"status": fields}}
	u.SetGroupVersionKind(o.GVK())
	u.SetGeneration(o.Generation)
	set := func(value *int64, path ...string) {
		if value != nil {
			tree.Set(u.Object, *value, path...)
		}
	}
	set(spec.Replicas, "spec", "replicas")
	set(spec.Deadline, "spec", "progressDeadlineSeconds")
	set(spec.UpdateStrategy.RollingUpdate.Partition, "spec", "updateStrategy", "rollingUpdate", "partition")
	result, err := status.Compute(&u)
	switch {
	case err != nil:
		// A custom resource's status may follow no convention, and then it says nothing.
		if !object.IsWorkload(o.Kind) {
			return true, ""
		}
		return false, "its status cannot be judged"
	case result.Status == status.CurrentStatus:
		return true, ""
	}
	return false, result.Message
}
