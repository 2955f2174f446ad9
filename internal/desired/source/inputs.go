package source

import "path/filepath"

// Inputs reads files for a build, and remembers them to tell when it must run again.
type Inputs struct {
	files  FileSystem
	hashes map[string]uint64
}

// NewInputs has read nothing yet.
func NewInputs(files FileSystem) *Inputs {
	return &Inputs{files: files, hashes: map[string]uint64{}}
}

// ReadFile applies the same limits as to a plain file.
func (in *Inputs) ReadFile(location string) ([]byte, error) {
	data, err := readFile(in.files, location)
	if err == nil {
		in.hashes[location] = hashOf(data)
	}
	return data, err
}

// Unchanged reports whether a build of folder would read the same again. It would not if no
// input is in that folder, as after a link to it was swapped.
func (in *Inputs) Unchanged(folder string) bool {
	inFolder := false
	for location, hash := range in.hashes {
		if data, err := readFile(in.files, location); err != nil || hashOf(data) != hash {
			return false
		}
		inFolder = inFolder || filepath.Dir(location) == folder
	}
	return inFolder
}

// Folders lists the folders on disk that hold an input, some perhaps twice.
func (in *Inputs) Folders() []string {
	if !in.files.watchable() {
		return nil
	}
	folders := make([]string, 0, len(in.hashes))
	for location := range in.hashes {
		folders = append(folders, filepath.Dir(location))
	}
	return folders
}
