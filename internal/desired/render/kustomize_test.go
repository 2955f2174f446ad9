package render

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/source"
)

const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n"

func aliasBomb() string {
	bomb := configMap + "l0: &l0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("l%d: &l%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*l%d, ", i-1), 9))
	}
	return bomb
}

// sources returns the same files on disk and in an FS.
func sources(t *testing.T, files map[string]string) []source.Source {
	t.Helper()
	fsys, dir := fstest.MapFS{}, t.TempDir()
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(dir, fsys); err != nil {
		t.Fatal(err)
	}
	return []source.Source{source.OnDisk(dir), source.InFS(fsys, "")}
}

// describe returns a source's manifests and problems.
func describe(s source.Source) (manifests, problems string) {
	var r Renderer
	defer r.Close()
	r.Prepare(s.Snapshot(""))
	dir := manifest.NewDirectory(r.Render(Target{}), nil)
	for _, m := range dir.Manifests {
		manifests += string(m.JSON)
	}
	for _, problem := range dir.Problems {
		problems += fmt.Sprintf("%s: %s\n", problem.Origin, problem.Message)
	}
	return manifests, problems
}

func TestKustomizationGivesWhatItsFilesWould(t *testing.T) {
	all := strings.Replace(configMap, "name: b", "name: a", 1) + "data:\n  text: |\n    é\n    line\n---\n" + configMap
	want, _ := describe(sources(t, map[string]string{"a.yaml": all})[0])
	for _, s := range sources(t, map[string]string{"a/kustomization.yaml": "resources: [all.yaml]", "a/all.yaml": all, "a/patch.yaml": "not: read"}) {
		if got, problems := describe(s); got != want || strings.Count(got, "\n") != 2 || problems != "" {
			t.Errorf("%s: got %s%s", s.Name, got, problems)
		}
	}
}

func TestBadKustomizationIsNamed(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"resources: [missing.yaml]", "a/kustomization.yaml: kustomize: "},
		{"resources: [http://127.0.0.1:1/a.yaml]", "resources names a remote address"},
		{"components: ['ssh://127.0.0.1:1/a/b']", "components names a remote address"},
		{"configMapGenerator: [{name: a, files: ['k=http://127.0.0.1:1/a']}]", "files names a remote address"},
		{"transformers: ['{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: \"http://127.0.0.1:1/a\"}']", "path names a remote address"},
		{"generators: ['{apiVersion: example.com/v1, kind: Exec, metadata: {name: a}}']", "external plugins disabled"},
		{"helmCharts: [{name: a}]", "Addon document"},
		{aliasBomb(), "its aliases expand"},
		{"resources: [missing.yaml]", "lstat missing.yaml: no such file or directory"},
		{"resources: [wide.yaml]", "wide.yaml: line 1: holds a NUL byte"},
		{"transformers: [folder]", "path names a remote address"},
		{"resources: [secret.yaml]", "the full message is withheld"},
	} {
		for _, s := range sources(t, map[string]string{
			"a/kustomization.yaml": c.text, "a/wide.yaml": "a\x00:\x00",
			"a/folder/kustomization.yaml": "{resources: [b.yaml], replacements: [{source: {name: a, fieldPath: note}, targets: [{select: {name: a}, fieldPaths: [path]}]}]}",
			"a/folder/b.yaml":             "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: local.yaml, note: 'http://127.0.0.1:1/a'}",
			"a/secret.yaml":               "kind: Secret\nstringData: {password: hunter2}\n", "other.yaml": strings.Replace(configMap, "name: b", "name: other", 1),
		}) {
			manifests, problems := describe(s)
			if !strings.Contains(problems, c.want) || strings.Contains(problems, "hunter2") || !strings.Contains(manifests, `"other"`) {
				t.Errorf("%s: %.60q: got %swant %s, and the other file read", s.Name, c.text, problems, c.want)
			}
		}
	}
}

func TestKustomizationStaysInsideItsFS(t *testing.T) {
	base := map[string]string{".base/kustomization.yaml": "resources: [b.yaml]", ".base/b.yaml": configMap}
	top := sources(t, base)[0].Name
	dir := filepath.Join(top, "fs")
	// The same base stands inside, where a path that is cut off at the root would find it.
	if err := errors.Join(os.CopyFS(filepath.Join(dir, ".base"), os.DirFS(filepath.Join(top, ".base"))),
		os.Mkdir(filepath.Join(dir, "a"), 0o755), os.Symlink("../.base", filepath.Join(dir, ".link"))); err != nil {
		t.Fatal(err)
	}
	for _, resource := range []string{"../../.base", "../.link", filepath.Join(top, ".base", "b.yaml")} {
		if err := os.WriteFile(filepath.Join(dir, "a", "kustomization.yaml"), []byte("resources: ["+resource+"]"), 0o644); err != nil {
			t.Fatal(err)
		}
		manifests, problems := describe(source.InFS(os.DirFS(dir), ""))
		if manifests != "" || !strings.HasPrefix(problems, "a/kustomization.yaml: kustomize: ") || !strings.Contains(problems, "it leads outside the file system") {
			t.Errorf("%s: got %s%s", resource, manifests, problems)
		}
	}
}

func TestNoDocumentIsLostInAKustomization(t *testing.T) {
	first := strings.Replace(configMap, "name: b", "name: a", 1)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(first + "---\n" + configMap)
	for reason, text := range map[string]string{
		"UTF-16":                  wide,
		"carriage returns":        strings.ReplaceAll(first+"---\n"+configMap, "\n", "\r"),
		"joined files with marks": first + "\uFEFF---\n" + configMap,
	} {
		got, problems := describe(sources(t, map[string]string{"a/kustomization.yaml": "resources: [all.yaml]", "a/all.yaml": text})[0])
		if got != "" || !strings.Contains(problems, "all.yaml") || !strings.Contains(problems, "UTF-8") {
			t.Errorf("%s: got %s%s", reason, got, problems)
		}
	}
}
