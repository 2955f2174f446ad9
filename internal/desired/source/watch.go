package source

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// quiet is how long the files must be still. A save is several events.
	quiet = 20 * time.Millisecond
	// maxDelay ends the wait for quiet when the files never are.
	maxDelay = time.Second
	// pollInterval stands in for events when the kernel has no watches to give.
	pollInterval = 2 * time.Second
)

// Watcher calls back after a burst of file events.
type Watcher struct {
	roots   []string
	changed func(path string)
	log     *slog.Logger
	// events is nil when the kernel refused it.
	events *fsnotify.Watcher
	add    func(path string) error
	stop   chan struct{}
	done   sync.WaitGroup

	mu sync.Mutex
	// folders are watched for any event, and entries only for events on themselves.
	folders, entries sets.Set[string]
	// watched identifies what each watch is on, since a path may come to mean another folder.
	watched map[string]fs.FileInfo
	polling bool
}

// NewWatcher starts watching nothing. changed gets the first path of a burst, and must not block.
func NewWatcher(roots []string, changed func(path string), log *slog.Logger) *Watcher {
	w := &Watcher{roots: roots, changed: changed, log: log, stop: make(chan struct{}), watched: map[string]fs.FileInfo{}}
	var err error
	if w.events, err = fsnotify.NewWatcher(); err != nil {
		w.startPolling(err)
	} else {
		w.add = w.events.Add
		w.done.Go(func() { w.debounce(w.events.Events, w.events.Errors) })
	}
	return w
}

// Close stops the watcher and waits for it.
func (w *Watcher) Close() {
	close(w.stop)
	w.done.Wait()
	if w.events != nil {
		_ = w.events.Close()
	}
}

// Follow watches these folders and the way to each root, and no others. If it returns true,
// a watch is new, and the caller must read again to see what happened before it began.
func (w *Watcher) Follow(folders []string) (added bool) {
	if w.events == nil {
		return false
	}
	entries, wanted := sets.New[string](), sets.New(folders...)
	for _, root := range w.roots {
		for _, entry := range wayTo(root, 0) {
			entries.Insert(entry)
			wanted.Insert(filepath.Dir(entry))
		}
	}
	w.mu.Lock()
	w.folders, w.entries = sets.New(folders...), entries
	w.mu.Unlock()

	active := sets.New(w.events.WatchList()...)
	for path, known := range w.watched {
		now, err := os.Stat(path)
		if !wanted.Has(path) || !active.Has(path) || err != nil || !os.SameFile(known, now) {
			_ = w.events.Remove(path)
			delete(w.watched, path)
		}
	}
	for path := range wanted {
		if w.watched[path] != nil {
			continue
		}
		info, err := os.Stat(path)
		if err == nil {
			err = w.add(path)
		}
		switch {
		case err == nil:
			w.watched[path], added = info, true
		case errors.Is(err, fs.ErrNotExist):
		case errors.Is(err, fs.ErrPermission):
			// The parent's watch sees the mode change back.
		default:
			w.startPolling(err)
		}
	}
	return added
}

// wayTo returns, with their parents resolved, the entries whose change can make a path lead
// elsewhere: each link on the way, and the last entry that exists or the first that does not.
func wayTo(path string, hops int) []string {
	var entries []string
	at := string(filepath.Separator)
	steps := strings.Split(strings.Trim(path, at), at)
	for i, step := range steps {
		entry := filepath.Join(at, step)
		info, err := os.Lstat(entry)
		if err != nil {
			return append(entries, entry)
		}
		if info.Mode()&fs.ModeSymlink != 0 {
			target, err := os.Readlink(entry)
			if err != nil || hops > maxLinks {
				return append(entries, entry)
			}
			if !filepath.IsAbs(target) {
				target = filepath.Join(at, target)
			}
			rest := filepath.Join(slices.Concat([]string{target}, steps[i+1:])...)
			return slices.Concat(entries, []string{entry}, wayTo(rest, hops+1))
		}
		at = entry
		// The parent too may be replaced as a whole.
		if i >= len(steps)-2 {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (w *Watcher) concerns(event fsnotify.Event) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	name := filepath.Clean(event.Name)
	if w.entries.Has(name) || w.folders.Has(name) {
		return true
	}
	// A log or an editor's swap file beside the manifests is written all the time.
	extension := filepath.Ext(name)
	noise := event.Op == fsnotify.Write && (extension == ".log" || extension == ".swp")
	return w.folders.Has(filepath.Dir(name)) && !noise
}

func (w *Watcher) debounce(events <-chan fsnotify.Event, failures <-chan error) {
	var due <-chan time.Time
	var first time.Time
	var path string
	for {
		name := w.roots[0]
		select {
		case <-w.stop:
			return
		case <-due:
			due = nil
			w.changed(path)
			continue
		case event := <-events:
			if !w.concerns(event) {
				continue
			}
			name = event.Name
		case <-failures:
			// The queue overflowed and events were lost. Each pass looks at every file, so one is enough.
		}
		if due == nil {
			first, path = time.Now(), name
		}
		due = time.After(min(quiet, maxDelay-time.Since(first)))
	}
}

func (w *Watcher) startPolling(cause error) {
	if w.polling {
		return
	}
	w.polling = true
	w.log.Warn("cannot watch the directory, so it is polled", "every", pollInterval, "error", cause)
	w.done.Go(func() {
		for ticks := time.Tick(pollInterval); ; {
			select {
			case <-w.stop:
				return
			case <-ticks:
				w.changed(w.roots[0])
			}
		}
	})
}
