package engine

import (
	"context"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/desired/render"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Charts is the cluster as charts read it, and where their memories are kept.
type Charts interface {
	render.Cluster
	// Reset ends the watches, and forgets all that was read.
	Reset()
	// SaveMemory returns neither a Secret nor an error when another writer came first.
	SaveMemory(ctx context.Context, update memory.Update) (*object.Object, error)
	DeleteMemory(ctx context.Context, id string) error
}

// connectCharts lets a slow render go on in the background, unless nothing would wait for it.
func (e *engine) connectCharts(ctx context.Context) {
	var wake func()
	if e.watch {
		wake = func() { e.triggers.add("a render") }
	}
	e.files.Connect(ctx, e.charts, wake)
}

// saveMemories stores what the charts generated, before any of it is applied. It reports false when
// the plan must be made again, with another writer's memory or without the chart.
func (p *pass) saveMemories(ctx context.Context) (bool, error) {
	allSaved := true
	if p.standIn != nil {
		return true, nil
	}
	for _, update := range p.files.Unsaved() {
		if err := p.checkMayWrite(ctx); err != nil {
			return false, err
		}
		saved, err := p.charts.SaveMemory(ctx, update)
		p.files.Saved(update, saved, err)
		allSaved = allSaved && saved != nil
	}
	return allSaved, ctx.Err()
}

func (p *pass) deleteMemories(ctx context.Context, planned *plan.Plan) error {
	for id, name := range planned.UnneededMemories {
		if err := p.checkMayWrite(ctx); err != nil {
			return err
		}
		if err := p.charts.DeleteMemory(ctx, id); err != nil {
			planned.Report.Warnings = append(planned.Report.Warnings, report.Problem{
				Addon: name, Object: p.charts.MemoryKey(id).Ref(), Message: "cannot be deleted: " + kube.Explain(err).Error(),
			})
			continue
		}
		planned.MemoryDeleted(id)
	}
	return nil
}
