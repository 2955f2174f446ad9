package desired_test

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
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
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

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

func TestAddonDocument(t *testing.T) {
	plain := settingsMap("m", "k: v")
	bad := func(fields, want string) directoryCase {
		return directoryCase{directory{"a/addon.yaml": addonHead + fields, "a/m.yaml": plain}, []string{want}}
	}
	runCases(t, map[string]directoryCase{
		"gives the mode in the default set": {directory{"a.yaml": addonHead + "---\n" + plain, "b.yaml": settingsMap("skipped", "k: v")}, []string{"ConfigMap/default/m Reconcile"}},
		"namespace and mode": {
			directory{"a/addon.json": `{"apiVersion": "addon-manager/v1", "kind": "Addon", "namespace": "x", "mode": "EnsureExists"}`, "a/m.yaml": plain},
			[]string{"ConfigMap/x/m EnsureExists", "Namespace/x EnsureExists"},
		},
		"one namespace for two": {directory{"a.yaml": addonHead + "namespace: x", "b.yaml": addonHead + "namespace: x"}, []string{"Namespace/x EnsureExists"}},
		"a declared namespace": {
			directory{"a.yaml": addonHead + "namespace: x", "b.yaml": addonHead + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: x}}"}, []string{"Namespace/x Reconcile"},
		},
		"disabled":              {directory{"a/addon.yaml": addonHead + "enabled: false\nchart: none\nvaluesFiles: [../v.yaml]\nvalues: {a: '${vars.no}'}", "a/m.yaml": "{", "v.yaml": "a: 1"}, nil},
		"unknown field":         bad("\nnamspace: x", `a/addon.yaml:4: unknown field "namspace"`),
		"namespace misplaced":   bad("metadata:\n  namespace: x", `a/addon.yaml:4: unknown field "metadata.namespace"`),
		"wrong type":            bad("enabled: 'no'", "a/addon.yaml:3: enabled must be true or false"),
		"wrong item":            bad("after:\n- a\n- {}", "a/addon.yaml:5: after[1] must be text"),
		"unknown mode":          bad("mode: reconcile", "a/addon.yaml:3: mode must be"),
		"empty chart":           bad("chart:", "a/addon.yaml:3: chart is empty"),
		"remote chart":          bad("chart: oci://charts.example/a", "a/addon.yaml:3: chart must be a local"),
		"values alone":          bad("values: {}", "a/addon.yaml:3: values needs a chart"),
		"two documents":         bad("---\n"+addonHead, "a/addon.yaml:4: an addon has at most one"),
		"not YAML":              bad("values: [", "a/addon.yaml:"),
		"a misspelt apiVersion": {directory{"a.yaml": "apiVersion: addonmanager/v1\nkind: Addon"}, []string{"a.yaml:1: an Addon document has apiVersion: addon-manager/v1"}},
		"another version":       {directory{"a.yaml": "apiVersion: addon-manager/v2\nkind: Addon"}, []string{"a.yaml:1: an Addon document has apiVersion: addon-manager/v1"}},
		"a chart that none names": {
			directory{"c/Chart.yaml": chartHead, "c/values.yaml": "a: 1", "c/templates/t.yaml": "{{ bad"}, []string{"c/Chart.yaml: this chart is not applied…kind: Addon, chart: c}"},
		},
		"a manifest named Chart.yaml": {directory{"a/Chart.yaml": plain, "a/addon.yaml": addonHead}, []string{"ConfigMap/default/m"}},
		"named files are no manifests": {
			directory{"a.yaml": addonHead + "chart: c\nvaluesFiles: [v.yaml]", "v.yaml": "k: 1", "c/Chart.yaml": chartHead, "c/templates/t.yaml": settingsMap("t", `k: "{{ .Values.k }}"`)},
			[]string{`ConfigMap/default/t Reconcile {"k":"1"}`},
		},
		"inside the chart": {directory{"c/addon.yaml": addonHead + "chart: .", "c/Chart.yaml": chartHead, "c/templates/t.yaml": plain}, []string{"ConfigMap/default/m"}},
		"beside a kustomization": {
			directory{".vars.yaml": "v: 1", "a/addon.yaml": addonHead, "a/kustomization.yaml": "namePrefix: p-\nresources: [m.yaml]", "a/m.yaml": settingsMap("m", "k: v${vars.v}")},
			[]string{`ConfigMap/default/p-m Reconcile {"k":"v1"}`},
		},
		"among its resources": {
			directory{"a/addon.yaml": addonHead + "metadata: {name: a}", "a/kustomization.yaml": "namespace: k\nresources: [m.yaml, addon.yaml]", "a/m.yaml": plain},
			[]string{"ConfigMap/k/m Reconcile"},
		},
	})
}

