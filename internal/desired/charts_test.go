package desired_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

func tgz(t *testing.T, files directory) string {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	if err := errors.Join(archive.AddFS(files.fs()), archive.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func TestBadCharts(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a $ref was fetched") }))
	defer server.Close()
	fails := func(template string, more directory, want string) directoryCase {
		return directoryCase{withChart(template, more), []string{"a.yaml:3: …" + want}}
	}
	good := settingsMap("t", "k: v")
	large := tgz(t, directory{"d/Chart.yaml": chartHead, "d/blob": strings.Repeat("0", 40<<20)})
	runCases(t, map[string]directoryCase{
		"syntax":                  fails("\n\n{{ if }}", nil, "c/templates/t.yaml:3"),
		"nil pointer":             fails("\n{{ .Values.a.b }}", nil, "c/templates/t.yaml:2 …<.Values.a.b>: nil pointer"),
		"required":                fails(good+`{{ required "set a" .Values.a }}`, nil, "c/templates/t.yaml:6): set a"),
		"output":                  fails(good+"---\na: b\n\tc: d", nil, "c/templates/t.yaml: line 8 of its output: not valid YAML: found a tab"),
		"no Chart.yaml":           fails(good, directory{"a.yaml": addonHead + "chart: .c/templates"}, "Chart.yaml file is missing"),
		"missing":                 fails(good, directory{"a.yaml": addonHead + "chart: none.tgz"}, "none.tgz: no such file"),
		"outside the FS":          fails(good, directory{"a.yaml": addonHead + "chart: ../c"}, "outside the file system"),
		"cut archive":             fails(good, directory{"a.yaml": addonHead + "chart: c.tgz", "c.tgz": large[:200]}, "cannot be unpacked"),
		"archives together":       fails(good, directory{".c/charts/a.tgz": large, ".c/charts/b.tgz": large}, "more than 64 MiB"),
		"missing dependency":      fails(good, directory{".c/Chart.yaml": chartHead + "dependencies: [{name: db, version: 1.0.0}]"}, "dependency db"),
		"missing in a dependency": fails(good, directory{".c/charts/d/Chart.yaml": chartHead + "dependencies: [{name: db, version: 1.0.0}]"}, "c/charts/c/Chart.yaml names the dependency db"),
		"kubeVersion":             fails(good, directory{".c/Chart.yaml": chartHead + "kubeVersion: <1.20"}, "asks for Kubernetes <1.20"),
		"schema": fails(good, directory{".c/values.yaml": "password: hunter2", ".c/values.schema.json": `{"properties": {"password": {"pattern": "^x"}}}`},
			"c/values.schema.json: it refuses the values: password: does not match ^x"),
		"a remote $ref": {
			withChart(good, directory{".c/values.yaml": "a: 1", ".c/values.schema.json": `{"properties": {"a": {"$ref": "` + server.URL + `/s.json#/a"}}}`}), []string{"ConfigMap/default/t"},
		},
		"a remote $schema": fails(good, directory{".c/values.schema.json": `{"$schema": "` + server.URL + `"}`}, "values.schema.json"),
		"a map in itself":  fails(`{{ $m := dict }}{{ $_ := set $m "m" $m }}{{ $m }}`, nil, "it nests without end"),
		"tpl of itself":    fails(`{{ tpl .Values.a . }}`, directory{".c/values.yaml": "a: '{{ tpl .Values.a . }}'"}, "a template that calls itself"),
		"as deep as Helm allows": {
			withChart(`{{ define "r" }}{{ if . }}{{ include "r" (sub . 1) }}{{ end }}{{ end }}{{ include "r" 999 }}`+good, nil), []string{"ConfigMap/default/t"},
		},
		"doubling":  fails(`{{ $s := "x" }}{{ range 60 }}{{ $s = print $s $s }}{{ end }}`, nil, "MiB of memory"),
		"replace":   fails(`{{ repeat 100000 "x" | replace "x" (repeat 100000 "y") }}`, nil, "MiB of memory"),
		"splitList": fails(`{{ repeat 100000000 "," | splitList "," | len }}`, nil, "MiB of memory"),
		"huge list": fails("{{ until 100000000000 }}", nil, "MiB of memory"),
		"huge text": fails("{{ range 100000 }}"+strings.Repeat("#", 100_000)+"{{ end }}", nil, "MiB of memory"),
		"one release twice": {
			withChart(good, directory{"b.yaml": addonHead + "chart: .c\nrelease: a"}), []string{"ConfigMap/default/t", "b.yaml:1: a.yaml:1 has the same release"},
		},
		"its file goes with it": {
			directory{"a/a.yaml": addonHead + "chart: none\n---\n" + good, "a/b.yaml": settingsMap("other", "k: v")}, []string{"ConfigMap/default/other", "a/a.yaml:3"},
		},
	})
}

func TestHooksAndRelease(t *testing.T) {
	hook := func(kind, name, annotations string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: %s, metadata: {%s, annotations: {helm.sh/hook: %s}}}\n", kind, name, annotations)
	}
	template := hook("Pod", "name: b", "pre-install") + hook("ServiceAccount", "name: b", "pre-install") + hook("Pod", "generateName: a-", "test") +
		hook("Pod", "name: z", `"post-upgrade, pre-delete", helm.sh/hook-weight: "-5", helm.sh/hook-delete-policy: "hook-succeeded,hook-failed"`)
	d := withChart(template, nil).load()
	addon := d.AddonByName["a"]
	var got []string
	for _, h := range addon.Hooks {
		got = append(got, fmt.Sprint(h.Kind.Kind, " ", h.Namespace, " ", h.Name[:1], " ", h.Weight, h.Events, h.DeletePolicies))
	}
	want := []string{
		"Pod default z -5 [post-upgrade pre-delete] [hook-succeeded hook-failed]", "Pod default a 0 [test] []",
		"ServiceAccount default b 0 [pre-install] []", "Pod default b 0 [pre-install] []",
	}
	if !slices.Equal(got, want) || len(d.Entries) > 0 || *addon.Release != (manifest.Release{Name: "a", Namespace: "default"}) || !slices.Equal(addon.Prune, []string{"all"}) {
		t.Errorf("hooks %q of %+v", got, addon)
	}
	if other := withChart(template+hook("Pod", "name: c", "pre-upgrade"), nil).load(); other.AddonByName["a"].Version == addon.Version {
		t.Error("a new hook leaves the digest as it is")
	}
}

func TestAChartIsRenderedOnlyWhenAnInputChanges(t *testing.T) {
	files := withChart(settingsMap("t", `k: "{{ .Values.k }}"`), directory{".vars.yaml": "k: 1", "a.yaml": addonHead + "chart: .c\nvalues: {k: '${vars.k}'}"}).fs()
	l := desired.NewLoader(desired.Config{FS: files, Namespace: "default"})
	after := func(name, text string) *manifest.Chart {
		files[name] = &fstest.MapFile{Data: []byte(text)}
		l.Invalidate()
		l.Read()
		return l.Desired(catalog.BuiltIn(catalog.NewestMinor, nil)).Directory.Charts["a"]
	}
	last := after("b.yaml", "")
	for _, edit := range []struct {
		file, text string
		renders    bool
	}{
		{"b.yaml", settingsMap("b", "k: v"), false},
		{".vars.yaml", "k: 1\nother: 2", false},
		{"a.yaml", "# a comment\n" + string(files["a.yaml"].Data), false},
		{".vars.yaml", "k: 2", true},
		{".c/templates/t.yaml", settingsMap("t", "k: v"), true},
		{".c/templates/new.yaml", "", true},
	} {
		now := after(edit.file, edit.text)
		if now == nil || (now != last) != edit.renders {
			t.Errorf("%s = %q: rendered is %t", edit.file, edit.text, now != last)
		}
		last = now
	}
}

func TestGeneratedValuesStayInTheirPlaces(t *testing.T) {
	results := map[string][]memory.Result{}
	render := func(values string, templates directory) tree.Map {
		files := withChart("", templates)
		files["a.yaml"] += "values: " + values
		d := desired.Load(desired.Config{FS: files.fs(), Namespace: "default", Results: results}, builtIn)
		if len(d.Entries) != 1 {
			t.Fatal(summary(d))
		}
		return tree.MapAt(d.Entries[0].Tree(), "data")
	}
	template := settingsMap("t", `{{- $ca := genCA "ca" 10 }}
  {{ if .Values.more }}more: "{{ randAlphaNum 16 }}"{{ end }}
  password: "{{ randAlphaNum 16 }}"
  others: {{ list (now | date "15:04:05.000000") uuidv4 (randInt 0 1000000) (htpasswd "a" "b") (keys .Values) | toJson | quote }}
  certificate: {{ (genSignedCert "leaf" nil nil 10 $ca).Cert | quote }}`)
	first := render("{more: false, a: 1, b: 1, c: 1}", directory{".c/templates/t.yaml": template})
	more := render("{more: true, a: 1, b: 1, c: 1}", directory{".c/templates/t.yaml": template})
	if more["more"] == first["password"] || more["more"] == nil {
		t.Errorf("a new call got %v", more["more"])
	}
	delete(more, "more")
	moved := render("{more: false, a: 1, b: 1, c: 1}", directory{".c/templates/renamed.yaml": strings.Replace(template, `16 }}"`+"\n", `16 | trim }}"`+"\n", 1)})
	for name, got := range map[string]tree.Map{"other values": more, "a renamed template": moved} {
		if !maps.Equal(got, first) {
			t.Errorf("%s: got %v, want %v", name, got, first)
		}
	}
}
