package engine

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan/masters"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// presence is what a daemon tells the others of itself, and the files that it reads while it stands by.
// It is safe for concurrent use.
type presence struct {
	// news is filled when said has changed.
	news chan struct{}

	mu   sync.Mutex
	said masters.Presence
	// sensitive is true when said's Digest must be sealed before it is told.
	sensitive bool

	// key belongs to the goroutine that announces.
	key string

	reading sync.Mutex
	// files is nil while the daemon leads, and before they are first read.
	files Files
	lent  bool
}

func (p *presence) edit(change func(*masters.Presence)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.said
	if change(&p.said); p.said != before {
		select {
		case p.news <- struct{}{}:
		default:
		}
	}
}

func (p *presence) describe(files manifest.Summary) {
	p.edit(func(said *masters.Presence) {
		said.Revision, said.Digest = string(files.Revision), files.Digest
		p.sensitive = files.Sensitive
	})
}

func (d *Daemon) say(role report.Role, reason string) {
	const maxReason = 400
	reason = text.Shorten(d.Mask.Text(reason), maxReason)
	d.presence.edit(func(said *masters.Presence) { said.Role, said.Reason = role, reason })
}

// survey reads the files of a daemon that does not lead.
func (d *Daemon) survey() (summary manifest.Summary) {
	p := d.presence
	p.reading.Lock()
	defer p.reading.Unlock()
	if p.lent {
		return summary
	}
	if p.files == nil {
		p.files = d.OpenFiles()
		// A slow build must not hold up the election. The next survey takes in its result.
		p.files.Connect(context.Background(), nil, func() {})
	}
	p.files.Read()
	summary = p.files.Summary()
	p.describe(summary)
	return summary
}

// closeFiles ends the builds of a daemon that stops while it stands by.
func (p *presence) closeFiles() {
	if p.files != nil {
		p.files.Close()
	}
}

// lendFiles gives a new leader what has been read already. It closes them, and then calls giveBack.
func (d *Daemon) lendFiles() (files Files, giveBack func()) {
	p := d.presence
	p.reading.Lock()
	defer p.reading.Unlock()
	files = p.files
	p.files, p.lent = nil, true
	return files, func() {
		p.reading.Lock()
		defer p.reading.Unlock()
		p.lent = false
	}
}

// announce writes the daemon's own Lease at each change and each heartbeat, until ctx ends.
func (d *Daemon) announce(ctx context.Context) {
	var forgotAt time.Time
	for warned := false; ; {
		heartbeat := d.Clock.NewTimer(masters.Heartbeat)
		select {
		case <-ctx.Done():
			heartbeat.Stop()
			d.say(report.Stopped, "")
			_, _ = d.announceOnce(context.WithoutCancel(ctx), time.Second)
			return
		case <-heartbeat.C():
			d.survey()
		case <-d.presence.news:
			heartbeat.Stop()
		}
		said, err := d.announceOnce(ctx, masters.Heartbeat)
		if apierrors.IsForbidden(err) && !warned {
			warned = true
			d.Log.Warn("status cannot list this master, since it may not write a Lease", "error", err)
		}
		if err == nil && said.Role == report.Leader && d.Clock.Since(forgotAt) > time.Hour {
			// One that stays is tried again in an hour.
			forgotAt, _ = d.Clock.Now(), d.Election.ForgetMasters(ctx)
		}
	}
}

func (d *Daemon) announceOnce(ctx context.Context, timeout time.Duration) (said masters.Presence, _ error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	p, sensitive := d.presence, false
	p.edit(func(now *masters.Presence) { said, sensitive = *now, p.sensitive })
	if sensitive && p.key == "" {
		// Without it there is no digest, and it is asked for again at the next heartbeat.
		p.key, _ = d.Election.DigestKey(ctx, said.Role == report.Leader)
	}
	if sensitive && p.key == "" {
		said.Digest = ""
	} else if sensitive {
		said.Digest = manifest.Seal(p.key, said.Digest)
	}
	return said, d.Election.Announce(ctx, said)
}
