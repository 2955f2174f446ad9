package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// source is a file to parse, or a folder to build with kustomize.
type source struct {
	Origin
	path      string
	kustomize bool
	info      fs.FileInfo
}

// walker lists the sources below a root, following links.
type walker struct {
	sources  []source
	problems []Problem
	folders  []string
	visited  map[string]bool
	bytes    int64
}

var kustomizationFiles = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

func isManifestName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

// IsIgnored reports whether a name is a hidden file's or an editor's leftover.
func IsIgnored(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") || strings.HasSuffix(name, "~") || name == "lost+found"
}

func walk(root string) *walker {
	w := &walker{visited: map[string]bool{}}
	// Resolving once makes a swapped link give the old tree or the new, never a mixture.
	absolute, _ := filepath.Abs(root)
	resolved, err := filepath.EvalSymlinks(absolute)
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(resolved)
	}
	name := filepath.Base(absolute)
	switch {
	case err != nil:
		w.fail(Origin{File: root}, reason(err))
	case info.IsDir():
		w.folder(resolved, Origin{}, []string{resolved})
		if len(w.sources) == 1 && w.sources[0].Addon == "" {
			w.sources[0].Addon = name
		}
	default:
		w.folders = append(w.folders, filepath.Dir(resolved))
		w.file(resolved, originOf(Origin{}, name, false), info)
	}
	return w
}

func (w *walker) fail(at Origin, message string) {
	w.problems = append(w.problems, Problem{at, message})
}

// reason drops the path from an error, since the problem names the file already.
func reason(err error) string {
	if inner := (*fs.PathError)(nil); errors.As(err, &inner) {
		err = inner.Err
	}
	if errors.Is(err, syscall.ELOOP) || strings.Contains(err.Error(), "too many links") {
		return "a link cycle"
	}
	return err.Error()
}

func originOf(parent Origin, name string, folder bool) Origin {
	name = strings.ToValidUTF8(name, "?")
	at := Origin{Addon: parent.Addon, File: path.Join(parent.File, name)}
	if at.Addon == "" {
		at.Addon = name
		if !folder {
			at.Addon = strings.TrimSuffix(name, path.Ext(name))
		}
	}
	return at
}

// folder takes resolved paths. above lists the folders that led here, this one included.
func (w *walker) folder(dir string, at Origin, above []string) {
	if w.visited[dir] {
		return
	}
	w.visited[dir] = true
	w.folders = append(w.folders, dir)
	entries, err := os.ReadDir(dir)
	if err != nil {
		if at.File == "" {
			at.File = dir
		}
		w.fail(at, reason(err))
		return
	}
	if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return slices.Contains(kustomizationFiles, e.Name()) }); i >= 0 {
		at.File = path.Join(at.File, entries[i].Name())
		w.sources = append(w.sources, source{Origin: at, path: dir, kustomize: true})
		return
	}
	for _, entry := range entries {
		if !IsIgnored(entry.Name()) {
			w.entry(filepath.Join(dir, entry.Name()), entry, at, above)
		}
	}
}

func (w *walker) entry(location string, entry fs.DirEntry, parent Origin, above []string) {
	name, linked := entry.Name(), entry.Type()&fs.ModeSymlink != 0
	if !linked && !entry.IsDir() && !isManifestName(name) {
		return
	}
	info, err := os.Stat(location)
	if err == nil && linked {
		location, err = filepath.EvalSymlinks(location)
	}
	at := originOf(parent, name, err == nil && info.IsDir())
	switch {
	case linked && errors.Is(err, fs.ErrNotExist):
		w.fail(at, "a dangling link: its target does not exist")
	case err != nil:
		w.fail(at, reason(err))
	case !info.IsDir():
		if isManifestName(name) {
			if linked {
				w.folders = append(w.folders, filepath.Dir(location))
			}
			w.file(location, at, info)
		}
	case slices.ContainsFunc(above, func(dir string) bool { return within(dir, location) }):
		w.fail(at, "a link cycle: it leads to a folder that holds it")
	case len(above) > maxFolderDepth:
		w.fail(at, fmt.Sprintf("folders nested more than %d deep", maxFolderDepth))
	default:
		w.folder(location, at, append(above, location))
	}
}

func within(inner, outer string) bool {
	relative, err := filepath.Rel(outer, inner)
	return err == nil && filepath.IsLocal(relative)
}

func (w *walker) file(location string, at Origin, info fs.FileInfo) {
	if err := checkFile(info); err != nil {
		w.fail(at, err.Error())
		return
	}
	w.bytes += info.Size()
	w.sources = append(w.sources, source{Origin: at, path: location, info: info})
}

var errTooLarge = fmt.Errorf("larger than %d MiB", maxFileBytes>>20)

func checkFile(info fs.FileInfo) error {
	switch {
	case !info.Mode().IsRegular():
		return errors.New("not a regular file (a FIFO, socket, device or folder)")
	case info.Size() > maxFileBytes:
		return errTooLarge
	}
	return nil
}

// readFile neither blocks on a FIFO nor reads without bound, even if the file was just swapped.
func readFile(location string) ([]byte, error) {
	file, err := os.OpenFile(location, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err == nil {
		err = checkFile(info)
	}
	if err != nil {
		return nil, err
	}
	content := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := content.ReadFrom(io.LimitReader(file, maxFileBytes+1)); err != nil {
		return nil, err
	}
	if content.Len() > maxFileBytes {
		return nil, errTooLarge
	}
	return content.Bytes(), nil
}
