package render

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/source"
)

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

// oversized returns builds that are over a limit, by what their refusal says.
func oversized() map[string]fstest.MapFS {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	several := func(count int, text string) fstest.MapFS {
		files, names, content := fstest.MapFS{}, "", file(text)
		for i := range count {
			files[fmt.Sprintf("a/%d.txt", i)], names = content, names+fmt.Sprintf("%d.txt, ", i)
		}
		files["a/kustomization.yaml"] = file("resources: [" + names + "]")
		return files
	}
	doubled := fstest.MapFS{"a/kustomization.yaml": file("resources: [../.17]"), ".0/kustomization.yaml": file("resources: [b.yaml]"), ".0/b.yaml": file(configMap)}
	for level := 1; level <= 17; level++ {
		doubled[fmt.Sprintf(".%d/kustomization.yaml", level)] = file("resources: [l, r]")
		for _, side := range []string{"l", "r"} {
			doubled[fmt.Sprintf(".%d/%s/kustomization.yaml", level, side)] = file(fmt.Sprintf("{resources: [../../.%d], namePrefix: %s}", level-1, side))
		}
	}
	aliases, _, _ := strings.Cut(aliasBomb(), "l5:")
	return map[string]fstest.MapFS{
		"more than 100000 objects": several(11, strings.Repeat(configMap+"---\n", 9091)),
		"more than 256 MiB":        several(6, strings.Repeat("#", 50<<20)),
		"its bases come to":        doubled,
		"its aliases expand":       several(40, aliases),
	}
}

func TestLimitsOfABuild(t *testing.T) {
	for want, files := range oversized() {
		if _, problems := describe(source.InFS(files, "")); !strings.Contains(problems, want) {
			t.Errorf("got %q, want %q", problems, want)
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

func TestASlowBuildHoldsUpNothingAndAFailedOneIsNotRepeated(t *testing.T) {
	files := fstest.MapFS{"a/kustomization.yaml": {Data: []byte("resources: [b.yaml]")}, "a/b.yaml": {Data: []byte(configMap)}, "failing/kustomization.yaml": {Data: []byte("resources: [missing]")}}
	ended := make(chan struct{}, 1)
	var r Renderer
	read := func() *manifest.Directory {
		r.Prepare(source.InFS(files, "").Snapshot(""))
		return manifest.NewDirectory(r.Render(Target{}), nil)
	}
	read()
	r.Wake = func() { ended <- struct{}{} }

	// No build ends while this is held, and Prepare would wait for one that it cannot leave.
	building.Lock()
	files["a/kustomization.yaml"] = &fstest.MapFile{Data: []byte("{resources: [b.yaml], namePrefix: new-}")}
	if dir := read(); dir.Manifests[0].Name != "b" || !r.Busy() {
		t.Errorf("meanwhile it gives %+v", dir)
	}
	building.Unlock()
	<-ended
	building.Lock()
	defer building.Unlock()
	if dir := read(); dir.Manifests[0].Name != "new-b" || r.Busy() || len(dir.Problems) != 1 {
		t.Errorf("in the end it gives %+v", dir)
	}
}