func TestVariables(t *testing.T) {
	const defined = "count: 3\nversion: '1.10'\ntricky: \"a\\nb: [c]\"\nagain: ${vars.count}\nempty: ''\nunset:\n"
	using := func(data string, want ...string) directoryCase {
		return directoryCase{directory{".vars.yaml": defined, "a.yaml": addonHead + "---\n" + settingsMap("m", data)}, want}
	}
	gives := func(data, want string) directoryCase { return using(data, "ConfigMap/default/m Reconcile "+want) }
	runCases(t, map[string]directoryCase{
		"as written in a text": gives("k: v${vars.version}${vars.empty}", `{"k":"v1.10"}`),
		"names that YAML takes for other types": {
			directory{".vars.yaml": "n: 1\nOn: 2\nnull: 3\nno: 4", "a.yaml": addonHead + "---\n" + settingsMap("m", "k: x${vars.n}${vars.On}${vars.null}${vars.no}")},
			[]string{`ConfigMap/default/m Reconcile {"k":"x1234"}`},
		},
		"no structure":      gives("k: ${vars.tricky}", `{"k":"a\nb: [c]"}`),
		"replaced once":     gives("k: ${vars.again}", `{"k":"${vars.count}"}`),
		"in a key":          gives("k${vars.count}: v", `{"k3":"v"}`),
		"others left alone": gives("k: $${vars.x} ${HOME} $$ $${y} $(z) # ${vars.comment}", `{"k":"${vars.x} ${HOME} $$ $${y} $(z)"}`),
		"undefined":         using("k: |\n    one\n    ${vars.nope}", "a.yaml:10: the variable nope is not defined"),
		"null":              using("k: ${vars.unset}", "a.yaml:8: the variable unset cannot be used"),
		"never closed":      using("k: ${vars.count", "a.yaml:8: a reference must be"),
		"unquoted in {}":    using("{a: b,\n   c: d,\n   k: ${vars.count}}", "a.yaml:7: not valid YAML: did not find expected ',' or '}'"),
		"colliding keys":    using("k3: a\n  k${vars.count}: b", "a.yaml:…duplicate key"),
		"a number that loses digits": {
			directory{".vars.yaml": "v: 1.10\nratio: 0.5\nn: 10", "a.yaml": addonHead + "---\n" + settingsMap("m", "k: v${vars.v}")},
			[]string{`ConfigMap/default/m Reconcile {"k":"v1.10"}`, ".vars.yaml: v is the number 1.1 "},
		},
		"its own type": {
			directory{".vars.yaml": defined, "a.yaml": addonHead + "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: 'd${vars.count}'}, spec: {replicas: '${vars.count}'}}"},
			[]string{`Deployment/default/d3 Reconcile {"replicas":3}`},
		},
		"in values, and not in the output": {
			withChart(settingsMap("t", `k: "{{ .Values.a }} {{ .Values.b }} ${vars.count}"`),
				directory{".vars.yaml": defined, ".v.yaml": "a: ${vars.count}\nb: 0", "a.yaml": addonHead + "chart: .c\nvaluesFiles: [.v.yaml]\nvalues: {b: 'v${vars.version}'}"}),
			[]string{`ConfigMap/default/t Reconcile {"k":"3 v1.10 ${vars.count}"}`},
		},
		"undefined in values":   {withChart("", directory{".v.yaml": "\na: ${vars.no}", "a.yaml": addonHead + "chart: .c\nvaluesFiles: [.v.yaml]"}), []string{".v.yaml:2: the variable no is not"}},
		"switches an addon off": {directory{".vars.yaml": "wanted: false", "a.yaml": addonHead + "enabled: ${vars.wanted}\n---\n" + settingsMap("m", "k: v")}, nil},
		"a list": {
			directory{".vars.yaml": "a: 1\nb: [1]", "a.yaml": addonHead + "---\n" + settingsMap("m", "k: v${vars.a}")},
			[]string{".vars.yaml:2: b must be text", "a.yaml:8: the variable a is not known"},
		},
		"while the Addon document is blank": {directory{"a/addon.yaml": "", "a/m.yaml": settingsMap("m", "k: ${vars.a}")}, []string{"a/m.yaml: it uses variables, and a/addon.yaml"}},
	})
	literal := desired.Load(desired.Config{FS: directory{".vars.yaml": "{", "a.yaml": settingsMap("m", "k: $${vars.a} ${vars.a}")}.fs(), Namespace: "default", Set: "s"}, builtIn)
	expect(t, literal, `ConfigMap/default/m Reconcile {"k":"$${vars.a} ${vars.a}"}`)
}

