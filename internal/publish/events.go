package publish

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/addonmanager/addon-manager/internal/catalog"
	"github.com/addonmanager/addon-manager/internal/kube"
	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/report"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// maxEvents bounds the events of one pass.
const maxEvents = 100

// Event is one line for kubectl get events.
type Event struct {
	// About is the zero key for an event about the set as a whole.
	About           object.Key
	Warning         bool
	Reason, Message string
}

var eventReasons = map[report.Verb]string{report.Prune: "Pruned", report.Handover: "Handover", report.Recreate: "Recreated", report.Roll: "Rolled"}

// EventsOf returns the events for some changes and new failures.
func EventsOf(changes []report.Change, failures []report.Problem) []Event {
	var events []Event
	for _, failure := range failures {
		events = append(events, Event{report.KeyOf(failure.Object), true, "Failed", failure.String()})
	}
	for _, change := range changes {
		if reason := eventReasons[change.Verb]; reason != "" {
			events = append(events, Event{report.KeyOf(change.Object), false, reason, change.Object.String() + ": " + change.Reason})
		}
	}
	return events[:min(len(events), maxEvents)]
}

// Record creates events, and returns an error if any could not be. uidOf may return "".
func Record(ctx context.Context, client *kube.Client, home ledger.Home, uidOf func(object.Key) string, events ...Event) error {
	failures := make([]error, len(events))
	var writers sync.WaitGroup
	for i, event := range events {
		writers.Go(func() {
			if event.About.Name != "" {
				if failures[i] = create(ctx, client, event, uidOf(event.About)); failures[i] == nil {
					return
				}
			}
			// The object's Namespace may be the very thing that is missing.
			event.About = StatusKey(home)
			failures[i] = create(ctx, client, event, uidOf(event.About))
		})
	}
	writers.Wait()
	return cmp.Or(failures...)
}

func create(ctx context.Context, client *kube.Client, event Event, uid string) error {
	now := metav1.Now()
	body := corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("addon-manager.%x%04x", time.Now().UnixNano(), rand.Uint32N(1<<16))},
		InvolvedObject: corev1.ObjectReference{
			Kind: event.About.Kind.Kind, Namespace: event.About.Namespace, Name: event.About.Name, UID: types.UID(uid),
		},
		Type: corev1.EventTypeNormal, Reason: event.Reason, Message: report.Shorten(report.Printable(event.Message), 1000),
		Source: corev1.EventSource{Component: object.FieldManager}, ReportingController: object.FieldManager,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if event.Warning {
		body.Type = corev1.EventTypeWarning
	}
	_, err := client.Create(ctx, catalog.Events, cmp.Or(event.About.Namespace, metav1.NamespaceDefault), tree.Encode(body), kube.WriteOptions{})
	return err
}
