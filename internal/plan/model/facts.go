package model

import (
	"errors"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
)

// Topic is a kind of fact that costs too much to read for every object.
type Topic string

// The topics.
const (
	// Pods are a workload's pods and, for a DaemonSet, the nodes.
	Pods Topic = "pods"
	// Events are the warning events in a workload's namespace.
	Events Topic = "events"
	// Contents are the objects in a Namespace, or those of a CRD's kind.
	Contents Topic = "contents"
	// Objects are those that a Selection finds, whoever owns them.
	Objects Topic = "objects"
)

// Selection is the objects of one kind. An empty field selects everything.
type Selection struct {
	Kind            object.Kind
	Namespace, Name string
	// Labels is a label selector.
	Labels string
}

// Need is a plan's request for facts. The plan is made again once they have been read.
type Need struct {
	Topic Topic
	// Of is the subject of every topic but Objects, which has a Selection.
	Of        *object.Object
	Selection Selection
	// Optional is true when the plan does without, and says nothing, if the list is forbidden.
	Optional bool
}

// PodsOf is the need for a workload's pods.
func PodsOf(workload *object.Object) Need { return Need{Topic: Pods, Of: workload} }

// ContentsOf is the need for what a Namespace or CRD holds.
func ContentsOf(container *object.Object) Need { return Need{Topic: Contents, Of: container} }

// ObjectsIn is the need for a selection.
func ObjectsIn(selection Selection) Need { return Need{Topic: Objects, Selection: selection} }

// NeedID identifies a need across the versions of its object.
type NeedID struct {
	topic     Topic
	uid       string
	selection Selection
}

// ID returns the need's identity.
func (n Need) ID() NeedID {
	if n.Of == nil {
		return NeedID{topic: n.Topic, selection: n.Selection}
	}
	return NeedID{topic: n.Topic, uid: n.Of.UID}
}

// ErrNotRead is the answer to a need that is new.
var ErrNotRead = errors.New("not read yet")

// Answer is the outcome of reading for one need.
type Answer struct {
	// Err says why the facts are not known. They must then not be taken for empty.
	Err error
	// Transient is true for an error that a retry may end.
	Transient bool
	// Forbidden is true when we lack the right to list.
	Forbidden bool
	// Objects answers Contents and Objects. Pods and Events are in Facts.Pods.
	Objects []*object.Object
	// RereadAt is set when no watch keeps the answer current.
	RereadAt time.Time
}

// Facts holds the answers to a plan's needs. The zero value knows nothing.
type Facts struct {
	Answers map[NeedID]Answer
	Pods    health.PodIndex
}

// Answer returns what is known for a need.
func (f Facts) Answer(need Need) Answer {
	if answer, found := f.Answers[need.ID()]; found {
		return answer
	}
	return Answer{Err: ErrNotRead}
}

// Known reports whether every need has been read with no error.
func (f Facts) Known(needs ...Need) bool {
	return !slices.ContainsFunc(needs, func(need Need) bool { return f.Answer(need).Err != nil })
}

// Answered reports whether every need has been read, well or badly.
func (f Facts) Answered(needs []Need) bool {
	return !slices.ContainsFunc(needs, func(need Need) bool { return errors.Is(f.Answer(need).Err, ErrNotRead) })
}
