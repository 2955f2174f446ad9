// Package source finds the files of a directory, on disk, in an archive or in an fs.FS, reads them within
// limits, and tells when they may have changed. It does not look at what they say.
package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
)

const revisionFile = ".revision"

// VariablesFile holds the directory's own variables.
const VariablesFile = ".vars.yaml"

// Source is a folder of manifests, a .tar.gz of one, or a single file. It is used by one goroutine at a time.
type Source struct {
	// Name is what people call it.
	Name string

	files FileSystem
	root  string
	// base names the addon when the root itself is one: a single file, or a kustomization.
	base string
	host disk
	last *lastWhole
}

// lastWhole stands in for the files that a source itself reads, while they are being written.
type lastWhole struct {
	revision    manifest.Revision
	hasRevision bool

	archive      archive
	archiveErr   error
	archiveStamp Stamp
}

// OnDisk returns the source at a path.
func OnDisk(location string) Source {
	// Without a working directory, reading the relative path reports the cause.
	root, err := filepath.Abs(location)
	if err != nil {
		root = location
	}
	return Source{Name: location, files: disk{}, root: root, base: filepath.Base(root), last: &lastWhole{}}
}

// InFS returns the source at a path inside fsys. An empty or absolute path means its root.
func InFS(fsys fs.FS, location string) Source {
	inner := path.Clean(location)
	if path.IsAbs(inner) {
		inner = "."
	}
	base := path.Base(inner)
	if inner == "." {
		// The root has no name of its own, so it takes that of the default directory.
		base = "addons"
	}
	return Source{Name: fsPrefix + inner, files: mounted{fsys}, root: path.Join(mountPoint, inner), base: base, last: &lastWhole{}}
}

// With returns the source with what is known of the writes to the disk.
func (s Source) With(writes *Writes) Source {
	s.host = disk{writes}
	if s.files.watchable() {
		s.files = s.host
	}
	return s
}

// WatchRoots returns the paths to give to a Watcher: none, unless the source is on disk.
func (s Source) WatchRoots() []string {
	if !s.files.watchable() {
		return nil
	}
	return []string{s.root}
}

// revision returns "" for a source that has none.
func (s Source) revision() (manifest.Revision, error) {
	var data []byte
	location, _, err := s.files.Resolve(filepath.Join(s.root, revisionFile))
	if err == nil {
		data, err = readFile(s.files, location)
	}
	if errors.Is(err, ErrBeingWritten) && s.last.hasRevision {
		return s.last.revision, nil
	}
	s.last.revision = ""
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		err = nil
	case err != nil:
		err = errors.New(Reason(err))
	default:
		s.last.revision, err = manifest.ParseRevision(data)
	}
	s.last.hasRevision = err == nil
	return s.last.revision, err
}

// unpacked returns the source inside an archive, and any other as it is.
func (s Source) unpacked() (Source, error) {
	file, err := find(s.files, s.root)
	stem, isArchive := archiveStem(s.base)
	if !isArchive {
		stem, isArchive = archiveStem(filepath.Base(file.Location))
	}
	if err != nil || file.IsFolder || !isArchive {
		return s, nil
	}
	last := s.last
	content, err := file.ReadIfChanged(last.archiveStamp)
	switch {
	case errors.Is(err, ErrBeingWritten) && last.archive != nil:
	case err != nil:
		return s, err
	case content.Changed:
		last.archive, last.archiveErr = unpack(content.Data)
		fallthrough
	default:
		last.archiveStamp = content.Stamp
	}
	if last.archiveErr != nil {
		last.archive = nil
		return s, last.archiveErr
	}
	s.files, s.root, s.base = mounted{last.archive}, path.Join(mountPoint, last.archive.root(stem)), stem
	return s, nil
}

// Snapshot lists what a source held at one moment.
type Snapshot struct {
	Name     string
	Revision manifest.Revision
	Files    []File
	// Problems lists what could not be listed, or is refused.
	Problems []manifest.Problem
	Interest Interest
	// Root is the folder in which VariablesFile is looked for: the directory, or that of a single file.
	Root File

	host disk
}

// Snapshot lists the source's files, after those of the admission controls. That is a path on
// disk, and may be "" or not exist.
func (s Source) Snapshot(admissionControls string) Snapshot {
	snapshot := Snapshot{Name: s.Name, host: s.host}
	if inner, err := s.unpacked(); err != nil {
		snapshot.fail(manifest.Origin{File: s.Name}, Reason(err))
	} else {
		snapshot = walk(inner)
		if snapshot.Revision, err = inner.revision(); err != nil {
			snapshot.fail(manifest.Origin{File: revisionFile}, err.Error())
		}
		if inner.files.watchable() {
			snapshot.Interest.Ways = append(snapshot.Interest.Ways, filepath.Join(s.root, revisionFile))
		}
	}
	snapshot.addAdmissionControls(admissionControls)
	if snapshot.size() > maxDirectoryBytes {
		snapshot.Files = nil
		snapshot.fail(manifest.Origin{File: s.Name}, fmt.Sprintf("more than %d MiB of manifests", maxDirectoryBytes>>20))
	}
	return snapshot
}

func (s *Snapshot) addAdmissionControls(location string) {
	if location == "" {
		return
	}
	if _, err := os.Lstat(location); errors.Is(err, fs.ErrNotExist) {
		return
	}
	controls := walk(OnDisk(location).With(s.host.known))
	rename := func(at manifest.Origin) manifest.Origin {
		return manifest.Origin{Addon: object.AdmissionAddon, File: path.Join(object.AdmissionAddon, at.File)}
	}
	for i := range controls.Files {
		controls.Files[i].Origin = rename(controls.Files[i].Origin)
	}
	for _, problem := range controls.Problems {
		s.fail(rename(problem.Origin), problem.Message)
	}
	s.Files = append(controls.Files, s.Files...)
	s.Interest.Add(controls.Interest)
}

func (s *Snapshot) fail(at manifest.Origin, message string) {
	s.Problems = append(s.Problems, manifest.Problem{Origin: at, Message: message})
}

func (s *Snapshot) size() (total int64) {
	for _, file := range s.Files {
		total += file.size
	}
	return total
}
