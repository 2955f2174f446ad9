package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/addonmanager/addon-manager/pkg/report"
)

func (w *world) statusRef() string { return "ConfigMap/kube-system/addon-manager-" + w.set }
func (w *world) ledgerRef() string { return w.statusRef() + "-state" }
func (w *world) leaseRef() string  { return "Lease/kube-system/addon-manager-" + w.set }

// status returns what is published in the cluster.
func (w *world) status() (status report.Report) {
	w.t.Helper()
	if text := w.field(w.statusRef(), "/data/status.json"); text != "" {
		check(w.t, json.Unmarshal([]byte(text), &status))
	}
	return status
}

// awaitStatus returns the first published status that shows all the facts at once.
func (w *world) awaitStatus(facts ...fact) (status report.Report) {
	w.t.Helper()
	soon(func() bool {
		status = w.status()
		return len(w.missing(status, facts)) == 0
	})
	w.shows(status, facts...)
	return status
}

// awaitSettled waits until every addon is healthy and nothing is stale.
func (w *world) awaitSettled(addons int) {
	w.t.Helper()
	w.awaitStatus(fact{"a set that has settled", func(_ *world, r report.Report) bool {
		return len(r.Addons) == addons && len(r.Stale)+len(r.Failures) == 0 &&
			!slices.ContainsFunc(r.Addons, func(a report.Addon) bool { return a.State != report.Healthy })
	}})
}

// awaitGrace waits until an object is in its grace period, and returns when that ends.
func (w *world) awaitGrace(ref string) time.Time {
	w.t.Helper()
	stale, _ := w.staleIn(w.awaitStatus(held(ref, report.RuleGrace)), ref)
	equal(w, "whether the grace has an end", !stale.PruneAt.IsZero(), true)
	return stale.PruneAt
}

// events returns the product's Events of one reason whose object, as Kind/namespace/name, has a prefix.
func (w *world) events(reason, prefix string) []corev1.Event {
	w.t.Helper()
	list, err := w.cluster.Client.CoreV1().Events("").List(w.t.Context(), metav1.ListOptions{FieldSelector: "source=addon-manager,reason=" + reason})
	check(w.t, err)
	return slices.DeleteFunc(list.Items, func(event corev1.Event) bool {
		o := event.InvolvedObject
		return !strings.HasPrefix(report.Object{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}.String(), w.expand(prefix))
	})
}

func messagesOf(events []corev1.Event) string {
	var messages []string
	for _, event := range events {
		messages = append(messages, event.Message)
	}
	return strings.Join(messages, "\n")
}
