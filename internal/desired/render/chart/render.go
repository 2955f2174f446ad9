package chart

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// timeLimit ends a render that is slow for other reasons than the amount of its work.
const timeLimit = time.Minute

var errTimeLimit = fmt.Errorf("it did not end within %s", timeLimit)

// Input is all that a render is given.
type Input struct {
	Files  Files
	Values tree.Map
	// ValuesWritten is the digest of the values with secret variables counted by name.
	ValuesWritten string
	Release       manifest.Release
	// Installed says whether an install of the release has completed. If it is nil, the render looks for signs of one.
	Installed *bool
	Set       string
	// From is the origin that the objects get.
	From manifest.Origin

	// Cluster and Served are nil when there is none. lookup then finds nothing.
	Cluster Cluster
	Served  *catalog.Catalog
	// KubeVersion is asked of the cluster, if there is one.
	KubeVersion string
	// Results, with no cluster, are those of an earlier render.
	Results []memory.Result
	// ChartAddons lists the addons that have a chart.
	ChartAddons []string
}

// MergeValues lays each map over those before it, as Helm does with its values files.
func MergeValues(layers ...tree.Map) tree.Map {
	merged := tree.Map{}
	for _, layer := range layers {
		merged = loader.MergeMaps(merged, layer)
	}
	return merged
}

// Output is the objects or the error, and what either rests on.
type Output struct {
	Chart *manifest.Chart
	Err   error
	// Name and Digest are those of the chart, as far as it could be loaded.
	Name, Digest string
	// Memory is what the objects were made with, and Update is set while the cluster has another.
	Memory *memory.Memory
	Update *memory.Update

	KubeVersion string
	// Reads holds the fingerprint of each object and list.
	Reads map[Read]string
	// UsesAPIVersions is true when other served kinds may give other objects.
	UsesAPIVersions bool
	timedOut        bool
}

// job is one call of Render.
type job struct {
	*reader
	prepared
	files *unpacked
	// installed is Input.Installed, or what the render has found.
	installed bool
	out       Output
}

func newReader(in Input) *reader {
	return &reader{Input: &in, objects: map[Read]*object.Object{}, lists: map[Read]tree.List{}}
}

// Render reads the cluster as far as the chart needs, and writes nothing.
func Render(ctx context.Context, in Input) (out Output) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, errTimeLimit)
	defer cancel()
	j := &job{reader: newReader(in), installed: ptr.Deref(in.Installed, false), out: Output{Reads: map[Read]string{}}}
	defer func() {
		// Helm panics on some malformed charts.
		if recover() != nil {
			out = Output{Err: errors.New("the renderer cannot handle this chart with these values")}
		}
	}()
	err := j.run(ctx)
	j.out.Err, j.out.KubeVersion = cmp.Or(j.failure, err), j.KubeVersion
	j.out.UsesAPIVersions = j.usesCapabilities || j.lookedUp
	if j.out.Err != nil {
		j.out.Chart, j.out.Update = nil, nil
		// A chart may fail for want of an object that is still to come.
		for read, o := range j.objects {
			j.out.Reads[read] = Fingerprint(o)
		}
		for read, items := range j.lists {
			j.out.Reads[read] = listFingerprint(items)
		}
		j.out.timedOut = ctx.Err() != nil
	}
	return j.out
}

// Outdated asks the cluster about what no watch follows: its version, and the lists.
func (o Output) Outdated(ctx context.Context, in Input) bool {
	// The machine may have been busy.
	if o.timedOut {
		return true
	}
	if version, err := in.Cluster.Version(ctx); err == nil && version != o.KubeVersion {
		return true
	}
	for read, fingerprint := range o.Reads {
		if read.Key.Name == "" {
			if items, err := newReader(in).list(ctx, read); err == nil && listFingerprint(items) != fingerprint {
				return true
			}
		}
	}
	return false
}

