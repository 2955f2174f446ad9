// Package kustomize builds a folder as kubectl kustomize would, in a worker, and fetches nothing.
package kustomize

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/worker"
	"github.com/addonmanager/addon-manager/internal/desired/source"
)

// Output is what a build gave.
type Output struct {
	// YAML holds the objects, unless there is a Failure.
	YAML    []byte
	Failure string
	// IsPart is true for a component, and for a folder that only configures plugins.
	IsPart bool
	// LacksInput is true when a file of resources is blank.
	LacksInput bool
	Warnings   []string
	// Unfinished is true when an input is being written.
	Unfinished bool
}

var job = worker.NewJob("kustomize", buildFolder)

// Build reads through inputs alone. The error is the worker's.
func Build(ctx context.Context, pool *worker.Pool, folder string, inputs *source.Inputs) (Output, error) {
	return job.Do(ctx, pool, folder, func(_ context.Context, q question) answer { return q.answerFrom(inputs) })
}

func buildFolder(folder string, ask func(question) answer) Output {
	files := &guardedFS{FileSystem: filesys.MakeFsInMemory(), root: folder, ask: ask, read: sets.New[string](), objects: map[string]int{}}
	var err error
	if files.out.YAML, err = files.build(); err != nil {
		files.out.Failure = strings.ReplaceAll(files.explain(err).Error(), folder+string(filepath.Separator), "")
	}
	return files.out
}

// build returns the objects as YAML.
func (g *guardedFS) build() ([]byte, error) {
	if _, err := g.survey(g.root); err != nil || g.out.IsPart {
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
	g.out.IsPart = resources.Size() > 0
	for _, resource := range resources.Resources() {
		g.out.IsPart = g.out.IsPart && resource.GetApiVersion() == "builtin"
	}
	built, err := resources.AsYaml()
	if len(bytes.TrimSpace(built)) == 0 {
		built = []byte("# no objects")
	}
	return built, err
}

// building serialises the builds of one process, since kustomize keeps its schema in a global.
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
