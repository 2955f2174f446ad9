package desired_test

import (
	"testing"
)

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
