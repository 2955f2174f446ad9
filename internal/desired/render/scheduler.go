package render

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/render/worker"
)

// patience is how long the other addons wait while no render ends.
const patience = 3 * time.Second

// scheduler runs the renders of charts and the builds of kustomizations side by side.
type scheduler struct {
	pool worker.Pool
	// ctx ends all renders. It may be nil.
	ctx context.Context
	// wake is nil while nothing would come back for a slow render.
	wake atomic.Pointer[func()]

	mu sync.Mutex
	// unawaited holds a channel for each task that was started since the last await. It is closed at the task's end.
	unawaited []chan struct{}
}

// task is a render that has been started. nil is none.
type task[Output any] struct {
	cancel context.CancelFunc
	ended  chan struct{}
	out    Output
}

func start[Output any](s *scheduler, render func(context.Context) Output) *task[Output] {
	ctx, cancel := context.WithCancel(cmp.Or(s.ctx, context.Background()))
	t := &task[Output]{cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(t.ended)
		defer cancel()
		t.out = render(ctx)
	}()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unawaited = append(s.unawaited, t.ended)
	return t
}

func (t *task[Output]) hasEnded() bool {
	if t == nil {
		return false
	}
	select {
	case <-t.ended:
		return true
	default:
		return false
	}
}

// stop kills the child that works on it.
func (t *task[Output]) stop() {
	if t != nil {
		t.cancel()
	}
}

// await waits for the new tasks. If someone can be woken, it leaves the slow ones to go on.
func (s *scheduler) await() {
	news, left := make(chan struct{}, len(s.unawaited)), len(s.unawaited)
	for _, ended := range s.unawaited {
		go func() {
			<-ended
			news <- struct{}{}
		}()
	}
	for s.unawaited = nil; left > 0; left-- {
		var tooLong <-chan time.Time
		if s.wake.Load() != nil {
			tooLong = time.After(patience)
		}
		select {
		case <-news:
		case <-tooLong:
			go func() {
				for range left {
					<-news
					s.notify()
				}
			}()
			return
		}
	}
}

func (s *scheduler) notify() {
	if wake := s.wake.Load(); wake != nil {
		(*wake)()
	}
}

// retry is when a render that failed for no fault of its inputs is made again.
type retry struct {
	at    time.Time
	delay time.Duration
}

// later doubles the delay at each call.
func (r *retry) later(s *scheduler) {
	const first, last = 500 * time.Millisecond, 30 * time.Second
	r.delay = min(max(2*r.delay, first), last)
	r.at = time.Now().Add(r.delay)
	time.AfterFunc(r.delay, s.notify)
}

func (r *retry) pending() bool { return !r.at.IsZero() }

// due is true once for each call of later.
func (r *retry) due() bool {
	if !r.pending() || time.Now().Before(r.at) {
		return false
	}
	r.at = time.Time{}
	return true
}
