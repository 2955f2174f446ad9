package worker

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// turn is how long a job keeps others waiting for a core. An endless one must not hold them up until its time is up.
	turn = time.Second
	// mostAtOnce bounds the children, each of which may reach the limit on memory.
	mostAtOnce, mostCores = 8, 4
	// idleTime is how long a child waits for the next job of a burst.
	idleTime = 10 * time.Second
)

// Pool holds the children that wait for a job. The zero value is ready to use, and it is safe for concurrent use.
type Pool struct {
	prepare        sync.Once
	cores, running chan struct{}

	mu   sync.Mutex
	idle []*child
}

// enter waits until a job may start.
func (p *Pool) enter(ctx context.Context) (leave func(), _ error) {
	p.prepare.Do(func() {
		p.cores, p.running = make(chan struct{}, min(runtime.GOMAXPROCS(0), mostCores)), make(chan struct{}, mostAtOnce)
	})
	// Those who hold these give them up by themselves.
	p.running <- struct{}{}
	p.cores <- struct{}{}
	giveUpCore := sync.OnceFunc(func() { <-p.cores })
	timer := time.AfterFunc(turn, giveUpCore)
	leave = func() {
		timer.Stop()
		giveUpCore()
		<-p.running
	}
	if ctx.Err() != nil {
		leave()
	}
	return leave, context.Cause(ctx)
}

func (p *Pool) take() (*child, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		c := p.idle[len(p.idle)-1]
		if p.idle = p.idle[:len(p.idle)-1]; c.retirement.Stop() && c.alive() {
			return c, nil
		}
	}
	return startChild()
}

func (p *Pool) keep(c *child) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	c.retirement = time.AfterFunc(idleTime, func() {
		c.kill()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idle = slices.DeleteFunc(p.idle, func(other *child) bool { return other == c })
	})
}

// Close ends the children that wait. Those at work end with their jobs' contexts.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.kill()
	}
	p.idle = nil
}
