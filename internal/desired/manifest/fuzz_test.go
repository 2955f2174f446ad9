package manifest

import (
	"slices"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// FuzzReader holds that any bytes give either a located error or manifests that read back the same,
// and that JSON is never misread as YAML.
func FuzzReader(f *testing.F) {
	for _, seed := range []string{clean, firstJSON, firstJSON + secondJSON, "kind: List\nitems:\n- &a " + secondJSON + "\n- <<: *a\n", utf16(clean, unicode.LittleEndian, unicode.UseBOM),
		"{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a, labels: {a: b}}, spec: {template: {spec: {containers: [{ports: [{hostPort: 1}]}]}}}}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		read := func(file string) (manifests []*Manifest) {
			text, err := Decode(data)
			if err == nil {
				manifests, err = parser{from: Origin{File: file}}.manifests(text)
			}
			if err != nil && (err.Message == "" || err.Line < 0 || err.Line > len(data)+1) {
				t.Fatalf("a useless error: %+v", err)
			}
			return manifests
		}
		asYAML, asJSON := read("a.yaml"), read("a.json")
		if asYAML != nil && asJSON != nil && !slices.EqualFunc(asYAML, asJSON, func(a, b *Manifest) bool { return a.Digest == b.Digest }) {
			t.Fatalf("it is %s as YAML, and %s as JSON", asYAML[0].JSON, asJSON[0].JSON)
		}
		for _, m := range slices.Concat(asYAML, asJSON) {
			again, err := parser{from: Origin{File: "a.json"}}.manifests(m.JSON)
			if err != nil || len(again) != 1 || m.Name == "" || again[0].Key != m.Key || m.Invalid == nil && again[0].Digest != m.Digest {
				t.Fatalf("%s reads back as %v (%v)", m.JSON, again, err)
			}
			if moved := m.inNamespace("elsewhere"); moved.Namespace != "elsewhere" {
				t.Fatalf("%s cannot be moved", m.JSON)
			}
		}
	})
}

// FuzzVariables holds that any variables and any references give manifests, or an error with a line.
func FuzzVariables(f *testing.F) {
	f.Add([]byte("{a: 1, b: text, c: [1, {d: 2}], e: {file: x}}"), []byte(`{apiVersion: v1, kind: ConfigMap, metadata: {name: "n${vars.a}"}, data: {"${vars.b}": "$${vars.c} ${vars.e}"}, x: "${vars.c}"}`))
	f.Fuzz(func(t *testing.T, variables, data []byte) {
		variablesText, _ := Decode(variables)
		text, _ := Decode(data)
		byName, err := ParseVariables(variablesText)
		if err == nil {
			stream := NewStream(Origin{File: "a.yaml"}, text)
			v := &Variables{ByName: byName}
			stream.AddonDocuments(v)
			for _, problem := range NewDirectory(Contents{Streams: []*Stream{stream.With(v)}}, nil).Problems {
				err = &LineError{Line: problem.Line, Message: problem.Message}
			}
		}
		if err != nil && (err.Message == "" || err.Line < 0) {
			t.Fatalf("a useless error: %+v", err)
		}
	})
}
