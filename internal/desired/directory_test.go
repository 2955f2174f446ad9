package desired_test

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/worker"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/tree"
)

func TestMain(m *testing.M) {
	worker.Main()
	m.Run()
}

const (
	addonHead = "apiVersion: addon-manager/v1\nkind: Addon\n"
	chartHead = "apiVersion: v2\nname: c\nversion: 1.0.0\n"
)

type directory map[string]string

func settingsMap(name, data string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata:\n  %s\n", name, data)
}

// withChart has the addon a, whose chart has one template.
func withChart(template string, more directory) directory {
	files := directory{"a.yaml": addonHead + "chart: .c\n", ".c/Chart.yaml": chartHead, ".c/templates/t.yaml": template}
	maps.Copy(files, more)
	return files
}

func (d directory) fs() fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range d {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

var builtIn = catalog.BuiltIn(catalog.NewestMinor, nil)

func (d directory) load() *manifest.Desired {
	return desired.Load(desired.Config{FS: d.fs(), Namespace: "default", Set: object.DefaultSet}, builtIn)
}

// summary has a line for each usable entry, problem and warning.
func summary(d *manifest.Desired) (lines []string) {
	for _, e := range d.Entries {
		if e.Usable() {
			lines = append(lines, fmt.Sprintf("%s %s %s", e.Key, e.Mode, tree.Encode(cmp.Or(e.Tree()["data"], e.Tree()["spec"]))))
		}
	}
	for _, problem := range slices.Concat(d.Directory.Problems, d.Directory.Warnings) {
		lines = append(lines, fmt.Sprintf("%s: %s", problem.Origin, problem.Message))
	}
	return lines
}

// expect takes the start of each line, in which … stands for any text.
func expect(t *testing.T, d *manifest.Desired, want ...string) {
	t.Helper()
	got := summary(d)
	if !slices.EqualFunc(got, want, func(line, start string) bool {
		return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(start), "…", ".*")).MatchString(line)
	}) {
		t.Errorf("got\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

type directoryCase struct {
	files directory
	want  []string
}

func runCases(t *testing.T, cases map[string]directoryCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { expect(t, c.files.load(), c.want...) })
	}
}
