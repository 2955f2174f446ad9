package main

import (
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// logInterval is how often a log repeats what a sync is waiting for.
const logInterval = 15 * time.Second

// progress shows on stderr what a sync waits for: in one line that is redrawn on a terminal,
// and in log lines elsewhere.
type progress struct {
	log      *slog.Logger
	terminal bool
	stop     func()

	mu      sync.Mutex
	waiting []report.Wait
	drawn   bool
	logged  string
	logAt   time.Time
}

func (a *app) startProgress() *progress {
	p := &progress{log: a.log, terminal: isTerminal(os.Stderr) && a.logFormat == "text" && os.Getenv("TERM") != "dumb"}
	stopped := make(chan struct{})
	p.stop = sync.OnceFunc(func() {
		close(stopped)
		p.show(nil, func() {})
	})
	go func() {
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-stopped:
				return
			case <-ticks:
				p.mu.Lock()
				p.draw()
				p.mu.Unlock()
			}
		}
	}()
	return p
}

// show takes the line away while print writes, and then puts up the new one.
func (p *progress) show(waiting []report.Wait, print func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn {
		_, _ = fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	print()
	p.waiting, p.drawn = waiting, false
	if p.terminal || p.logged == "" {
		p.draw()
	}
}

func (p *progress) draw() {
	if len(p.waiting) == 0 {
		return
	}
	first := p.waiting[0]
	what := report.Problem{Object: first.Object, Message: first.For}.String()
	if len(p.waiting) > 1 {
		what += fmt.Sprintf(" (and %d more)", len(p.waiting)-1)
	}
	end := first.Until
	if end.IsZero() {
		end = first.GiveUpAt
	}
	left := output.Left(end, time.Now())
	if p.terminal {
		width, _, _ := term.GetSize(int(os.Stderr.Fd()))
		_, _ = fmt.Fprint(os.Stderr, "\r\x1b[K"+text.Shorten(text.Printable(fmt.Sprintf("waiting, %s left: %s", left, what)), max(width, 40)-1))
		p.drawn = true
	} else if what != p.logged || time.Since(p.logAt) > logInterval {
		p.logged, p.logAt = what, time.Now()
		p.log.Info("waiting", "reason", what, "left", left.String())
	}
}