func TestVariablesExpandWithinALimitForTheDirectory(t *testing.T) {
	large := "large: " + strings.Repeat("x", 1<<20)
	uses := func(prefix string, documents int) (text string) {
		for i := range documents {
			text += "---\n" + settingsMap(fmt.Sprint(prefix, i), "k: ${vars.large}")
		}
		return text
	}
	list := "[" + strings.Repeat("'${vars.large}', ", 40) + "]"
	for refused, files := range map[string]directory{
		"a.yaml":   {"a.yaml": addonHead + uses("a", 3000)},
		"b/2.yaml": {"b/addon.yaml": addonHead, "b/1.yaml": uses("a", 40), "b/2.yaml": uses("b", 40)},
		"c.yaml":   {"c.yaml": addonHead + "---\n" + settingsMap("c", "k: &k ${vars.large}") + "spec: [" + strings.Repeat("*k, ", 100) + "]"},
		".2.yaml":  withChart("", directory{"a.yaml": addonHead + "chart: .c\nvaluesFiles: [.1.yaml, .2.yaml]", ".1.yaml": "a: " + list, ".2.yaml": "b: " + list}),
	} {
		files[".vars.yaml"], files["z.yaml"] = large+"\nsmall: v", addonHead+"---\n"+settingsMap("z", "k: ${vars.small}")
		d := files.load()
		if problems := d.Directory.Problems; len(problems) != 1 || problems[0].File != refused || !strings.Contains(problems[0].Message, "more than 64 MiB") || len(d.AddonByName["z"].Entries) != 1 {
			t.Errorf("%s: got %v", refused, problems)
		}
	}
}

func BenchmarkManyVariables(b *testing.B) {
	var text strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&text, "v%d: %d\n", i, i)
	}
	for b.Loop() {
		directory{".vars.yaml": text.String(), "a.yaml": addonHead}.load()
	}
}

func TestAVariableThatIsNoTextPointsToItsFile(t *testing.T) {
	d := directory{".vars.yaml": "country: no", "a.yaml": addonHead + "---\n" + settingsMap("m", "k: '${vars.country}'")}.load()
	if invalid := d.Entries[0].Invalid; invalid == nil || !strings.Contains(invalid.Message, "in quotes, in the variables file") {
		t.Errorf("got %v", invalid)
	}
}

func TestVariablesOnTheHost(t *testing.T) {
	host := t.TempDir()
	if err := os.CopyFS(host, directory{
		"first.yaml": "a: first\nb: first\nmissing: {file: nowhere}", "second.yaml": "\uFEFFb: second\r\ntoken: {file: token}\r\n", "token": "s3cret\n",
	}.fs()); err != nil {
		t.Fatal(err)
	}
	files := directory{
		".vars.yaml": "a: own\nc: own",
		"a.yaml":     addonHead + "---\n" + settingsMap("a", "k: ${vars.a} ${vars.b} ${vars.c} ${vars.token}"),
		"b.yaml":     addonHead + "---\n" + settingsMap("b", "k: ${vars.missing}"),
		"c.yaml":     addonHead + "---\n" + settingsMap("'${vars.token}'", "k: v"),
	}
	config := desired.Config{FS: files.fs(), Namespace: "default", Mask: &secret.Mask{}, VariablesFiles: []string{filepath.Join(host, "first.yaml"), filepath.Join(host, "second.yaml")}}
	expect(t, desired.Load(config, builtIn), `ConfigMap/default/a Reconcile {"k":"first second own s3cret"}`,
		"b.yaml:8: the variable missing cannot be used: nowhere: no such file", "c.yaml:6: metadata.name may not hold a secret")
	if got := config.Mask.Text("first s3cret"); got != "first (hidden)" {
		t.Errorf("masked: %s", got)
	}

	if err := os.Truncate(config.VariablesFiles[0], 0); err != nil {
		t.Fatal(err)
	}
	expect(t, desired.Load(config, builtIn), "…first.yaml: the file is blank", "a.yaml:8: the variable a is not known", "b.yaml:8", "c.yaml:6")
}

func TestAMisspeltVariableOnTheHostIsNamed(t *testing.T) {
	host := filepath.Join(t.TempDir(), "cluster.yaml")
	if err := os.WriteFile(host, []byte("{monitorng: true, spare: 1, inManifest: a, inValues: b, inPlain: c}"), 0o600); err != nil {
		t.Fatal(err)
	}
	files := withChart("", directory{
		".vars.yaml": "{monitoring: false, spare: null}",
		"a.yaml":     addonHead + "chart: .c\nvaluesFiles: [.v.yaml]", ".v.yaml": "k: ${vars.inValues}",
		"off.yaml":   addonHead + "enabled: ${vars.monitoring}\n---\n" + settingsMap("m", "k: ${vars.inManifest}"),
		"plain.yaml": settingsMap("p", "k: ${vars.inPlain}"),
	})
	expect(t, desired.Load(desired.Config{FS: files.fs(), Namespace: "default", Set: "s", VariablesFiles: []string{host}}, builtIn),
		"ConfigMap/default/p", "…cluster.yaml: no enabled Addon uses the variable inPlain", "…cluster.yaml: no enabled Addon uses the variable monitorng")
}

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

func TestMain(m *testing.M) {
	worker.Main()
	m.Run()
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

func TestGeneratedValuesFollowTheirCalls(t *testing.T) {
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
