package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/parallel"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
)

const inForceRetry = 10 * time.Second

// inForce is the copies of the versions in force. A process that may not use Secrets has them in memory only.
type inForce struct {
	byAddon map[string][]*applied.Copy
	reader  addon.InForce
	// secrets are those that the server has, once loaded is true.
	secrets           []applied.Secret
	loaded, forbidden bool
	// unsaved is true while the server may have other copies than byAddon.
	unsaved bool
	retryAt time.Time
}

// loadInForce reads the copies once between two resyncs.
func (e *engine) loadInForce(ctx context.Context) {
	f := &e.inForce
	if f.loaded || e.Clock.Now().Before(f.retryAt) {
		return
	}
	objects, err := e.cluster.LoadApplied(ctx)
	f.forbidden = apierrors.IsForbidden(err)
	if f.loaded = err == nil || f.forbidden; !f.loaded {
		f.retryAt = e.Clock.Now().Add(inForceRetry)
		return
	}
	secrets, copies := applied.From(objects)
	for name, inMemory := range f.byAddon {
		copies[name] = append(copies[name], inMemory...)
	}
	f.secrets, f.byAddon = secrets, copies
	f.unsaved = true
}

// keepInForce takes the copies that go with a ledger which has just been stored.
func (p *pass) keepInForce(planned *plan.Plan) {
	byAddon := make(map[string][]*applied.Copy, len(planned.Copies))
	for _, c := range planned.Copies {
		byAddon[c.Addon] = append(byAddon[c.Addon], c)
	}
	if f := &p.inForce; p.cluster.Ledger().Unreadable == nil && !maps.EqualFunc(byAddon, f.byAddon, slices.Equal) {
		f.byAddon, f.unsaved = byAddon, true
	}
}

// saveInForce stores just the plan's copies. Only the loss of the right to write is an error.
func (p *pass) saveInForce(ctx context.Context, planned *plan.Plan) error {
	f := &p.inForce
	if !f.unsaved && f.loaded || p.cluster.Ledger().Unreadable != nil {
		return nil
	}
	parallel.For(len(planned.Copies), 1, func(i int) { planned.Copies[i].Pack() })
	if f.loaded && !p.Clock.Now().Before(f.retryAt) {
		if err := p.writeInForce(ctx, planned.Copies); err != nil {
			return err
		}
	}
	if !f.loaded || f.unsaved {
		planned.RequeueAt = model.Earliest(planned.RequeueAt, f.retryAt)
	}
	return nil
}

func (p *pass) writeInForce(ctx context.Context, copies []*applied.Copy) error {
	f := &p.inForce
	if f.unsaved = !f.forbidden && !applied.Holds(f.secrets, copies); !f.unsaved {
		return nil
	}
	err := p.checkMayWrite(ctx)
	if err != nil {
		return err
	}
	f.secrets, err = p.cluster.SaveApplied(ctx, f.secrets, copies)
	f.unsaved, f.forbidden = err != nil, apierrors.IsForbidden(err)
	if err != nil {
		// A Secret may have been made though its answer was lost.
		f.loaded, f.retryAt = f.forbidden, p.Clock.Now().Add(inForceRetry)
		p.warnOnce("the copy of the applied manifests", err)
	}
	return ctx.Err()
}
