// Package desired turns a directory into the objects that a cluster should have.
package desired

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render"
	"github.com/addonmanager/addon-manager/internal/desired/source"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
)

// Config says what to read, and for which set.
type Config struct {
	// Directory is a folder, a .tar.gz or one file. With FS, a relative path is inside it, and an empty or
	// absolute one means its root.
	Directory string
	// FS is read in place of the disk, unless it is nil.
	FS fs.FS
	// AdmissionControls is always on disk. It may be "", or a path that does not exist.
	AdmissionControls string
	// Namespace is given to manifests that name none.
	Namespace string
	Set       string
	// VariablesFiles are on disk, and override the directory's own. Mask, which may be nil, is told their secrets.
	VariablesFiles []string
	Mask           *secret.Mask
	// Log, which may be nil, gets kustomize's warnings.
	Log *slog.Logger

	// KubeVersion is what charts are told when there is no cluster. It is the newest that we know by default.
	KubeVersion string
	// Results, if set, lets loaders with no cluster share what their charts generate.
	Results map[string][]memory.Result
	// Installations is as for UseInstallations.
	Installations map[string]manifest.Installation
}

func (c Config) source() source.Source {
	if c.FS != nil {
		return source.InFS(c.FS, c.Directory)
	}
	return source.OnDisk(c.Directory)
}

// Name is what the ledger and the status call the directory.
func (c Config) Name() string { return c.source().Name }

// Loader reads one directory again and again, and repeats no work for what has not changed.
// It is used by one goroutine at a time.
type Loader struct {
	config   Config
	source   source.Source
	writes   *source.Writes
	renderer render.Renderer
	binder   manifest.Binder
	watcher  *source.Watcher

	// target is what charts are rendered for, and ctx ends their watches.
	target render.Target
	ctx    context.Context

	dir *manifest.Directory
	// outdated is true when the renderer may have something else than dir.
	outdated bool
}

// NewLoader reads nothing yet.
func NewLoader(config Config) *Loader {
	writes := source.NewWrites()
	return &Loader{
		config: config, source: config.source().With(writes), writes: writes, ctx: context.Background(), outdated: true,
		renderer: render.Renderer{VariablesFiles: config.VariablesFiles, Mask: config.Mask, Log: config.Log},
		binder:   manifest.Binder{Namespace: config.Namespace, Set: config.Set},
		target:   render.Target{Set: config.Set, KubeVersion: cmp.Or(config.KubeVersion, fmt.Sprintf("1.%d.0", catalog.NewestMinor)), Results: config.Results, Installations: config.Installations},
	}
}

// Connect makes charts read a cluster, which may be nil, and ends all renders with ctx. With wake, which must not block, a slow render
// counts as a file that cannot be read yet, and wake is called when Desired has news.
func (l *Loader) Connect(ctx context.Context, cluster render.Cluster, wake func()) {
	l.ctx, l.target.Cluster = ctx, cluster
	l.renderer.Connect(ctx, wake)
}

// Busy reports whether a chart, or a file that is being written, may yet give other objects.
func (l *Loader) Busy() bool { return l.renderer.Busy() || l.writes.Refused() != "" }

// Digest is Summary without the Fault, which costs more to find.
func (l *Loader) Digest() manifest.Summary { return l.renderer.Digest() }

// Summary describes the files of the last Read.
func (l *Loader) Summary() manifest.Summary {
	summary := l.renderer.Summary()
	if file := l.writes.Refused(); file != "" {
		summary.Fault = file + ": " + source.ErrBeingWritten.Error()
	}
	return summary
}

// Unsaved lists what must be stored before anything of the last Desired is applied.
func (l *Loader) Unsaved() []memory.Update { return l.renderer.Unsaved() }

// Saved takes the result of storing one of those: the Secret, an error or, when another writer came first, neither.
func (l *Loader) Saved(update memory.Update, secret *object.Object, err error) {
	l.renderer.Saved(update, secret, err)
	l.outdated = true
}

// Watch calls changed, which must not block, whenever a file that was read from disk may have
// changed. An FS gives no events.
func (l *Loader) Watch(changed func(path string), log *slog.Logger) {
	roots := l.source.WatchRoots()
	if l.config.AdmissionControls != "" {
		roots = append(roots, source.OnDisk(l.config.AdmissionControls).WatchRoots()...)
	}
	for _, file := range l.config.VariablesFiles {
		roots = append(roots, source.OnDisk(file).WatchRoots()...)
	}
	if len(roots) > 0 {
		l.watcher = source.NewWatcher(roots, l.writes, changed, log)
	}
}

// Read looks at the files again. It needs no discovery, so the two can run side by side.
func (l *Loader) Read() {
	l.readOnce()
	// A new watch is followed by another reading, so that no change can fall between the two.
	for attempts := 0; l.watcher != nil && l.watcher.Follow(l.renderer.Interest()) && attempts < 5; attempts++ {
		l.readOnce()
	}
}

func (l *Loader) readOnce() {
	l.writes.Reset()
	streams := l.renderer.Prepare(l.source.Snapshot(l.config.AdmissionControls))
	// Parsing now overlaps with discovery. Desired meets the same error again, and reports it.
	_ = manifest.Parse(streams)
	l.outdated = true
}

// Desired returns what the files of the last Read ask of a server. While neither the files, nor
// the catalog, nor what the charts read changes, it returns the same pointer. Its Directory is the same while the files are.
func (l *Loader) Desired(served *catalog.Catalog) *manifest.Desired {
	l.target.Served, l.target.Namespace = served, l.binder.Namespace
	if l.renderer.RunCharts(l.ctx, l.target) || l.outdated {
		l.dir, l.outdated = manifest.NewDirectory(l.renderer.Render(l.target), l.dir), false
	}
	return l.binder.Bind(l.dir, served)
}

// UseNamespace changes the namespace that is given to manifests that name none.
func (l *Loader) UseNamespace(namespace string) {
	l.outdated = l.outdated || namespace != l.binder.Namespace
	l.binder.Namespace = namespace
}

// UseInstallations tells the charts, by addon, what the set knows of their releases.
func (l *Loader) UseInstallations(known map[string]manifest.Installation) {
	l.outdated = l.outdated || !maps.Equal(known, l.target.Installations)
	l.target.Installations = known
}

// UseKey gives the key under which Secrets enter the addons' digests, or "" for none.
func (l *Loader) UseKey(key string) { l.binder.Key = key }

// Invalidate makes the next Read look at the content of every file.
func (l *Loader) Invalidate() { l.renderer.Invalidate() }

// Close ends the watch and the renders.
func (l *Loader) Close() {
	l.renderer.Close()
	if l.watcher != nil {
		l.watcher.Close()
	}
}

// Load reads a directory once.
func Load(config Config, served *catalog.Catalog) *manifest.Desired {
	l := NewLoader(config)
	defer l.Close()
	l.Read()
	return l.Desired(served)
}
