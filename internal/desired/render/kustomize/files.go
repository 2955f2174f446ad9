package kustomize

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/source"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// guardedFS is what kustomize sees of a source. It stops a build before it can try to fetch anything:
// kustomize has no option for that.
type guardedFS struct {
	// FileSystem is empty. It serves the methods that a build does not use, so none reaches the disk.
	filesys.FileSystem
	root string
	ask  func(question) answer
	out  Output

	// read holds the files that the build has had.
	read    sets.Set[string]
	refusal *inputError
	// notText is a YAML or JSON file that is not text. Only a generator can use it.
	notText *inputError

	// The survey finds the rest. objects is by folder or file, and pluginFolders come after those that they use.
	objects       map[string]int
	pluginFolders []string
	hasSchema     bool
	// lacksNamedFile is true when a generator's KEY=PATH leads nowhere, so that it may be KEY=VALUE.
	lacksNamedFile bool
}

// inputError is about a file, named relative to the kustomization.
type inputError struct{ name, reason string }

func (e *inputError) Error() string { return e.name + ": " + e.reason }

func (g *guardedFS) errorIn(location string, err error) *inputError {
	name, _ := filepath.Rel(g.root, location)
	if unread, found := errors.AsType[*readError](err); found {
		return &inputError{name, unread.Reason}
	}
	return &inputError{name, err.Error()}
}

// refuse ends the build. The first refusal stands.
func (g *guardedFS) refuse(location string, err error) error {
	g.refusal = cmp.Or(g.refusal, g.errorIn(location, err))
	return g.refusal
}

func (g *guardedFS) CleanedAbs(location string) (filesys.ConfirmedDir, string, error) {
	found := g.ask(question{Location: location})
	switch {
	case found.Failure != nil:
		return "", "", fmt.Errorf("evalsymlink failure on '%s' : %w", location, found.Failure)
	case found.IsFolder:
		return filesys.ConfirmedDir(found.Location), "", nil
	}
	return filesys.ConfirmedDir(filepath.Dir(found.Location)), filepath.Base(found.Location), nil
}

func (g *guardedFS) IsDir(location string) bool { return g.ask(question{Location: location}).IsFolder }

func (g *guardedFS) content(location string) ([]byte, error) {
	found := g.ask(question{Location: location, Read: true})
	if found.Failure != nil {
		g.out.Unfinished = g.out.Unfinished || found.Failure.Unfinished
		return nil, found.Failure
	}
	g.read.Insert(found.Location)
	return found.Data, nil
}

func (g *guardedFS) ReadFile(location string) ([]byte, error) {
	data, err := g.content(location)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err == nil {
		err = g.inspect(location, data)
	}
	if err != nil {
		return nil, g.refuse(location, err)
	}
	return data, nil
}

func contains(data []byte, text string) bool { return bytes.Contains(data, []byte(text)) }

// inspect leaves most syntax errors to kustomize, since a generator's input need not be YAML.
func (g *guardedFS) inspect(location string, data []byte) error {
	isKustomization := source.IsKustomizationName(location)
	text, invalid := manifest.Decode(data)
	if invalid != nil {
		if isKustomization {
			return invalid
		}
		if source.IsManifestName(location) {
			g.notText = g.errorIn(location, invalid)
		}
		return nil
	}
	// kustomize looks for the markers in the bytes, and drops without a word the documents that it misses.
	if marker := []byte("\n---"); source.IsManifestName(location) && bytes.Count(text, marker) > bytes.Count(data, marker) {
		return errors.New("kustomize would not find all of its documents: save the file as UTF-8, with no byte-order mark and with LF or CRLF line ends")
	}
	for document, invalid := range manifest.YAMLDocuments(text) {
		switch {
		case invalid != nil && (isKustomization || invalid.OverLimit || contains(text, "builtin")):
			return invalid
		case invalid == nil && (isKustomization || configuresPlugin(document)):
			if err := refuseRemote(document.Value, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

func configuresPlugin(document manifest.YAMLDocument) bool {
	return tree.String(document.Value, "apiVersion") == "builtin" ||
		strings.HasSuffix(tree.String(document.Value, "kind"), "List") && contains(document.Text, "builtin")
}
