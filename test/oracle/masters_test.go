package oracle

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// product is addon-manager on every master, with what it keeps in the cluster.
type product struct {
	*history
	random   *rand.Rand
	settings model.Options
	resync   time.Duration
	// crashPercent is the chance of a crash before each write.
	crashPercent int

	masters []*master
	// leader holds the Lease, or is nil. favourite gets a vacant Lease if it asks for it.
	leader, favourite *master
	records           records
	// report is that of the last pass.
	report report.Report
}

// master is a host with its own copy of the files, secret files included.
type master struct {
	host  string
	files fstest.MapFS
	// delivery numbers the state of the operator's files that it has.
	delivery int
	// cutOff is true while no delivery reaches it.
	cutOff bool
	// process is nil while the daemon is stopped.
	process *process
}

func (p *product) addMaster(host string) {
	p.masters = append(p.masters, &master{host: host, files: fstest.MapFS{}})
}

// standby returns a master that does not lead, or nil.
func (p *product) standby() *master {
	if i := slices.IndexFunc(p.masters, func(m *master) bool { return m != p.leader }); i >= 0 {
		return p.masters[i]
	}
	return nil
}

// deliver replaces each master's files at one stroke.
func (p *product) deliver(files fstest.MapFS, delivery int) {
	for _, m := range p.masters {
		if m.cutOff || m.delivery == delivery {
			continue
		}
		clear(m.files)
		maps.Copy(m.files, files)
		m.delivery = delivery
		if m.process != nil {
			m.process.filesChanged = true
		}
	}
}

func (p *product) startAll() {
	for _, m := range p.masters {
		if m.process == nil {
			p.start(m)
		}
	}
}

func (p *product) stop(m *master) {
	if m.process != nil {
		m.process.kill()
		synctest.Wait()
		m.process = nil
	}
}

// restartLeader hands the Lease to the standby, if there is one.
func (p *product) restartLeader() {
	if m := p.leader; m != nil {
		p.tell("the daemon on %s is restarted", m.host)
		p.favourite = p.standby()
		p.stop(m)
		p.start(m)
	}
}

// recoverFromCrash goes on at once, with either master if both have the same files.
func (p *product) recoverFromCrash(m *master) {
	p.tell("the daemon on %s crashes, and starts again", m.host)
	p.reached("a crash between two writes")
	p.favourite = m
	if !slices.ContainsFunc(p.masters, func(other *master) bool { return other.cutOff }) {
		p.favourite = pick(p.random, p.masters...)
	}
	p.stop(m)
	p.start(m)
}

// nextTimer is when a daemon next does something by itself.
func (p *product) nextTimer() seconds {
	next := never
	for _, m := range p.masters {
		if m.process != nil {
			next = min(next, m.process.clock.nextAt())
		}
	}
	return next
}

// step wakes one goroutine of one daemon, and waits until all are at rest again. It reports false
// if there was none to wake. A pass that a crash cuts short is finished by the next leader.
func (p *product) step() bool {
	if !p.grantLease() && !p.fireTimer() && !p.notifyLeader() {
		return false
	}
	for {
		synctest.Wait()
		i := slices.IndexFunc(p.masters, func(m *master) bool { return m.process != nil && m.process.crashed })
		if i < 0 {
			return true
		}
		p.recoverFromCrash(p.masters[i])
		p.grantLease()
	}
}

func (p *product) grantLease() bool {
	if p.leader != nil {
		return false
	}
	for _, m := range append([]*master{p.favourite}, p.masters...) {
		if m == nil || m.process == nil || m.process.elected == nil {
			continue
		}
		if len(p.masters) > 1 {
			p.tell("%s leads", m.host)
		}
		if m != p.masters[0] {
			p.reached("the second master leads")
		}
		p.leader = m
		close(m.process.elected)
		return true
	}
	return false
}

func (p *product) fireTimer() bool {
	for _, m := range p.masters {
		if m.process != nil && m.process.clock.nextAt() <= p.now {
			m.process.clock.fireNext()
			return true
		}
	}
	return false
}

// notifyLeader stands for its watches. One pass sees all that has changed, so one event is enough.
func (p *product) notifyLeader() bool {
	if p.leader == nil {
		return false
	}
	switch leader := p.leader.process; {
	case leader.filesChanged:
		leader.filesChanged = false
		leader.onFileEvent("the directory")
	case p.dirty:
		p.dirty = false
		leader.onClusterEvent(home.LedgerKey())
	default:
		return false
	}
	return true
}