func (j *job) run(ctx context.Context) (err error) {
	if j.Cluster != nil {
		if j.KubeVersion, err = j.Cluster.Version(ctx); err != nil {
			return j.failed("the server's version", err)
		}
	}
	if j.files, err = unpack(j.Files); err != nil {
		return err
	}
	j.out.Digest = j.files.digest()
	if j.prepared, err = j.prepare(); j.chart != nil && j.chart.Metadata != nil {
		j.out.Name = j.chart.Name()
	}
	if err != nil {
		return err
	}
	fresh := &memory.Memory{
		Version: memory.Version, Addon: j.From.Addon, Revision: 1, Results: slices.Clone(j.Results),
		Chart: j.out.Digest, Values: object.Digest(string(tree.Encode(j.Values))), ValuesWritten: j.ValuesWritten,
	}
	if j.Cluster == nil {
		e, err := j.executeAfterChange(ctx, fresh)
		if err == nil {
			j.finish(fresh, e)
		}
		return err
	}
	return j.runWithMemory(ctx, fresh)
}

// runWithMemory asks for no Secret on behalf of a chart that needs no memory.
func (j *job) runWithMemory(ctx context.Context, m *memory.Memory) error {
	var e *execution
	var err error
	if !j.usesRelease {
		j.probing = true
		e, err = j.execute(ctx, m, 0)
		if j.probing {
			j.conclude(m, e)
			return err
		}
	}
	id := memory.ID(j.Release.Namespace, j.Release.Name)
	read := Read{catalog.Secrets, j.Cluster.MemoryKey(id)}
	base, unread := j.Cluster.Get(ctx, read.Resource, read.Key)
	var stored *memory.Memory
	if base != nil {
		j.out.Reads[read] = Fingerprint(base)
		if stored, err = memory.From(base); err != nil {
			return fmt.Errorf("cannot use what it generated earlier, in %s: %w", read.Key, err)
		}
		m, e, err = j.resumeOrRevise(ctx, stored, m)
	} else {
		if j.installed {
			m.Revision, m.Upgrade = 2, true
		}
		e, err = j.execute(ctx, m, 0)
		if unread == nil && j.failure == nil && (j.usesRelease || len(m.Results) > 0 || j.foundOwn(e.objects)) {
			e, err = j.inherit(ctx, m, e, err)
		}
	}
	if err == nil {
		j.conclude(m, e)
	}
	needed := stored != nil || j.usesRelease || len(m.Results)+len(m.Lookups) > 0
	switch {
	case unread != nil && (needed || !apierrors.IsForbidden(unread)):
		return j.failed(read.Key.String()+", which keeps what the chart generates", unread)
	case err != nil || !needed:
		return err
	}
	j.out.Reads[read], j.out.Chart.Remembers = Fingerprint(base), true
	if stored == nil || !bytes.Equal(stored.Encode(), m.Encode()) {
		j.out.Update = &memory.Update{ID: id, Next: m, Base: base}
	}
	return nil
}

// next returns the memory to render with. A new version of an installed chart is an upgrade, with the
// next revision. A rotated secret is no new version.
func (j *job) next(stored, now *memory.Memory) *memory.Memory {
	m := stored.Clone()
	newVersion := m.Chart != now.Chart || m.Values != now.Values && m.ValuesWritten != now.ValuesWritten
	switch {
	case newVersion && j.installed:
		m.Revision++
		m.Upgrade, m.Lookups = true, nil
	case newVersion || m.Upgrade && j.Installed != nil && !j.installed:
		m.Revision = 1
		m.Upgrade, m.Lookups = false, nil
	}
	m.Addon, m.Chart = now.Addon, now.Chart
	m.Values, m.ValuesWritten = now.Values, now.ValuesWritten
	return m
}

