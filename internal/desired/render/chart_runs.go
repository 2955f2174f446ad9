package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/chart"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
)

const (
	// patience is how long the other addons wait while no render ends.
	patience = 3 * time.Second
	// The delay after a failure to read or write the cluster doubles between these.
	firstRetry, lastRetry = 500 * time.Millisecond, 30 * time.Second
)

// Cluster is what charts are rendered against.
type Cluster interface {
	chart.Cluster
	// Follow keeps these objects current, and no others, if anything is watched at all.
	Follow(ctx context.Context, objects map[object.Key]catalog.Resource)
	// Cached returns an object as Get or a watch last saw it.
	Cached(key object.Key) *object.Object
}

// Target is what charts are rendered for.
type Target struct {
	Served         *catalog.Catalog
	Set, Namespace string
	// Installations is by addon.
	Installations map[string]manifest.Installation
	// Cluster is nil when there is none. KubeVersion then counts, and Results, by memory.ID, is read and added to.
	Cluster     Cluster
	KubeVersion string
	Results     map[string][]memory.Result
	// Wake, if set, lets a slow render go on in the background. It is called when RunCharts should be.
	Wake func()
}

// chartRun is one addon's chart and its last render.
type chartRun struct {
	chartFiles
	lastRender
	// refusal says why its release cannot be used, or is "".
	refusal string
	// recheck is true when what no watch follows must be read again.
	recheck bool

	// result gets the output of a render that is under way, and is nil when none is.
	result chan *chart.Output
	cancel context.CancelFunc
	// delay is the wait after the last failure to read or write the cluster.
	delay time.Duration
}

// lastRender is what a render was started for, and what came of it.
type lastRender struct {
	installed *bool
	release   manifest.Release
	from      manifest.Origin
	served    *catalog.Catalog

	// out is nil until it has ended.
	out *chart.Output
	// compared holds the version of each object that was last found to be as the render saw it.
	compared map[chart.Read]*object.Object
	// unsaved is the failure to store the memory. retryAt is set after that, and after a failed read.
	unsaved error
	retryAt time.Time
}

func (c *chartRun) stop() {
	if c.result != nil {
		c.cancel()
		c.result = nil
	}
}

// RunCharts renders side by side the charts of which an input has changed. It reports whether Render may now give something else.
func (r *Renderer) RunCharts(ctx context.Context, target Target) (changed bool) {
	if r.ended == nil {
		r.ended = make(chan struct{}, 1)
	}
	changed = r.checkReleases(target)
	// An object may change between a render and the start of its watch.
	const attempts = 3
	for range attempts {
		r.follow(ctx, target)
		started := false
		for _, run := range r.charts {
			retried := run.retryDue()
			if run.unreadable == nil && !run.frozen && r.startIfNeeded(ctx, run, target) {
				started = true
			}
			changed = changed || retried
		}
		if collected := r.collect(ctx, target, started); !collected {
			return changed || started
		}
		changed = true
	}
	r.follow(ctx, target)
	if target.Wake != nil {
		target.Wake()
	}
	return true
}

func (r *Renderer) follow(ctx context.Context, target Target) {
	if target.Cluster == nil {
		return
	}
	objects := map[object.Key]catalog.Resource{}
	for _, run := range r.charts {
		for read := range run.reads() {
			objects[read.Key] = read.Resource
		}
	}
	target.Cluster.Follow(ctx, objects)
}

// reads returns the single objects that the output rests on.
func (c *chartRun) reads() map[chart.Read]string {
	if c.out == nil {
		return nil
	}
	reads := maps.Clone(c.out.Reads)
	maps.DeleteFunc(reads, func(read chart.Read, _ string) bool { return read.Key.Name == "" })
	return reads
}

// retryDue forgets a failure whose delay has passed.
func (c *chartRun) retryDue() bool {
	if c.retryAt.IsZero() || time.Now().Before(c.retryAt) {
		return false
	}
	c.changed = c.changed || c.unsaved == nil
	c.unsaved, c.retryAt = nil, time.Time{}
	return true
}

func (c *chartRun) retryLater(wake func()) {
	c.delay = min(max(2*c.delay, firstRetry), lastRetry)
	c.retryAt = time.Now().Add(c.delay)
	if wake != nil {
		time.AfterFunc(c.delay, wake)
	}
}

// clusterChanged reports whether the render would now be told something else.
func (c *chartRun) clusterChanged(target Target) bool {
	if c.out == nil || target.Cluster == nil {
		return false
	}
	if c.served != target.Served && c.out.UsesAPIVersions && !slices.Equal(chart.APIVersions(c.served), chart.APIVersions(target.Served)) {
		return true
	}
	c.served = target.Served
	for read, fingerprint := range c.reads() {
		now := target.Cluster.Cached(read.Key)
		if last, known := c.compared[read]; known && last == now || now != nil && now.Version != read.Resource.Version {
			continue
		}
		if chart.Fingerprint(now) != fingerprint {
			return true
		}
		c.compared[read] = now
	}
	return false
}

