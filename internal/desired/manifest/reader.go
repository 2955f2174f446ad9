package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
)

// Reader reads one directory again and again. It parses only the files whose content changed.
type Reader struct {
	root              string
	admissionControls string

	parsed map[Origin]*parsed
	last   *Directory
}

// parsed is the outcome of one source.
type parsed struct {
	// inputs fingerprints each file that was read.
	inputs    map[string]uint64
	manifests []*Manifest
	problem   *Problem
	blank     bool
	// stamp is the inode as it was when read, if the file was old enough by then for a further write to show in it.
	stamp *syscall.Stat_t
	// text is held between loading and parsing.
	text    []byte
	objects int
}

var seed = maphash.MakeSeed()

// NewReader reads nothing yet. admissionControls may be "", or a path that does not exist.
func NewReader(root, admissionControls string) *Reader {
	return &Reader{root: root, admissionControls: admissionControls}
}

// Read returns the very same Directory as before when nothing has changed.
func (r *Reader) Read() *Directory {
	w := r.walk()
	dir := &Directory{Problems: w.problems, Addons: map[string]bool{}, Folders: w.folders}
	var err error
	if dir.Revision, err = ReadRevision(r.root); err != nil {
		dir.Problems = append(dir.Problems, Problem{Origin{File: revisionFile}, err.Error()})
	}
	results, refusal := r.parse(w)
	if refusal != "" {
		dir.Problems = append(dir.Problems, Problem{Origin{File: r.root}, refusal})
	}
	r.parsed = make(map[Origin]*parsed, len(results))
	for i, result := range results {
		r.parsed[w.sources[i].Origin] = result
		dir.add(w.sources[i], result)
	}
	for _, problem := range dir.Problems {
		if problem.Addon != "" {
			dir.Addons[problem.Addon] = true
		}
	}
	slices.Sort(dir.Folders)
	dir.Folders = slices.Compact(dir.Folders)
	if r.last == nil || !dir.equal(r.last) {
		r.last = dir
	}
	return r.last
}

func (r *Reader) walk() *walker {
	w := walk(r.root)
	if _, err := os.Lstat(r.admissionControls); r.admissionControls == "" || errors.Is(err, fs.ErrNotExist) {
		return w
	}
	controls := walk(r.admissionControls)
	rename := func(at Origin) Origin {
		return Origin{Addon: object.AdmissionAddon, File: path.Join(object.AdmissionAddon, at.File)}
	}
	for i := range controls.sources {
		controls.sources[i].Origin = rename(controls.sources[i].Origin)
	}
	for _, problem := range controls.problems {
		w.fail(rename(problem.Origin), problem.Message)
	}
	w.sources, w.folders, w.bytes = append(controls.sources, w.sources...), append(w.folders, controls.folders...), w.bytes+controls.bytes
	return w
}

var tooManyObjects = fmt.Sprintf("more than %d objects", maxObjects)

// parse returns each source's outcome, or why the directory as a whole is refused.
func (r *Reader) parse(w *walker) (results []*parsed, refusal string) {
	if w.bytes > maxDirectoryBytes {
		return nil, fmt.Sprintf("more than %d MiB of manifests", maxDirectoryBytes>>20)
	}
	results = make([]*parsed, len(w.sources))
	steps := []func(int){
		func(i int) { results[i] = load(w.sources[i], r.parsed[w.sources[i].Origin]) },
		func(i int) { results[i].parse(w.sources[i]) },
	}
	for _, step := range steps {
		var workers sync.WaitGroup
		var taken atomic.Int64
		for range runtime.GOMAXPROCS(0) {
			workers.Go(func() {
				for i := int(taken.Add(1)) - 1; i < len(results); i = int(taken.Add(1)) - 1 {
					step(i)
				}
			})
		}
		workers.Wait()
		total := 0
		for i, result := range results {
			if total += result.objects; total > maxObjects {
				return nil, tooManyObjects + ", counted up to " + w.sources[i].File
			}
		}
	}
	return results, ""
}

// load reads a source, and returns the previous outcome if its content is the same.
func load(s source, previous *parsed) *parsed {
	result := &parsed{inputs: map[string]uint64{}}
	var data []byte
	var err error
	if s.kustomize {
		if previous != nil && previous.problem == nil && unchanged(previous.inputs, s.path) {
			return previous
		}
		data, err = build(s.path, result.inputs)
	} else if stamp := settledStamp(s.info); previous != nil && previous.stamp != nil && stamp != nil && *previous.stamp == *stamp {
		return previous
	} else if data, err = readFile(s.path); err == nil {
		result.inputs[""], result.stamp = maphash.Bytes(seed, data), stamp
		if previous != nil && len(previous.inputs) == 1 && previous.inputs[""] == result.inputs[""] {
			previous.stamp = stamp
			return previous
		}
	}
	if err != nil {
		return result.fail(s, &lineError{message: reason(err)})
	}
	text, fault := toText(data)
	if fault != nil {
		return result.fail(s, fault)
	}
	if result.objects = estimateObjects(text); result.objects > maxObjects {
		return result.fail(s, &lineError{message: tooManyObjects})
	}
	result.text, result.blank = text, len(bytes.TrimSpace(text)) == 0
	return result
}

// settledStamp is nil for a file so new that another write might leave its times as they are.
func settledStamp(info fs.FileInfo) *syscall.Stat_t {
	const coarsestClock = 2 * time.Second
	if stamp, known := info.Sys().(*syscall.Stat_t); known && time.Since(info.ModTime()) > coarsestClock {
		return stamp
	}
	return nil
}

// Invalidate makes the next Read look at the content of every file, whatever its inode says.
func (r *Reader) Invalidate() {
	for _, result := range r.parsed {
		result.stamp = nil
	}
}

func (p *parsed) fail(s source, fault *lineError) *parsed {
	s.Line = fault.line
	p.problem, p.objects, p.manifests = &Problem{s.Origin, fault.message}, 0, nil
	return p
}

func (p *parsed) parse(s source) {
	if p.text == nil {
		return
	}
	manifests, fault := parseText(p.text, s.Origin)
	p.text, p.manifests, p.objects = nil, manifests, len(manifests)
	if fault != nil {
		p.fail(s, fault)
	}
	if s.kustomize {
		p.forgetLines()
	}
}

// forgetLines drops line numbers that refer to kustomize's output, which nobody sees.
func (p *parsed) forgetLines() {
	problems := []*Problem{p.problem}
	for _, m := range p.manifests {
		m.From.Line = 0
		problems = append(problems, m.Invalid, m.UnknownField)
	}
	for _, problem := range problems {
		if problem != nil {
			problem.Line = 0
		}
	}
}

func (d *Directory) add(s source, result *parsed) {
	d.Addons[s.Addon] = true
	d.Manifests = append(d.Manifests, result.manifests...)
	if result.problem != nil {
		d.Problems = append(d.Problems, *result.problem)
	}
	if result.blank {
		d.Blank = append(d.Blank, s.Origin)
	}
	if s.kustomize {
		for input := range result.inputs {
			d.Folders = append(d.Folders, filepath.Dir(input))
		}
	}
}

func (d *Directory) equal(other *Directory) bool {
	return slices.Equal(d.Manifests, other.Manifests) && slices.Equal(d.Problems, other.Problems) &&
		slices.Equal(d.Blank, other.Blank) && slices.Equal(d.Folders, other.Folders) &&
		d.Revision == other.Revision && maps.Equal(d.Addons, other.Addons)
}