// resumeOrRevise gives an edit of the chart no new revision if it changes no object, as a comment does not.
func (j *job) resumeOrRevise(ctx context.Context, stored, now *memory.Memory) (m *memory.Memory, e *execution, err error) {
	if stored.Objects != "" && stored.Chart != now.Chart && stored.Values == now.Values {
		edited := stored.Clone()
		edited.Chart = now.Chart
		m = j.next(edited, now)
		if e, err = j.resume(ctx, m, stored); err == nil && j.digestOf(e) == stored.Objects {
			return m, e, nil
		}
	}
	m = j.next(stored, now)
	e, err = j.resume(ctx, m, stored)
	return m, e, err
}

func (j *job) digestOf(e *execution) string {
	var digests []string
	for _, o := range slices.Concat(j.definitions, e.objects) {
		digests = append(digests, o.Digest)
	}
	return object.Digest(digests...)
}

func (j *job) resume(ctx context.Context, m, stored *memory.Memory) (e *execution, err error) {
	if m.Chart == stored.Chart {
		e, err = j.execute(ctx, m, 0)
	} else {
		e, err = j.executeAfterChange(ctx, m)
	}
	// A new certificate would not fit those that Helm made.
	if slices.ContainsFunc(m.Results[len(stored.Results):], func(r memory.Result) bool { return len(r.Certificates()) > 0 }) {
		m.UnpinCertificates()
	}
	return e, err
}

// executeAfterChange is for another version of the chart, in which calls may have moved.
func (j *job) executeAfterChange(ctx context.Context, m *memory.Memory) (*execution, error) {
	// A call may take the result of another, as a certificate takes its authority.
	const deepestChain = 4
	known := len(m.Results)
	for round := 0; ; round++ {
		e, err := j.execute(ctx, m, 0)
		if err != nil || round == deepestChain || !e.calls.followMoved(known) {
			return e, err
		}
		m.Results = m.Results[:known]
	}
}

func (j *job) conclude(m *memory.Memory, e *execution) {
	maps.Copy(j.out.Reads, e.lookups.settle(slices.Concat(j.definitions, e.objects)))
	j.finish(m, e)
}

var hookEvents = sets.New(strings.Fields(`pre-install post-install pre-upgrade post-upgrade pre-delete post-delete
	pre-rollback post-rollback test test-success`)...)

func (j *job) finish(m *memory.Memory, e *execution) {
	objects := applyPins(e.objects, m.Pins)
	result := &manifest.Chart{Manifests: slices.Clone(j.definitions), Installed: j.installed}
	for _, o := range objects {
		events, isHook := o.Annotations[manifest.HookAnnotation]
		switch {
		case !isHook:
			result.Manifests = append(result.Manifests, o)
		// Helm drops a hook that has an event that it does not know.
		case hookEvents.HasAll(strings.Split(strings.ToLower(strings.Join(strings.Fields(events), "")), ",")...):
			result.Hooks = append(result.Hooks, o)
		}
	}
	m.Objects, m.Certificates = "", nil
	if j.usesRelease {
		m.Objects = j.digestOf(e)
	}
	if j.generatesCertificates {
		m.Certificates = generatedCertificates(m, e, objects, j.Values)
	}
	result.Certificates = m.Certificates
	j.out.Chart, j.out.Memory = result, m
}

// generatedCertificates lists those in the objects that renewing would replace: not those given in the values.
func generatedCertificates(m *memory.Memory, e *execution, objects []*manifest.Manifest, values tree.Map) (held []memory.Certificate) {
	var generated []memory.Certificate
	for at := range e.calls.used {
		generated = append(generated, m.Results[at].Certificates()...)
	}
	for _, pinned := range m.Pins {
		generated = append(generated, memory.CertificatesIn(pinned)...)
	}
	for _, seen := range m.Lookups {
		generated = append(generated, memory.CertificatesIn(seen)...)
	}
	given := memory.CertificatesIn(values)
	for _, o := range objects {
		if len(generated) == 0 {
			break
		}
		for _, c := range memory.CertificatesIn(o.Tree()) {
			if slices.Contains(generated, c) && !slices.Contains(given, c) && !slices.Contains(held, c) {
				held = append(held, c)
			}
		}
	}
	return held
}
