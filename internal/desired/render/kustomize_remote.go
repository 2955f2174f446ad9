package render

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/tree"
)

var (
	remote = regexp.MustCompile(`(?i)^([^=\s]*=)?(git::|gh:|[a-z][a-z0-9+]*://|github\.com[/:]|[\w.-]+@[\w.-]+[:/])`)
	// pathFields are the fields whose values kustomize loads, in lower case as it ignores case.
	pathFields   = sets.New(strings.Fields("resources bases components crds configurations path paths files envs env patches patchesstrategicmerge targetfilepath")...)
	pluginFields = sets.New("generators", "transformers", "validators")
	dataFields   = sets.New("commonlabels", "commonannotations", "annotations", "labels", "pairs")
)

// refuseRemote fails on any address that kustomize would fetch.
func (g *guardedFS) refuseRemote(value tree.Value, field, folder string) error {
	switch node := value.(type) {
	case tree.Map:
		for name, child := range node {
			name = strings.ToLower(name)
			if !dataFields.Has(name) {
				if err := g.refuseRemote(child, name, folder); err != nil {
					return err
				}
			}
		}
	case tree.List:
		for _, child := range node {
			if err := g.refuseRemote(child, field, folder); err != nil {
				return err
			}
		}
	case string:
		isPlugin := pluginFields.Has(field)
		if (isPlugin || pathFields.Has(field)) && remote.MatchString(node) {
			return fmt.Errorf("%s names a remote address; only local files are read", field)
		}
		if isPlugin {
			return g.refuseRemotePlugin(node, field, folder)
		}
	}
	return nil
}

// refuseRemotePlugin checks a transformer that is written in line. One that is itself built
// could come out with any address, so it is refused.
func (g *guardedFS) refuseRemotePlugin(entry, field, folder string) error {
	if g.IsDir(filepath.Join(folder, entry)) {
		return fmt.Errorf("%s names a folder; name its files", field)
	}
	for inline, invalid := range manifest.YAMLDocuments([]byte(entry)) {
		if invalid != nil {
			return fmt.Errorf("%s: %s", field, invalid.Message)
		}
		if err := g.refuseRemote(inline.Value, "", folder); err != nil {
			return err
		}
	}
	return nil
}
