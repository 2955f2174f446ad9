package source

import (
	"io/fs"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
)

// Kind says how a file becomes manifests.
type Kind int

// The kinds of file.
const (
	// Plain is YAML or JSON.
	Plain Kind = iota
	// Kustomization stands for its whole folder, of which nothing else is listed.
	Kustomization
	// Chart stands for a chart's folder in the same way.
	Chart
	// Beside is a YAML or JSON file at the top of one of those two. It counts only if it holds an Addon document.
	Beside
)

// File is one file of a snapshot. Its content is read on demand, so that it need not be kept.
type File struct {
	Origin manifest.Origin
	Kind   Kind
	FS     FileSystem
	// Location has no links in it. For a kustomization or a chart it is the folder.
	Location string

	// folder is where it was found, which for a link is not where it leads.
	folder string
	size   int64
	inode  *syscall.Stat_t
}

func newFile(files FileSystem, location, folder string, info fs.FileInfo) File {
	return File{FS: files, Location: location, folder: folder, size: info.Size(), inode: settledInode(info)}
}

// Stamp identifies the content that a file had when it was read. The zero value matches none.
type Stamp struct {
	known bool
	hash  uint64
	// inode spares the next read while it stays the same. It may be nil.
	inode *syscall.Stat_t
}

// Hash is that of the content.
func (v *Stamp) Hash() uint64 { return v.hash }

// Invalidate makes the next comparison look at the content, whatever the inode says.
func (v *Stamp) Invalidate() { v.inode = nil }

// Content is the result of reading a file.
type Content struct {
	Stamp   Stamp
	Changed bool
	// Data is set only if Changed.
	Data []byte
}

// Untouched reports whether the inode alone shows that the file still has this stamp.
func (f File) Untouched(stamp Stamp) bool {
	return f.inode != nil && stamp.inode != nil && *f.inode == *stamp.inode
}

// ReadIfChanged compares a plain file with an earlier stamp, without opening it if it can.
func (f File) ReadIfChanged(previous Stamp) (Content, error) {
	if f.Untouched(previous) {
		return Content{Stamp: previous}, nil
	}
	data, err := readFile(f.FS, f.Location)
	if err != nil {
		return Content{}, err
	}
	stamp := Stamp{known: true, hash: Hash(data), inode: f.inode}
	if previous.known && previous.hash == stamp.hash {
		return Content{Stamp: stamp}, nil
	}
	return Content{Stamp: stamp, Changed: true, Data: data}, nil
}

// ReadText is ReadIfChanged for a file that is to be parsed. If it is not text, the error is a *manifest.LineError, and the stamp is set.
func (f File) ReadText(previous Stamp) (manifest.Text, Content, error) {
	content, err := f.ReadIfChanged(previous)
	if err != nil {
		return nil, content, err
	}
	text, invalid := manifest.Decode(content.Data)
	if invalid != nil {
		return nil, content, invalid
	}
	return text, content, nil
}

// Hash is the same on every master.
func Hash(data []byte) uint64 { return xxhash.Sum64(data) }

// settledInode is nil for a file that has no inode, or is so new that another write might leave
// its times as they are.
func settledInode(info fs.FileInfo) *syscall.Stat_t {
	const coarsestClock = 2 * time.Second
	if inode, known := info.Sys().(*syscall.Stat_t); known && time.Since(info.ModTime()) > coarsestClock {
		return inode
	}
	return nil
}
