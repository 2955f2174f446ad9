package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/addonmanager/addon-manager/internal/tree"
)

// serving counts the Ready pods that a Service selects.
func (w *world) serving(service string) int {
	w.t.Helper()
	found, err := w.cluster.Client.CoreV1().Services(w.name).Get(w.t.Context(), service, metav1.GetOptions{})
	check(w.t, err)
	pods, err := w.cluster.Client.CoreV1().Pods(w.name).List(w.t.Context(), metav1.ListOptions{LabelSelector: labels.FormatLabels(found.Spec.Selector)})
	check(w.t, err)
	return len(slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !isReady(&pod) }))
}

func (w *world) serves(service string) {
	w.t.Helper()
	equal(w, "whether the Service "+service+" selects a Ready pod", w.serving(service) > 0, true)
}

// subjects returns the names in a binding, sorted.
func (w *world) subjects(ref string) (names []string) {
	w.t.Helper()
	for _, subject := range tree.ListAt(w.get(ref), "subjects") {
		names = append(names, tree.String(subject, "name"))
	}
	slices.Sort(names)
	return names
}

// probe reports a pod's readiness as its kubelet would.
func (w *world) probe(pod string, ready corev1.ConditionStatus) {
	w.t.Helper()
	w.patch("Pod/"+pod, fmt.Sprintf(`status: {conditions: [{type: Ready, status: %q, lastTransitionTime: %q}]}`, ready, time.Now().UTC().Format(time.RFC3339)), "status")
}

// setReady changes the readiness of a Deployment's only pod, and waits until the Deployment tells of it.
func (w *world) setReady(name string, ready corev1.ConditionStatus) {
	w.t.Helper()
	w.eventually("the pod of "+name+" has started", func() bool {
		pods := w.pods(name)
		return len(pods) == 1 && pods[0].Status.Phase == corev1.PodRunning
	})
	w.probe(w.pods(name)[0].Name, ready)
	w.eventually("the Deployment "+name+" follows its pod", func() bool {
		return (w.field("Deployment/"+name, "/status/availableReplicas") == "1") == (ready == corev1.ConditionTrue)
	})
}

// writeOrder returns where the product's last write of a verb to a path stands among its requests.
func (w *world) writeOrder(verb, path string) int {
	w.t.Helper()
	for i, request := range slices.Backward(w.requests()) {
		if request.Verb == verb && strings.Contains(request.URI, w.expand(path)) && !strings.Contains(request.URI, "dryRun") {
			return i
		}
	}
	w.t.Fatalf("there was no %s of %s", verb, path)
	return 0
}
