package render

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/chart"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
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
}

// chartRun is one addon's chart and its last render.
type chartRun struct {
	chartFiles
	lastRender
	// refusal says why its release cannot be used, or is "".
	refusal string
	// recheck is true when what no watch follows must be read again.
	recheck bool

	task *task[chart.Output]
	// retry follows a failure to read or write the cluster. hopeful is false if only a person can end that.
	retry   retry
	hopeful bool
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
	// unsaved is the failure to store the memory.
	unsaved error
	// renewAt is when the next of its certificates is due, or zero.
	started, renewAt time.Time
	renewal          *time.Timer
}

func (c *chartRun) stop() {
	c.task.stop()
	if c.task = nil; c.renewal != nil {
		c.renewal.Stop()
	}
}

// RunCharts renders side by side the charts of which an input has changed. It reports whether Render may now give something else.
func (r *Renderer) RunCharts(ctx context.Context, target Target) (changed bool) {
	changed = r.checkReleases(target)
	// An object may change between a render and the start of its watch.
	const attempts = 3
	for range attempts {
		r.follow(ctx, target)
		for _, run := range r.charts {
			changed = run.retryDue() || changed
			if run.unreadable == nil && !run.frozen && r.startIfNeeded(ctx, run, target) {
				changed = true
			}
		}
		r.scheduler.await()
		collected := false
		for _, run := range r.charts {
			if run.task.hasEnded() {
				r.collectChart(run, target)
				collected = true
			}
		}
		if !collected {
			return changed
		}
		changed = true
	}
	r.follow(ctx, target)
	r.scheduler.notify()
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
	if !c.retry.due() {
		return false
	}
	c.changed = c.changed || c.unsaved == nil
	c.unsaved = nil
	return true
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
	installed := target.installed(c.document)
	outdated := c.changed || c.release != release || c.from != from || c.installChanged(installed) || c.clusterChanged(target) ||
		!c.renewAt.IsZero() && !time.Now().Before(c.renewAt)
	if !outdated && c.recheck && c.out != nil && target.Cluster != nil {
		outdated = c.out.Outdated(ctx, r.inputOf(c, target), target.Cluster)
	}
	c.recheck, c.installed = false, installed
	if !outdated {
		return false
	}
	c.stop()
	c.changed, c.retry.at = false, time.Time{}
	c.lastRender = lastRender{installed: installed, release: release, from: from, served: target.Served, compared: map[chart.Read]*object.Object{}}
	in := r.inputOf(c, target)
	c.started = in.Now
	var err error
	if in.Files, err = c.readFiles(); err != nil {
		c.out = &chart.Output{Failure: &chart.Failure{Message: err.Error()}}
		return true
	}
	c.task = start(&r.scheduler, func(ctx context.Context) chart.Output {
		return chart.Render(ctx, &r.scheduler.pool, in, target.Cluster)
	})
	return true
}

// inputOf leaves out the files.
func (r *Renderer) inputOf(c *chartRun, target Target) chart.Input {
	installed := target.installed(c.document)
	in := chart.Input{
		Values: tree.Encode(c.values), ValuesWritten: c.written.Digest, Release: c.release, From: c.from,
		KnowsRelease: installed != nil, Installed: ptr.Deref(installed, false),
		Set: target.Set, ChartAddons: slices.Collect(maps.Keys(r.charts)),
		Secrets: slices.Collect(maps.Values(c.written.Secrets)), KeepsResults: target.Results != nil, Now: time.Now(),
	}
	if installed == nil {
		in.Former = target.Installations[c.from.Addon].Release
	}
	if target.Cluster == nil {
		in.KubeVersion, in.Results = target.KubeVersion, target.Results[memory.ID(c.release.Namespace, c.release.Name)]
	} else {
		in.Served = target.Served
	}
	return in
}

func (r *Renderer) collectChart(c *chartRun, target Target) {
	if c.out, c.task = &c.task.out, nil; c.out.Failure == nil {
		r.Mask.AddDerived(c.out.Chart.Derived)
		r.awaitRenewal(c)
	}
	switch failure := c.out.Failure; {
	case failure != nil && failure.Cause.IsRetried():
		c.retry.later(&r.scheduler)
		c.hopeful = failure.Cause == chart.Passing
	case failure == nil && target.Results != nil:
		target.Results[memory.ID(c.release.Namespace, c.release.Name)] = c.out.Memory.Results
	case c.out.Update == nil:
		c.retry = retry{}
	}
}

// awaitRenewal passes over a certificate that the render has not renewed though it was due: the next would not either.
func (r *Renderer) awaitRenewal(c *chartRun) {
	for _, certificate := range c.out.Chart.Certificates {
		if certificate.RenewAt.After(c.started) && (c.renewAt.IsZero() || certificate.RenewAt.Before(c.renewAt)) {
			c.renewAt = certificate.RenewAt
		}
	}
	if !c.renewAt.IsZero() {
		c.renewal = time.AfterFunc(time.Until(c.renewAt), r.scheduler.notify)
	}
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
	case c.out.Failure != nil:
		why = c.out.Failure.Message
	case c.unsaved != nil:
		why = fmt.Sprintf("cannot store what it generates in a Secret, so nothing of it is applied: %v", c.unsaved)
	default:
		return nil
	}
	return &manifest.Problem{Origin: c.document.Chart.At, Message: fmt.Sprintf("chart %s: %s", c.document.Chart.Name, why)}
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
func (r *Renderer) Saved(update memory.Update, secret *object.Object, err error) {
	for _, run := range r.charts {
		if run.out == nil || run.out.Update == nil || run.out.Update.Next != update.Next {
			continue
		}
		switch {
		case err != nil:
			run.unsaved, run.hopeful = err, chart.CauseOf(err) == chart.Passing
			run.retry.later(&r.scheduler)
		case secret == nil:
			run.changed = true
		default:
			read := chart.Read{Resource: catalog.Secrets, Key: secret.Key}
			run.out.Update, run.retry = nil, retry{}
			run.out.Reads[read] = chart.Fingerprint(secret)
			delete(run.compared, read)
		}
	}
}
