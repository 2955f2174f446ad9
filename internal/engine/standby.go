package engine

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/masters"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

const (
	standbyPoll = 2 * time.Second
	// giveWayFor outlasts a standby's longest wait between tries for the Lease.
	giveWayFor = 5 * time.Second
)

const waitsForLease = "it waits for the Lease"

var errCampaignAgain = errors.New("the campaign starts again")

// Mode is a way to choose a leader.
type Mode int

// The modes.
const (
	ByLease Mode = iota
	ByControllerManager
	Always
)

// Election is what a daemon needs of the server in order to lead.
type Election interface {
	// Identity is this daemon's name in the Lease.
	Identity() string
	// Announce and ForgetMasters keep the daemons' own Leases. They may be called beside any other method.
	Announce(ctx context.Context, presence masters.Presence) error
	ForgetMasters(ctx context.Context) error
	// DigestKey is as Cluster's, and may be called beside any other method too.
	DigestKey(ctx context.Context, create bool) (string, error)

	// Locate finds the set's home for the next term, and returns its ledger.
	Locate(ctx context.Context) (ledger.Ledger, error)
	ReadLedger(ctx context.Context) (ledger.Ledger, error)
	// UpdateLedger may call edit several times, each time with a fresh ledger.
	UpdateLedger(ctx context.Context, edit func(*ledger.Ledger)) error

	// HoldLease waits for the set's Lease, and calls work with a context that ends when it is lost.
	HoldLease(ctx context.Context, work func(context.Context) error) error
	// AwaitVacancy returns once the other daemons have had time to take the Lease, and have not.
	AwaitVacancy(ctx context.Context, evenIfAbsent bool)
	// ConfirmLease asks the server, and fails with lease.ErrLost if another daemon has the Lease.
	ConfirmLease(ctx context.Context) error
	// FollowControllerManager is HoldLease for the host on which the controller manager leads.
	FollowControllerManager(ctx context.Context, work func(context.Context) error) error
}

// term stands by until this daemon may write, leads until it may not, and returns why.
func (d *Daemon) term(ctx context.Context) error {
	files := d.survey()
	asked := d.Clock.Now()
	stored, err := d.Election.Locate(ctx)
	d.noteAnswer(asked, err)
	d.Probes.ready.Store(err == nil)
	if err != nil {
		return err
	}
	if err := d.Candidate.MayLead(stored, files); err != nil {
		return err
	}
	if d.Mode != Always {
		d.noteFiles(ctx, stored, files)
	}
	switch d.Mode {
	case Always:
		return d.lead(ctx, func(context.Context) error { return nil })
	case ByControllerManager:
		return d.followControllerManager(ctx)
	default:
		return d.campaign(ctx, files)
	}
}

func (d *Daemon) followControllerManager(ctx context.Context) error {
	standingBy, elected := context.WithCancel(ctx)
	var polling sync.WaitGroup
	polling.Go(func() {
		_ = d.poll(standingBy, func(ledger.Ledger, manifest.Summary) error { return nil })
	})
	defer polling.Wait()
	defer elected()
	d.say(report.Standby, "the controller manager does not lead on this host")
	return d.Election.FollowControllerManager(ctx, func(ctx context.Context) error {
		elected()
		polling.Wait()
		d.say(report.Standby, waitsForLease)
		// Taking the set's Lease as well lets sync and delete see that a daemon runs.
		return d.Election.HoldLease(ctx, d.leadUnderLease)
	})
}

func (d *Daemon) leadUnderLease(ctx context.Context) error {
	return d.lead(ctx, d.Election.ConfirmLease)
}

