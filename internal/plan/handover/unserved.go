package handover

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// This file remembers the nodes that were not served before, on which a failure stops nothing.

// maxUnserved bounds the nodes that the ledger excuses. Any others that were not served go last.
const maxUnserved = 100

// readRecord reports whether it is certain that we have deleted no pod yet.
func (s *survey) readRecord(pods []*object.Object) (untouched bool) {
	record, found := s.w.Ledger.NodeRollouts[s.ID()]
	s.excused, s.newestNode = sets.New(record.Unserved...), record.NewestNode
	untouched = !found || !s.rolls
	for _, holder := range s.holders {
		untouched = untouched && !diff.InHandover(holder.Object)
		if !found {
			s.excused.Insert(s.w.Ledger.NodeRollouts[holder.ID()].Unserved...)
		}
	}
	if !found {
		s.newestNode = s.w.Facts.Pods.LastJoined()
	}
	for name := range s.excused {
		if !s.newestNode.IsZero() && s.w.Facts.Pods.Joined(name).IsZero() {
			s.excused.Delete(name)
		}
	}
	// A successor that has had the port may be giving it back.
	return untouched && (s.rolls || !slices.ContainsFunc(pods, func(p *object.Object) bool { return p.Placement.Scheduled }))
}

func (s *survey) record() ledger.NodeRollout {
	return ledger.NodeRollout{Unserved: sets.List(s.excused), NewestNode: s.newestNode.UTC()}
}

func (s *survey) joinedSince(n *node) bool {
	return !s.newestNode.IsZero() && s.w.Facts.Pods.Joined(n.name).After(s.newestNode)
}
