package engine

import (
	"context"
	"sync"
	"time"

	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/model"
)

// contact tells when the server did not answer, so that a version on trial is not blamed for that
// time. It outlasts a term as leader, and is safe for concurrent use.
type contact struct {
	mu sync.Mutex
	// last is when the server last answered, and lost is true if it has failed to since.
	last   time.Time
	lost   bool
	outage model.Outage
}

func (c *contact) fail() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lost = true
}

func (c *contact) succeed(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lost {
		c.outage = model.Outage{From: c.last, Until: now}
	}
	c.last, c.lost = now, false
}

func (c *contact) lastOutage() model.Outage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outage
}

func (c *contact) heardSince(moment time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.lost && c.last.After(moment)
}

// noteAnswer takes the end of a request that tells whether the server is there. A late answer counts as an outage too.
func (c *Config) noteAnswer(asked time.Time, err error) {
	if err != nil || c.Clock.Since(asked) > 2*addon.Pulse(c.Options.HealthTimeout) {
		c.contact.fail()
	}
	if err == nil {
		c.contact.succeed(c.Clock.Now())
	}
}

// checkContact asks now and then while the clock of a trial runs. A watch is as silent when the
// server hangs as when nothing happens.
func (p *pass) checkContact(ctx context.Context) error {
	recently := p.Clock.Now().Add(-addon.Pulse(p.Options.HealthTimeout) / 2)
	if !addon.Counting(p.ledger().Ledger) || p.contact.heardSince(recently) {
		return nil
	}
	_, err := p.reloadLedger(ctx)
	return err
}

func (p *pass) reloadLedger(ctx context.Context) (changed bool, err error) {
	asked := p.Clock.Now()
	changed, err = p.cluster.ReloadLedger(ctx)
	p.noteAnswer(asked, err)
	p.ledgerIsFresh = err == nil
	return changed, err
}
