package source

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
)

// Inputs reads files for a build, and remembers what it found to tell when it must run again.
// It is safe for concurrent use, so that can be asked while the build runs.
type Inputs struct {
	mu    sync.Mutex
	files FileSystem
	// read and resolved are by the location that was asked for.
	read     map[string]found
	resolved map[string]found
}

// found is the hash of a file, where a path leads, or the failure to get at either.
type found struct {
	hash     uint64
	location string
	isFolder bool
	failure  string
}

// NewInputs has looked only at the folder that is to be built.
func NewInputs(files FileSystem, folder string) *Inputs {
	return &Inputs{files: files, read: map[string]found{}, resolved: map[string]found{folder: foundLocation(files.Resolve(folder))}}
}

func foundContent(data []byte, err error) found {
	if err != nil {
		return found{failure: Reason(err)}
	}
	return found{hash: Hash(data)}
}

func foundLocation(location string, info fs.FileInfo, err error) found {
	if err != nil {
		return found{failure: Reason(err)}
	}
	return found{location: location, isFolder: info.IsDir()}
}

// Resolve is the file system's.
func (in *Inputs) Resolve(location string) (string, fs.FileInfo, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	resolved, info, err := in.files.Resolve(location)
	keepFirst(in.resolved, location, foundLocation(resolved, info, err))
	return resolved, info, err
}

// ReadFile applies the same limits as to a plain file.
func (in *Inputs) ReadFile(location string) ([]byte, error) {
	resolved, _, err := in.Resolve(location)
	if err != nil {
		return nil, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	data, err := readFile(in.files, resolved)
	keepFirst(in.read, resolved, foundContent(data, err))
	return data, err
}

// keepFirst makes a file that changes between two reads of one build count as changed.
func keepFirst(known map[string]found, location string, now found) {
	if _, seen := known[location]; !seen {
		known[location] = now
	}
}

// Unchanged reports whether a build of folder would find the same again. A file that is being written
// counts as it last was. A link to the folder may have been swapped, and then it was never looked at.
func (in *Inputs) Unchanged(files FileSystem, folder string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.files = files
	for location, before := range in.resolved {
		if foundLocation(files.Resolve(location)) != before {
			return false
		}
	}
	for location, before := range in.read {
		if data, err := readFile(files, location); foundContent(data, err) != before && !errors.Is(err, ErrBeingWritten) {
			return false
		}
	}
	return in.resolved[folder].isFolder
}

// Interest returns the inputs that are on disk, with the links to them and those that were lacking.
func (in *Inputs) Interest() (interest Interest) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.files.watchable() {
		return interest
	}
	for location := range in.read {
		interest.Files = append(interest.Files, location)
	}
	for location, at := range in.resolved {
		if at.location != filepath.Clean(location) || at.isFolder {
			interest.Ways = append(interest.Ways, location)
		}
	}
	return interest
}
