package kustomize

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/tree"
)

var (
	remote = regexp.MustCompile(`(?i)^([^=\s]*=)?(git::|gh:|[a-z][a-z0-9+]*://|github\.com[/:]|[\w.-]+@[\w.-]+[:/])`)
	// pathFields are the fields whose values kustomize loads, in lower case as it ignores case.
	pathFields = sets.New(strings.Fields("resources bases components crds configurations path paths files envs env patches patchesstrategicmerge targetfilepath")...)
	// dataPathFields are those whose files are not read as manifests.
	dataPathFields = sets.New("files", "envs", "env", "crds", "configurations")
	patchFields    = sets.New("path", "patches", "patchesstrategicmerge")
	pluginFields   = sets.New("generators", "transformers", "validators")
	dataFields     = sets.New("commonlabels", "commonannotations", "annotations", "labels", "pairs")
)

// eachPath calls visit for each text in a field that kustomize loads, up to the first error.
func eachPath(value tree.Value, field string, visit func(field, written string) error) (err error) {
	for name, child := range tree.MapAt(value) {
		if name = strings.ToLower(name); err == nil && !dataFields.Has(name) {
			err = eachPath(child, name, visit)
		}
	}
	for _, item := range tree.ListAt(value) {
		if err == nil {
			err = eachPath(item, field, visit)
		}
	}
	if text, isText := value.(string); isText && (pluginFields.Has(field) || pathFields.Has(field)) {
		return visit(field, text)
	}
	return err
}

// refuseRemote fails on any address that kustomize would fetch, also in a plugin that is written in line.
func refuseRemote(value tree.Value, field string) error {
	return eachPath(value, field, func(field, written string) error {
		if remote.MatchString(written) {
			return fmt.Errorf("%s names a remote address; only local files are read", field)
		}
		if !pluginFields.Has(field) {
			return nil
		}
		for inline, invalid := range manifest.YAMLDocuments(manifest.Text(written)) {
			if invalid != nil {
				return fmt.Errorf("%s: %s", field, invalid.Message)
			}
			if err := refuseRemote(inline.Value, ""); err != nil {
				return err
			}
		}
		return nil
	})
}
