package desired_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/secret"
)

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
