package kustomize

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// explain returns the clearest error for a failed build that is safe to show. kustomize's own may quote any input whole.
func (g *guardedFS) explain(err error) error {
	switch {
	case g.refusal != nil:
		return g.refusal
	case g.notText != nil && strings.Contains(err.Error(), filepath.Base(g.notText.name)):
		return g.notText
	case slices.ContainsFunc(g.read.UnsortedList(), g.mayHoldSecret):
		cause := cmp.Or(knownCause.FindString(err.Error()), "see kubectl kustomize")
		if g.lacksNamedFile {
			cause = "a generator's KEY=PATH names no file"
		}
		return fmt.Errorf("the build failed: %s [the full message is withheld, since it may quote a Secret]", cause)
	}
	return err
}

var knownCause = regexp.MustCompile(`lstat \S+: (no such file or directory|it leads outside the file system)|no matches for Id \S+|already registered id: \S+|external plugins disabled|line \d+`)

// mayHoldSecret is false only for a file that is known to make no Secret, however it is quoted or escaped.
func (g *guardedFS) mayHoldSecret(location string) bool {
	data, err := g.content(location)
	if err != nil {
		return false
	}
	text, invalid := manifest.Decode(data)
	if invalid != nil {
		return true
	}
	for document, invalid := range manifest.YAMLDocuments(text) {
		if invalid != nil {
			return bytes.Contains(bytes.ToLower(text), []byte("secret")) || bytes.Contains(text, []byte(`\`))
		}
		if namesSecret(document.Value) {
			return true
		}
	}
	return false
}

// secretWord matches the kind, and what generates one, also in a patch or a plugin that is written in line.
var secretWord = regexp.MustCompile(`(?i)^secret(list|generator)?$|[\s"',:]secret(list|generator)?["']?\s*($|[,}\n])`)

func namesSecret(value tree.Value) bool {
	for key, child := range tree.MapAt(value) {
		if strings.EqualFold(key, "secretGenerator") || strings.EqualFold(key, "stringData") || namesSecret(child) {
			return true
		}
	}
	text, _ := value.(string)
	return secretWord.MatchString(text) || slices.ContainsFunc(tree.ListAt(value), namesSecret)
}
