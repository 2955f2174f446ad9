package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/masters"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Daemon keeps the cluster equal to the directory whenever it leads.
type Daemon struct {
	Config
	Resync   time.Duration
	Mode     Mode
	Election Election
	Probes   *Probes

	journal  output.Journal
	presence *presence
	noted    noted
}

// Run returns nil when ctx ends. Its only error is plan.ErrOtherDirectory.
func (d *Daemon) Run(ctx context.Context) error {
	d.journal, d.contact = output.Journal{Log: d.Log}, &contact{}
	d.Options.Explain, d.Candidate.GivesWay = true, d.Mode == ByLease
	d.presence = &presence{news: make(chan struct{}, 1), said: masters.Presence{Version: 1, Directory: d.Candidate.Directory}}
	if d.Mode != Always {
		d.presence.said.Identity = d.Election.Identity()
	}
	defer d.presence.closeFiles()
	// The last word comes after the Lease is released.
	announcing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var announcer sync.WaitGroup
	defer announcer.Wait()
	defer stop()
	announcer.Go(func() { d.announce(announcing) })
	for {
		err := d.term(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, plan.ErrOtherDirectory):
			return err
		case errors.Is(err, errCampaignAgain):
			continue
		}
		d.standsBy(kube.Explain(err))
		pause := standbyPoll
		if errors.Is(err, plan.ErrNewerStandby) {
			pause = giveWayFor
		}
		d.sleep(ctx, wait.Jitter(pause, 0.2))
	}
}

func (d *Daemon) standsBy(why error) {
	d.journal.Error("standing by", why)
	d.say(report.Standby, why.Error())
}

// lead makes passes until the right to write is lost. mayWrite asks the server whether it is.
func (d *Daemon) lead(ctx context.Context, mayWrite func(context.Context) error) error {
	files, giveBack := d.lendFiles()
	defer giveBack()
	config := d.Config
	config.OpenFiles = func() Files { return files }
	e := newEngine(config, true)
	defer e.close()
	e.mayWrite = mayWrite
	d.Metrics.Leading(true)
	defer d.Metrics.Leading(false)
	d.journal.Leading()
	d.say(report.Leader, "")

	resyncAt := d.Clock.Now().Add(d.Resync)
	var described *manifest.Directory
	for retries := passRetries(); ctx.Err() == nil; {
		planned, err := e.measured(ctx, d.Probes, e.runPass)
		d.journal.Changes(planned.Report.Changes)
		if described != e.directory {
			described = e.directory
			d.presence.describe(files.Summary())
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case isRefusal(err):
			return err
		case err != nil:
			d.journal.Error("the pass failed, and is retried", kube.Explain(err))
			d.say(report.Leader, "its passes fail: "+kube.Explain(err).Error())
			d.sleep(ctx, retries())
			e.triggers.add("the last pass failed")
			continue
		}
		retries = passRetries()
		d.say(report.Leader, "")
		d.journal.Findings(planned.Report, d.Clock.Now())
		d.OnPass(planned.Report)
		resyncAt = e.awaitOrResync(ctx, planned.RequeueAt, resyncAt, d.Resync)
	}
	return context.Cause(ctx)
}
