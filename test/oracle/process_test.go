package oracle

import (
	"context"
	"log/slog"
	"runtime/debug"
	"testing/synctest"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/render"
	"github.com/addonmanager/addon-manager/internal/engine"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// metrics are slow to make, and nothing reads them.
var metrics = output.NewMetrics(object.DefaultSet)

// process is one run of the real daemon on a master.
type process struct {
	*product
	master *master
	clock  *processClock
	// alive ends when kill is called.
	alive   context.Context
	kill    context.CancelFunc
	crashed bool
	// elected is set while it waits for the Lease, and is closed when it gets it.
	elected chan struct{}

	// filesChanged is true from a delivery until the files are read.
	filesChanged   bool
	onFileEvent    func(path string)
	onClusterEvent func(object.Key)
}

func (p *product) start(m *master) {
	ctx, kill := context.WithCancel(context.Background())
	started := &process{product: p, master: m, clock: &processClock{}, alive: ctx, kill: kill}
	m.process = started
	go func() {
		defer p.recoverPanic()
		if err := started.daemon().Run(ctx); err != nil {
			p.fail("the daemon gives up", "%v", err)
		}
	}()
	synctest.Wait()
}

func (h *history) recoverPanic() {
	if cause := recover(); cause != nil {
		h.fail("a panic", "%v\n%s", cause, debug.Stack())
	}
}

func (p *process) daemon() *engine.Daemon {
	mask := &secret.Mask{}
	files := desired.Config{FS: p.master.files, Namespace: namespace, Set: object.DefaultSet, Mask: mask}
	return &engine.Daemon{
		Config: engine.Config{
			Options: p.settings, Candidate: plan.Candidate{Directory: "addons", Master: p.master.host}, Publisher: "run on " + p.master.host,
			OpenFiles: func() engine.Files { return watchedFiles{desired.NewLoader(files), p} },
			OpenCluster: func(_ bool, changed func(object.Key)) (engine.Cluster, engine.Charts) {
				p.onClusterEvent = changed
				return newView(p), chartView{p}
			},
			Clock: p.clock, Log: slog.New(slog.DiscardHandler), Metrics: metrics, Mask: mask, OnPass: p.onPass,
		},
		Resync: p.resync, Mode: engine.ByLease, Election: &election{process: p}, Probes: &engine.Probes{},
	}
}

func (p *process) onPass(r report.Report) {
	p.report = r
	p.witness.afterPass()
}

// dies is asked before each write. A process that has crashed writes nothing more.
func (p *process) dies() bool {
	if !p.crashed && p.now > 0 && chance(p.random, p.crashPercent) {
		p.crashed = true
		p.kill()
	}
	return p.crashed
}

// watchedFiles is the real loader, with the events that files in memory lack.
type watchedFiles struct {
	*desired.Loader
	process *process
}

func (f watchedFiles) Watch(changed func(path string), _ *slog.Logger) {
	f.process.onFileEvent = changed
}

func (f watchedFiles) Read() {
	f.process.filesChanged = false
	f.Loader.Read()
}

// Connect makes a pass wait for its renders. They take no simulated time, and their wake-up would race with the pass.
func (f watchedFiles) Connect(ctx context.Context, cluster render.Cluster, _ func()) {
	f.Loader.Connect(ctx, cluster, nil)
}
