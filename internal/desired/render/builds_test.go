package render

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/worker"
	"github.com/addonmanager/addon-manager/internal/desired/source"
)

func TestMain(m *testing.M) {
	worker.Main()
	m.Run()
}

func TestWhatKustomizeBuildsIsBuilt(t *testing.T) {
	const annotator = "{apiVersion: builtin, kind: AnnotationsTransformer, metadata: {name: a}, annotations: {team: ours}, fieldSpecs: [{path: metadata/annotations, create: true}]}"
	const web = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: main, %s}]}}}}"
	for name, c := range map[string]struct {
		files   map[string]string
		objects int
		has     string
	}{
		"no resources":          {map[string]string{"a/kustomization.yaml": "resources: []"}, 0, ""},
		"a blank file, as data": {map[string]string{"a/kustomization.yaml": "configMapGenerator: [{name: a, files: [blank.yaml]}]", "a/blank.yaml": ""}, 1, `"blank.yaml":""`},
		"a repeated key":        {map[string]string{"a/kustomization.yaml": "kind: Kustomization\nkind: Kustomization\nresources: [b.yaml]", "a/b.yaml": configMap}, 1, ""},
		"a folder of transformers, which is no addon": {map[string]string{"a/kustomization.yaml": "{resources: [b.yaml], transformers: [../shared]}", "a/b.yaml": configMap,
			"shared/kustomization.yaml": "resources: [a.yaml]", "shared/a.yaml": annotator}, 1, `"team":"ours"`},
		"a component, which is none either": {map[string]string{"a/kustomization.yaml": "{components: [../part], namePrefix: a-}",
			"part/kustomization.yaml": "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [b.yaml]}", "part/b.yaml": configMap}, 1, `"a-b"`},
		"beside another's schema": {map[string]string{
			"a/kustomization.yaml": "{resources: [b.yaml], openapi: {path: schema.json}}", "a/b.yaml": configMap, "a/schema.json": `{"definitions": {}}`,
			"z/kustomization.yaml": "{resources: [web.yaml], patches: [{path: patch.yaml}]}", "z/web.yaml": fmt.Sprintf(web, "args: [kept]"), "z/patch.yaml": fmt.Sprintf(web, "image: new")}, 2, `"args":["kept"],"image":"new"`},
	} {
		// The second build follows the first in one process.
		for _, s := range sources(t, c.files) {
			var r Renderer
			r.Prepare(s.Snapshot(""))
			if got, problems := describe(s); strings.Count(got, "\n") != c.objects || !strings.Contains(got, c.has) || problems != "" || r.Summary().Fault != "" {
				t.Errorf("%s: got %s%s%s", name, got, problems, r.Summary().Fault)
			}
		}
	}
}

func TestABlankResourceKeepsWhatCameFromIt(t *testing.T) {
	var r Renderer
	r.Prepare(sources(t, map[string]string{"a/kustomization.yaml": "resources: [b.yaml, blank.yaml]", "a/b.yaml": configMap, "a/blank.yaml": "\n"})[0].Snapshot(""))
	if dir := manifest.NewDirectory(r.Render(Target{}), nil); len(dir.Manifests) != 1 || len(dir.Blank) != 1 {
		t.Errorf("got %+v", dir)
	}
}

func TestABlankPatchUndoesNothing(t *testing.T) {
	got, problems := describe(sources(t, map[string]string{"a/kustomization.yaml": "{resources: [b.yaml], patches: [{path: p.yaml}]}", "a/b.yaml": configMap, "a/p.yaml": ""})[0])
	if got != "" || !strings.Contains(problems, "p.yaml: the patch is blank") {
		t.Errorf("got %s%s", got, problems)
	}
}

// doubledBases uses one ConfigMap 2^levels times.
func doubledBases(levels int) fstest.MapFS {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	files := fstest.MapFS{"a/kustomization.yaml": file(fmt.Sprintf("resources: [../.%d]", levels)), ".0/kustomization.yaml": file("resources: [b.yaml]"), ".0/b.yaml": file(configMap)}
	for level := 1; level <= levels; level++ {
		files[fmt.Sprintf(".%d/kustomization.yaml", level)] = file("resources: [l, r]")
		for _, side := range []string{"l", "r"} {
			files[fmt.Sprintf(".%d/%s/kustomization.yaml", level, side)] = file(fmt.Sprintf("{resources: [../../.%d], namePrefix: %s}", level-1, side))
		}
	}
	return files
}

// oversized returns builds that have too many objects.
func oversized() map[string]fstest.MapFS {
	many, names := fstest.MapFS{}, ""
	for i := range 11 {
		many[fmt.Sprintf("a/%d.txt", i)], names = &fstest.MapFile{Data: []byte(strings.Repeat(configMap+"---\n", 9091))}, names+fmt.Sprintf("%d.txt, ", i)
	}
	many["a/kustomization.yaml"] = &fstest.MapFile{Data: []byte("resources: [" + names + "]")}
	return map[string]fstest.MapFS{"in files": many, "in bases": doubledBases(17)}
}

func TestLimitsOfABuild(t *testing.T) {
	for name, files := range oversized() {
		if _, problems := describe(source.InFS(files, "")); !strings.Contains(problems, "more than 100000 objects") {
			t.Errorf("%s: got %q", name, problems)
		}
	}
}

func BenchmarkRefusalOfABuild(b *testing.B) {
	for name, files := range oversized() {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				describe(source.InFS(files, ""))
			}
		})
	}
}

// slowBuild has no objects, so that only time ends it.
func slowBuild() fstest.MapFS {
	files := doubledBases(40)
	files[".0/kustomization.yaml"] = &fstest.MapFile{Data: []byte("resources: []")}
	return files
}

func TestASlowBuildHoldsUpNothingAndEndsWhenItIsReplaced(t *testing.T) {
	files := slowBuild()
	files["failing/kustomization.yaml"] = &fstest.MapFile{Data: []byte("resources: [missing]")}
	var r Renderer
	defer r.Close()
	r.Connect(t.Context(), func() {})
	read := func() *manifest.Directory {
		r.Prepare(source.InFS(maps.Clone(files), "").Snapshot(""))
		return manifest.NewDirectory(r.Render(Target{}), nil)
	}
	dir := read()
	slow, failed := r.outputs[0].build.task, r.outputs[1].stream
	if dir.Problems[0].Message != "it is still being built" || !r.Busy() {
		t.Errorf("meanwhile it gives %+v", dir)
	}
	if read(); r.outputs[0].build.task != slow {
		t.Error("it was started again with the same inputs")
	}

	files["a/kustomization.yaml"] = &fstest.MapFile{Data: []byte("configMapGenerator: [{name: a}]")}
	for dir = read(); r.Busy(); dir = read() {
		runtime.Gosched()
	}
	if <-slow.ended; !errors.Is(slow.out.err, context.Canceled) || len(dir.Manifests) != 1 || r.outputs[1].stream != failed {
		t.Errorf("the first build ends with %v, and the directory is %+v", slow.out.err, dir)
	}
}

func TestAWarningOfKustomizeIsLoggedOnce(t *testing.T) {
	var logged strings.Builder
	r := Renderer{Log: slog.New(slog.NewTextHandler(&logged, nil))}
	for _, value := range []string{"one", "two"} {
		r.Prepare(sources(t, map[string]string{"a/kustomization.yaml": "{resources: [b.yaml], commonLabels: {k: " + value + "}}", "a/b.yaml": configMap})[0].Snapshot(""))
	}
	if strings.Count(logged.String(), "'commonLabels' is deprecated") != 1 {
		t.Errorf("got %q", logged.String())
	}
}