func (r *Renderer) startIfNeeded(ctx context.Context, c *chartRun, target Target) bool {
	release := target.releaseOf(c.document)
	// Every object records its file, so that must not change with the chart's version.
	from := manifest.Origin{Addon: c.document.From.Addon, File: c.document.From.File}
	in := chart.Input{
		Values: c.values, ValuesWritten: c.written.Digest, Release: release, Installed: target.installed(c.document),
		Set: target.Set, From: from, Served: target.Served, KubeVersion: target.KubeVersion,
		Cluster: target.Cluster, Results: target.Results[memory.ID(release.Namespace, release.Name)], ChartAddons: slices.Collect(maps.Keys(r.charts)),
	}
	outdated := c.changed || c.release != release || c.from != from || c.installChanged(in.Installed) || c.clusterChanged(target)
	if !outdated && c.recheck && c.out != nil && target.Cluster != nil {
		outdated = c.out.Outdated(ctx, in)
	}
	c.recheck, c.installed = false, in.Installed
	if !outdated {
		return false
	}
	c.stop()
	c.changed = false
	c.lastRender = lastRender{installed: in.Installed, release: release, from: from, served: target.Served, compared: map[chart.Read]*object.Object{}}
	var err error
	if in.Files, err = c.readFiles(); err != nil {
		c.out = &chart.Output{Err: err}
		return true
	}
	result := make(chan *chart.Output, 1)
	c.result = result
	ctx, c.cancel = context.WithCancel(ctx)
	go func() {
		out := chart.Render(ctx, in)
		result <- &out
		select {
		case r.ended <- struct{}{}:
		default:
		}
		if target.Wake != nil && !r.waiting.Load() {
			target.Wake()
		}
	}()
	return true
}

// collect takes in the renders that have ended, and reports whether there were any. It waits for the others only if some are new.
func (r *Renderer) collect(ctx context.Context, target Target, wait bool) (collected bool) {
	for {
		// A render that ends after this finds that nobody waits, or is taken in below.
		r.waiting.Store(wait)
		running := false
		for _, run := range r.charts {
			collected = run.takeResult(target) || collected
			running = running || run.result != nil
		}
		if !running || !wait {
			r.waiting.Store(false)
			return collected
		}
		var tooLong <-chan time.Time
		if target.Wake != nil {
			tooLong = time.After(patience)
		}
		select {
		case <-r.ended:
		case <-tooLong:
			wait = false
		case <-ctx.Done():
			wait = false
		}
	}
}

func (c *chartRun) takeResult(target Target) bool {
	select {
	case c.out = <-c.result:
	default:
		return false
	}
	c.stop()
	switch {
	case errors.As(c.out.Err, new(chart.ReadError)):
		c.retryLater(target.Wake)
	case c.out.Err == nil && target.Results != nil:
		target.Results[memory.ID(c.release.Namespace, c.release.Name)] = c.out.Memory.Results
	case c.out.Update == nil:
		c.delay = 0
	}
	return true
}

// problem says why the chart gives no objects now, or is nil.
func (c *chartRun) problem() *manifest.Problem {
	var why string
	switch {
	case c.unreadable != nil:
		return c.unreadable
	case c.refusal != "":
		return &manifest.Problem{Origin: c.document.From, Message: c.refusal}
	case c.out == nil:
		why = "it is still being rendered"
	case c.out.Err != nil:
		why = c.out.Err.Error()
	case c.unsaved != nil:
		why = fmt.Sprintf("cannot store what it generates in a Secret, so nothing of it is applied: %v", c.unsaved)
	default:
		return nil
	}
	return &manifest.Problem{Origin: c.document.Chart.At, Message: fmt.Sprintf("chart %s: %s", c.document.Chart.Name, why)}
}

// Busy reports whether a build or a render is under way, or a chart waits to try the cluster again with some hope.
func (r *Renderer) Busy() bool {
	if slices.ContainsFunc(r.outputs, func(out output) bool { return out.building != nil }) {
		return true
	}
	for _, run := range r.charts {
		if run.result != nil || run.out != nil && !run.retryAt.IsZero() && isTransient(cmp.Or(run.unsaved, run.out.Err)) {
			return true
		}
	}
	return false
}

func isTransient(err error) bool {
	return !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsRequestEntityTooLargeError(err)
}

// Unsaved lists the memories that the last Render rests on, and that the cluster lacks.
func (r *Renderer) Unsaved() (updates []memory.Update) {
	for _, run := range r.charts {
		if run.problem() == nil && run.out.Update != nil {
			updates = append(updates, *run.out.Update)
		}
	}
	return updates
}

// Saved takes the result of storing a memory. Without a Secret, the chart is rendered again or, with an error, held back.
func (r *Renderer) Saved(update memory.Update, secret *object.Object, err error, wake func()) {
	for _, run := range r.charts {
		if run.out == nil || run.out.Update == nil || run.out.Update.Next != update.Next {
			continue
		}
		switch {
		case err != nil:
			run.unsaved = err
			run.retryLater(wake)
		case secret == nil:
			run.changed = true
		default:
			read := chart.Read{Resource: catalog.Secrets, Key: secret.Key}
			run.out.Update, run.delay = nil, 0
			run.out.Reads[read] = chart.Fingerprint(secret)
			delete(run.compared, read)
		}
	}
}
