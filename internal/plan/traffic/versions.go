package traffic

import (
	"cmp"
	"maps"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
)

// oldVersions finds the pods of the versions that the set is replacing.
type oldVersions struct {
	w      *model.World
	reader model.Reader
	items  model.Items
	stale  []*prune.Stale
	known  map[string]found
}

type found struct {
	pods []oldPod
	err  error
}

// oldPod is a pod, or a workload that stands in for its pods.
type oldPod struct {
	*object.Object
	of    object.Key
	ready bool
}

// add takes the old pods of a workload. A template that wants pods counts as one that is not
// Ready, so that nothing is forgotten between one pod and the next.
func (f *found) add(reader *model.Reader, workload *object.Object, isOld func(*object.Object) bool) {
	running, err := reader.Running(workload)
	f.err = cmp.Or(f.err, err)
	for _, pod := range running {
		if isOld(pod) {
			f.pods = append(f.pods, oldPod{pod, workload.Key, pod.Health.Ready > 0})
		}
	}
	for _, template := range append(reader.Facts.Pods.ReplicaSets(workload), workload) {
		if template.Health.Wanted > 0 && !template.Health.Finished && template.Workload != nil && isOld(template) {
			f.pods = append(f.pods, oldPod{template, workload.Key, false})
		}
	}
}

func everyPod(*object.Object) bool { return true }

// behind returns the old pods in a namespace that a Service or binding may be kept for. Those that
// it is kept for already stay old until its own manifest changes, since a revert may take several steps.
func (o *oldVersions) behind(it *model.Item, namespace string) ([]oldPod, error) {
	f := o.in(namespace)
	f.pods = slices.Clip(f.pods)
	for _, id := range keptFor(o.w, it) {
		if key, _ := object.ParseID(id); key.Namespace == namespace && o.w.Live[key] != nil && o.w.Live[key].Workload != nil {
			f.add(&o.reader, o.w.Live[key], everyPod)
		}
	}
	return f.pods, f.err
}

func keptFor(w *model.World, it *model.Item) []string {
	if last := w.Ledger.Changes[it.ID()]; last.Digest == it.Digest {
		return last.KeptFor
	}
	return nil
}

// in finds the pods of replaced workloads, and those that an update in place has yet to replace.
// With an error, there may be more.
func (o *oldVersions) in(namespace string) found {
	if f, known := o.known[namespace]; known {
		return f
	}
	f := found{err: o.w.UnreadWorkloads()}
	for _, s := range o.stale {
		if s.Namespace == namespace && s.Replaced() {
			f.add(&o.reader, s.Object, everyPod)
		}
	}
	for _, it := range o.items.All {
		if it.Namespace != namespace || !object.IsWorkload(it.Kind) || !it.Managed {
			continue
		}
		differs := func(pod *object.Object) bool {
			return pod.Workload.ServiceAccount != it.Workload.ServiceAccount || len(it.Workload.PodLabels) > 0 && !object.Selector(it.Workload.PodLabels).Selects(pod)
		}
		// A Deployment looks rolled out while its old ReplicaSet is between two pods.
		if h := it.Live.Health; !h.RolledOut || !h.Healthy || differs(it.Live) || !maps.Equal(it.Live.Workload.PodLabels, it.Workload.PodLabels) {
			f.add(&o.reader, it.Live, differs)
		}
	}
	if o.known == nil {
		o.known = map[string]found{}
	}
	o.known[namespace] = f
	return f
}