// campaign waits for the Lease, and leads. While it waits, it offers a newer directory to the
// leader, and withdraws if the cluster gets ahead of it. With files that are not whole, it lets the others go first.
func (d *Daemon) campaign(ctx context.Context, files manifest.Summary) error {
	ctx, withdraw := context.WithCancelCause(ctx)
	defer withdraw(nil)
	standingBy, elected := context.WithCancel(ctx)
	candidate := d.Candidate
	var polling sync.WaitGroup
	polling.Go(func() {
		if err := d.standBy(standingBy, candidate, files); err != nil {
			withdraw(err)
		}
	})
	defer polling.Wait()
	defer elected()

	d.Candidate.Unopposed = ""
	if fault := plan.CheckWhole(files); fault == nil {
		d.say(report.Standby, waitsForLease)
	} else {
		d.standsBy(fault)
		d.Election.AwaitVacancy(ctx, files.Revision != "")
		d.Candidate.Unopposed = files.Revision
		// If another has taken the Lease after all, it must go first the next time too.
		polling.Go(func() {
			if d.sleep(standingBy, giveWayFor); standingBy.Err() == nil {
				withdraw(errCampaignAgain)
			}
		})
	}
	err := d.Election.HoldLease(ctx, func(ctx context.Context) error {
		elected()
		polling.Wait()
		return d.leadUnderLease(ctx)
	})
	if errors.Is(err, plan.ErrNewerStandby) {
		// An offer is good once. A standby that is still there makes it again, and a dead one cannot block us.
		_ = d.Election.UpdateLedger(ctx, func(l *ledger.Ledger) { l.Offer = "" })
	}
	return err
}

// standBy follows the ledger until ctx ends, or returns why this directory may no longer lead.
func (d *Daemon) standBy(ctx context.Context, candidate plan.Candidate, atFirst manifest.Summary) error {
	return d.poll(ctx, func(stored ledger.Ledger, files manifest.Summary) error {
		if err := candidate.MayLead(stored, files); errors.Is(err, plan.ErrOlderRevision) {
			return err
		}
		if files.Fault != atFirst.Fault {
			return errCampaignAgain
		}
		if plan.ShouldOffer(stored, files) {
			// An offer that fails is made again at the next poll.
			_ = d.Election.UpdateLedger(ctx, func(l *ledger.Ledger) {
				if plan.ShouldOffer(*l, files) {
					l.Offer = files.Revision
				}
			})
		}
		return nil
	})
}

// poll reads the ledger and the files until ctx ends or check fails, and keeps the files recorded.
func (d *Daemon) poll(ctx context.Context, check func(ledger.Ledger, manifest.Summary) error) error {
	delay := standbyPoll
	if d.Candidate.Master != "" && len(d.noted.masters) == 0 {
		// The masters have started together, and the first change may follow soon.
		delay /= 16
	}
	for d.sleep(ctx, delay); ctx.Err() == nil; d.sleep(ctx, delay) {
		delay = min(2*delay, standbyPoll)
		asked := d.Clock.Now()
		stored, err := d.Election.ReadLedger(ctx)
		if ctx.Err() != nil {
			break
		}
		d.noteAnswer(asked, err)
		d.Probes.ready.Store(err == nil)
		if err != nil {
			continue
		}
		files := d.survey()
		d.noteFiles(ctx, stored, files)
		if err := check(stored, files); err != nil {
			return err
		}
	}
	return nil
}

// noted is what a standby last compared: its files, and the masters in the ledger.
type noted struct {
	files   manifest.Summary
	masters map[string]ledger.Master
}

// noteFiles records a standby's files, so that it is known later whether the set has moved on from them. That waits
// until a leader has recorded its own. If it fails, it is tried again at the next poll.
func (d *Daemon) noteFiles(ctx context.Context, stored ledger.Ledger, files manifest.Summary) {
	if len(stored.Masters) == 0 || reflect.DeepEqual(d.noted, noted{files, stored.Masters}) {
		return
	}
	key := ""
	if files.Sensitive {
		var err error
		if key, err = d.Election.DigestKey(ctx, false); err != nil && !apierrors.IsForbidden(err) {
			return
		}
	}
	reading := masters.Reading{Master: d.Candidate.Master, Inputs: masters.InputsOf(files, key), At: d.Clock.Now(), Faulty: func() bool { return files.Fault != "" }}
	if next, _ := masters.Note(stored.Masters, reading); !reflect.DeepEqual(next, stored.Masters) {
		if d.Election.UpdateLedger(ctx, func(l *ledger.Ledger) { l.Masters, _ = masters.Note(l.Masters, reading) }) != nil {
			return
		}
	}
	d.noted = noted{files, stored.Masters}
}
