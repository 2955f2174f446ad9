package oracle

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// processClock is the clock of one process. Its timers end on whole seconds, and only when the
// history fires them, one at a time. So no two goroutines race, and a seed replays.
type processClock struct {
	// RealClock is that of the synctest bubble, which the history keeps at the simulated time.
	clock.RealClock

	mu     sync.Mutex
	timers []*timer
}

type timer struct {
	clock *processClock
	at    time.Time
	// length orders the timers that end together, since goroutines may set them in any order.
	length time.Duration
	fired  chan time.Time
}

func (c *processClock) NewTimer(length time.Duration) clock.Timer {
	t := &timer{clock: c, fired: make(chan time.Time, 1)}
	t.Reset(length)
	return t
}

func (t *timer) C() <-chan time.Time { return t.fired }

func (t *timer) Reset(length time.Duration) bool {
	wasSet := t.Stop()
	t.set(max(time.Second, (length + time.Second - 1).Truncate(time.Second)))
	return wasSet
}

func (t *timer) set(length time.Duration) {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	t.at, t.length = time.Now().Add(length), length
	t.clock.timers = append(t.clock.timers, t)
}

func (t *timer) Stop() bool {
	c := t.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	before := len(c.timers)
	c.timers = slices.DeleteFunc(c.timers, func(other *timer) bool { return other == t })
	return len(c.timers) < before
}

// awaitTurn returns at the same instant, once every other goroutine is at rest.
func (c *processClock) awaitTurn(ctx context.Context) {
	t := &timer{clock: c, fired: make(chan time.Time, 1)}
	t.set(0)
	defer t.Stop()
	select {
	case <-ctx.Done():
	case <-t.fired:
	}
}

// next returns the timer that ends first, or nil.
func (c *processClock) next() (first *timer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.timers {
		if first == nil || t.at.Before(first.at) || t.at.Equal(first.at) && t.length > first.length {
			first = t
		}
	}
	return first
}

func (c *processClock) nextAt() seconds {
	if t := c.next(); t != nil {
		return seconds(t.at.Sub(epoch) / time.Second)
	}
	return never
}

func (c *processClock) fireNext() {
	t := c.next()
	t.Stop()
	t.fired <- t.at
}
