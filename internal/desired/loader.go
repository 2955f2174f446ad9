// Package desired turns a directory into the objects that a cluster should have.
package desired

import (
	"log/slog"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/source"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

// Config says what to read, and for which set.
type Config struct {
	Directory string
	// AdmissionControls may be "", or a path that does not exist.
	AdmissionControls string
	// Namespace is given to manifests that name none.
	Namespace string
	Set       string
}

// Name is what the ledger and the status call the directory.
func (c Config) Name() string { return c.Directory }

// Revision reads the directory's revision alone. One that cannot be read counts as none.
func (c Config) Revision() manifest.Revision {
	revision, _ := manifest.ReadRevision(c.Directory)
	return revision
}

// Loader reads one directory again and again, and repeats no work for what has not changed.
// It is used by one goroutine at a time.
type Loader struct {
	config  Config
	reader  *manifest.Reader
	binder  manifest.Binder
	watcher *source.Watcher
	dir     *manifest.Directory
}

// NewLoader reads nothing yet.
func NewLoader(config Config) *Loader {
	return &Loader{
		config: config, reader: manifest.NewReader(config.Directory, config.AdmissionControls),
		binder: manifest.Binder{Namespace: config.Namespace, Set: config.Set},
	}
}

// Watch calls changed, which must not block, whenever a file that was read may have changed.
func (l *Loader) Watch(changed func(), log *slog.Logger) {
	roots := []string{l.config.Directory}
	if l.config.AdmissionControls != "" {
		roots = append(roots, l.config.AdmissionControls)
	}
	l.watcher = source.NewWatcher(roots, changed, log)
}

// Read looks at the files again. It needs no discovery, so the two can run side by side.
func (l *Loader) Read() {
	// A new watch is followed by another reading, so that no change can fall between the two.
	l.dir = l.reader.Read()
	for attempts := 0; l.watcher != nil && l.watcher.Follow(l.dir.Folders) && attempts < 5; attempts++ {
		l.dir = l.reader.Read()
	}
}

// Desired returns what the files of the last Read ask of a server. While neither the files nor
// the catalog change, it returns the same pointer. Its Directory is the same while the files are.
func (l *Loader) Desired(served *catalog.Catalog) *manifest.Desired {
	return l.binder.Bind(l.dir, served)
}

// Invalidate makes the next Read look at the content of every file.
func (l *Loader) Invalidate() { l.reader.Invalidate() }

// Close ends the watch.
func (l *Loader) Close() {
	if l.watcher != nil {
		l.watcher.Close()
	}
}

// Load reads a directory once.
func Load(config Config, served *catalog.Catalog) *manifest.Desired {
	l := NewLoader(config)
	l.Read()
	return l.Desired(served)
}
