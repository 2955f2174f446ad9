package chart

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
)

// job is one call of Render.
type job struct {
	*reader
	prepared
	files *unpacked
	// installed is Input.Installed, or what the render has found.
	installed bool
	// last is the latest run of the templates that was no probe.
	last *execution
	out  Output
}

// render is what the worker does. Its Update has only an ID.
func render(req request, ask func(question) answer) (out Output) {
	j := &job{reader: newReader(req, ask), installed: req.Installed, out: Output{Reads: map[Read]string{}}}
	defer func() {
		// Helm panics on some malformed charts.
		if recover() != nil {
			out = Output{Failure: &Failure{Message: "the renderer cannot handle this chart with these values"}}
		}
	}()
	err := j.run()
	j.out.UsesAPIVersions = j.usesCapabilities || j.lookedUp
	if j.out.Failure = j.failure; j.failure == nil && err != nil {
		j.out.Failure = &Failure{Message: j.withoutSecrets(err).Error()}
	}
	if j.out.Failure != nil {
		j.out.Chart, j.out.Update = nil, nil
		// A chart may fail for want of an object that is still to come.
		for read, o := range j.objects {
			j.out.Reads[read] = Fingerprint(o)
		}
		for read, items := range j.lists {
			j.out.Reads[read] = listFingerprint(items)
		}
	}
	return j.out
}

func (j *job) run() (err error) {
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
		Version: 1, Addon: j.From.Addon, Revision: 1, Results: slices.Clone(j.Results),
		Chart: j.out.Digest, Values: object.Digest(string(j.Values)), ValuesWritten: j.ValuesWritten,
	}
	if !j.hasCluster() {
		e, err := j.generate(fresh, change{chart: true})
		if err == nil {
			err = j.finish(fresh, e)
		}
		return err
	}
	return j.runWithMemory(fresh)
}

// runWithMemory asks for no Secret on behalf of a chart that needs no memory.
func (j *job) runWithMemory(m *memory.Memory) error {
	var e *execution
	var err error
	if !j.usesRelease {
		j.probing = true
		e, err = j.execute(m, run{answer: drawAll})
		if j.probing {
			if err == nil {
				err = j.conclude(m, e)
			}
			return err
		}
	}
	read := Read{catalog.Secrets, j.MemoryKey}
	base, unread := j.fetchOne(read)
	var stored *memory.Memory
	if base != nil {
		j.out.Reads[read] = Fingerprint(base)
		if stored, err = decodeMemory(base); err != nil {
			return err
		}
		m, e, err = j.resumeOrRevise(stored, m)
	} else {
		m, e, err = j.begin(m, unread == nil)
	}
	if err == nil {
		e, err = j.renewCertificates(m, e)
	}
	if err == nil {
		err = j.conclude(m, e)
	}
	needed := stored != nil || j.usesRelease || len(m.Results)+len(m.Lookups) > 0 || err != nil && len(e.calls.made) > 0
	switch {
	case unread != nil && (needed || unread.Cause != Refused):
		return j.failed(read.Key.String()+", which keeps what the chart generates", unread)
	case err != nil || !needed:
		return err
	}
	j.out.Reads[read], j.out.Chart.Remembers = Fingerprint(base), true
	if stored == nil || !bytes.Equal(stored.Encode(), m.Encode()) {
		j.out.Update = &memory.Update{ID: memory.ID(j.Release.Namespace, j.Release.Name)}
	}
	return nil
}

func decodeMemory(secret *object.Object) (*memory.Memory, error) {
	m, err := memory.From(secret)
	if err != nil {
		return nil, fmt.Errorf("cannot use what it generated earlier, in %s: %w", secret.Key, err)
	}
	return m, nil
}

func changeFrom(stored, now *memory.Memory) change {
	c := change{chart: stored.Chart != now.Chart, values: stored.Values != now.Values}
	c.version = c.chart || c.values && stored.ValuesWritten != now.ValuesWritten
	return c
}

// next returns the memory to render with. A new version of an installed chart is an upgrade, with the
// next revision. A rotated secret is no new version.
func (j *job) next(stored, now *memory.Memory) *memory.Memory {
	m := stored.Clone()
	newVersion := changeFrom(stored, now).version
	switch {
	case newVersion && j.installed:
		m.Revision++
		m.Upgrade, m.Lookups = true, nil
	case newVersion || m.Upgrade && j.KnowsRelease && !j.installed:
		m.Revision = 1
		m.Upgrade, m.Lookups = false, nil
	}
	m.Addon, m.Chart = now.Addon, now.Chart
	m.Values, m.ValuesWritten = now.Values, now.ValuesWritten
	return m
}

// resumeOrRevise gives an edit of the chart no new revision if it changes no object, as a comment does not.
func (j *job) resumeOrRevise(stored, now *memory.Memory) (m *memory.Memory, e *execution, err error) {
	if stored.Objects != "" && stored.Chart != now.Chart && stored.Values == now.Values {
		edited := stored.Clone()
		edited.Chart = now.Chart
		m = j.next(edited, now)
		if e, err = j.resume(m, stored, change{chart: true}); err == nil && j.digestOf(e) == stored.Objects {
			return m, e, nil
		}
	}
	m = j.next(stored, now)
	e, err = j.resume(m, stored, changeFrom(stored, now))
	return m, e, err
}

func (j *job) digestOf(e *execution) string {
	var digests []string
	for _, o := range slices.Concat(j.definitions, e.objects) {
		digests = append(digests, o.Digest)
	}
	return object.Digest(digests...)
}

// resume renders with m, which has the results of stored.
func (j *job) resume(m, stored *memory.Memory, c change) (*execution, error) {
	e, err := j.generate(m, c)
	if err != nil {
		return e, err
	}
	// A new certificate would not fit those that Helm made.
	if slices.ContainsFunc(e.calls.made, func(r memory.Result) bool {
		return len(memory.CertificatesIn(r.Decoded())) > 0 && !slices.ContainsFunc(stored.Results, func(s memory.Result) bool { return bytes.Equal(s.Value, r.Value) })
	}) {
		m.UnpinCertificates()
	}
	if !c.version {
		return e, nil
	}
	return j.keepLiveTexts(m, stored, e, c.chart)
}

func (j *job) conclude(m *memory.Memory, e *execution) error {
	maps.Copy(j.out.Reads, e.lookups.settle(slices.Concat(j.definitions, e.objects)))
	return j.finish(m, e)
}

var hookEvents = sets.New(strings.Fields(`pre-install post-install pre-upgrade post-upgrade pre-delete post-delete
	pre-rollback post-rollback test test-success`)...)

func (j *job) finish(m *memory.Memory, e *execution) (err error) {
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
	if m.Objects = ""; j.usesRelease || len(m.Results) > 0 {
		m.Objects = j.digestOf(e)
	}
	held := j.heldCertificates(m, objects)
	m.Certificates, result.Certificates, result.CertificateHolders = held.List(), held.List(), held.Holders
	result.Derived, err = j.findDerived(e, objects)
	m.SetVersion()
	j.out.Chart, j.out.Memory = result, m
	return err
}
