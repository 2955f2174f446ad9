package render

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/source"
)

// buildPatience is how long the other addons wait for a build.
const buildPatience = time.Second

// renderKustomization builds a folder, unless its last build had the same inputs. With wake, a slow
// build goes on in the background, its last result stands meanwhile, and wake is called when it ends.
func renderKustomization(file source.File, previous output, wake func()) output {
	var tooLong <-chan time.Time
	if wake != nil {
		tooLong = time.After(buildPatience)
	}
	if previous.building != nil {
		select {
		case next := <-previous.building:
			previous = next
		default:
			return previous
		}
	}
	if previous.inputs != nil && previous.inputs.Unchanged(file.FS, file.Location) {
		return previous
	}
	done := make(chan output, 1)
	go func(last output) { done <- buildFolder(file, last) }(previous)
	select {
	case built := <-done:
		return built
	case <-tooLong:
	}
	late := make(chan output, 1)
	go func() {
		late <- <-done
		wake()
	}()
	if previous.building = late; previous.stream == nil {
		previous.stream = manifest.FailedStream(file.Origin, "it is still being built")
	}
	return previous
}

func buildFolder(file source.File, previous output) output {
	files := newGuardedFS(file)
	built, err := files.build()
	if files.unfinished && previous.stream != nil {
		return previous
	}
	out := output{inputs: files.inputs, built: source.Hash(built), isPart: files.isPart}
	if err != nil {
		message := strings.ReplaceAll(files.explain(err).Error(), file.Location+string(filepath.Separator), "")
		out.stream = manifest.FailedStream(file.Origin, "kustomize: "+file.FS.Display(message))
	} else {
		out.stream = manifest.GeneratedStream(file.Origin, built, files.lacksInput)
	}
	return out
}

// build returns the objects as YAML.
func (g *guardedFS) build() ([]byte, error) {
	root, err := g.survey(g.root)
	if g.isPart = root.isComponent; err != nil || g.isPart {
		return nil, err
	}
	// What configures a plugin may itself be built, and may then come out with any address.
	for _, folder := range g.pluginFolders {
		configs, err := g.run(folder)
		if err != nil {
			return nil, err
		}
		text, _ := configs.AsYaml()
		for document, invalid := range manifest.YAMLDocuments(text) {
			if invalid != nil {
				return nil, g.refuse(folder, invalid)
			}
			if err := refuseRemote(document.Value, ""); err != nil {
				return nil, g.refuse(folder, err)
			}
		}
	}
	resources, err := g.run(g.root)
	if err != nil {
		return nil, err
	}
	g.isPart = resources.Size() > 0
	for _, resource := range resources.Resources() {
		g.isPart = g.isPart && resource.GetApiVersion() == "builtin"
	}
	built, err := resources.AsYaml()
	if len(bytes.TrimSpace(built)) == 0 {
		built = []byte("# no objects")
	}
	return built, err
}

// building serialises builds, since kustomize keeps its schema in a global.
var building sync.Mutex

// run runs kustomize with plugins off.
func (g *guardedFS) run(folder string) (resources resmap.ResMap, err error) {
	building.Lock()
	defer building.Unlock()
	if g.hasSchema {
		openapi.ResetOpenAPI()
		defer openapi.ResetOpenAPI()
	}
	defer func() {
		// kustomize panics on some malformed input.
		if recover() != nil {
			err = errors.New("it cannot handle these files")
		}
		// kustomize goes on after some failed reads.
		if g.refusal != nil {
			err = g.refusal
		}
	}()
	return krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(g, folder)
}

var errHelmCharts = fmt.Errorf("helmCharts is not supported; name the chart in an Addon document: {apiVersion: %s, kind: %s, chart: PATH}", manifest.AddonAPIVersion, manifest.AddonKind)
