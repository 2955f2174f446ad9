package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/addonmanager/addon-manager/internal/tree"
)

const (
	first  = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    é\n    line\n"
	second = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n"
	clean  = first + "---\n" + second

	firstJSON  = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"text":"\u00e9\nline\n"}}`
	secondJSON = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"}}`
)

// describe returns a directory's manifests, and all that is wrong with it.
func describe(files map[string]string) (manifests, problems string) {
	var contents Contents
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text, err := Decode([]byte(files[name]))
		stream := NewStream(Origin{Addon: name, File: name}, text)
		if err != nil {
			stream = FailedStream(Problem{Origin{name, name, err.Line}, err.Message})
		}
		contents.Streams = append(contents.Streams, stream)
	}
	read := NewDirectory(contents, nil)
	all := read.Problems
	for _, m := range read.Manifests {
		manifests += string(m.JSON)
		for _, problem := range []*Problem{m.Invalid, m.UnknownField} {
			if problem != nil {
				all = append(all, *problem)
			}
		}
	}
	for _, problem := range all {
		problems += fmt.Sprintf("%s: %s\n", problem.Origin, problem.Message)
	}
	return manifests, problems
}

func utf16(text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
	return encoded
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, _ := describe(map[string]string{"a.yaml": clean})
	if strings.Count(want, "\n") != 2 {
		t.Fatalf("the clean file gives %s", want)
	}
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	for reason, files := range map[string]map[string]string{
		"CRLF":                     {"a.yaml": windows},
		"a byte-order mark":        {"a.yaml": "\uFEFF" + clean},
		"joined files with marks":  {"a.yaml": "\uFEFF" + first + "\uFEFF---\n" + second},
		"PowerShell":               {"a.yaml": utf16(windows, unicode.LittleEndian, unicode.UseBOM)},
		"big-endian UTF-16":        {"a.yaml": utf16(clean, unicode.BigEndian, unicode.UseBOM)},
		"U+FFFD at the end":        {"a.yaml": clean + "# \uFFFD"},
		"U+FFFD ending UTF-16":     {"a.yaml": utf16(clean+"# \uFFFD", unicode.LittleEndian, unicode.UseBOM)},
		"empty documents":          {"a.yml": "---\n---\n# nothing\n---\n" + first + "---\nnull\n---\n{}\n---\n" + second + "---\n"},
		"a comment after a marker": {"a.yaml": "--- # one\n" + first + "---\t# two\n" + second},
		"document ends":            {"a.yaml": "%YAML 1.1\n---\n" + first + "...\n" + second + "... # end\n"},
		"no final newline":         {"a.yaml": strings.TrimSpace(clean)},
		"anchors and merge keys": {"a.yaml": "kind: List\nitems:\n- &base\n  <<: &head {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}\n" +
			"  metadata: {name: a}\n  data: {text: \"é\\nline\\n\"}\n- *head\n"},
		"a stream of JSON":         {"a.json": firstJSON + "\n" + secondJSON},
		"JSON with tabs":           {"a.json": strings.ReplaceAll(firstJSON+secondJSON, ",", ",\n\t")},
		"JSON between markers":     {"a.yaml": firstJSON + "\n---\n" + secondJSON},
		"JSON saved as YAML":       {"a.yaml": strings.NewReplacer("{", "{\n\t", ",", ",\n\t", ":", ":\t", "}", "\n}").Replace(firstJSON), "b.yml": secondJSON},
		"an extension in capitals": {"a.JSON": firstJSON + secondJSON},
		"a typed list":             {"a.json": `{"apiVersion":"v1","kind":"ConfigMapList","items":[` + firstJSON + `,{"metadata":{"name":"b"}}]}`},
		"our marks in an export":   {"a.yaml": clean + "  annotations: {addon-manager/addon: x, kubectl.kubernetes.io/last-applied-configuration: '{}'}\n"},
	} {
		if got, problems := describe(files); got != want || problems != "" {
			t.Errorf("%s: got %s%s", reason, got, problems)
		}
	}
}

func TestScalarsAreReadAsKubectlDoes(t *testing.T) {
	for _, scalar := range strings.Fields(`yes No ON off y n ~ null Null nULL 0777 0o17 0x1F 0b11 1_000 08 +1 -0 1.0 1e3 .5 1. 1e 12:30 2001-01-01
		2001-01-01T10:00:00Z 9223372036854775807 9223372036854775808 100m 1.2.3 - + . 0x 1e999 "true" '1' =`) {
		agreesWithKubectl(t, "key: "+scalar+"\n")
	}
	for _, document := range []string{"on: 1\n2: 3\n", "a: !!str 1\nb: !!int \"2\"\nc: !!binary aGk=\n", "a: &x {k: 1}\nb: {k: 2, <<: *x}\nc: {<<: [{k: 3}, *x]}\n"} {
		if !agreesWithKubectl(t, document) {
			t.Errorf("%q is refused", document)
		}
	}
}

func agreesWithKubectl(t *testing.T, document string) (accepted bool) {
	t.Helper()
	value, fault := new(yamlDecoder).decode(chunk{[]byte(document), 1})
	data, err := kubeyaml.YAMLToJSON([]byte(document))
	want, _ := tree.Decode(data)
	if (fault == nil) != (err == nil) || fault == nil && string(tree.Encode(value)) != string(tree.Encode(want)) {
		t.Errorf("%q: got %s (%v), want %s (%v)", document, tree.Encode(value), fault, data, err)
	}
	return fault == nil
}

func aliasBomb() string {
	bomb := second + "l0: &l0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("l%d: &l%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*l%d, ", i-1), 9))
	}
	return bomb
}

func TestBadInputIsNamed(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  containers:\n  - name: a\n"
	for _, c := range []struct{ file, text, want string }{
		{"a.yaml", first + "---\n" + second + "data:\n\tkey: value\n", "a.yaml:15: not valid YAML: found character that cannot start any token"},
		{"a.yaml", first + second, `a.yaml:9: duplicate key "apiVersion" (is a --- missing?)`},
		{"a.json", "{\n\"kind\": \"A\",\n\"kind\": \"B\"}", `a.json:3: duplicate key "kind"`},
		{"a.yaml", pod + "    imgae: a\n", `a.yaml:8: unknown field "spec.containers[0].imgae"`},
		{"a.json", strings.Replace(firstJSON, `"data"`, "\n\"dta\"", 1), `a.json:2: unknown field "dta"`},
		{"a.yaml", second + "  labels:\n    enabled: true\n", "a.yaml:6: metadata.labels.enabled must be text: put the value in quotes"},
		{"a.yaml", pod + "    ports:\n    - containerPort: \"80\"\n", "a.yaml:9: spec.containers[0].ports[0].containerPort must be a number"},
		{"a.yaml", pod + "    image: {{ .Values.image }}\n", "a.yaml:8: " + unrendered},
		{"a.yaml", pod + "    image: \"{{ .Values.image }}\"\n", "a.yaml:8: spec.containers[0].image holds " + unrendered},
		{"a.yaml", pod + "    image: app:${TAG}\n", "a.yaml:8: spec.containers[0].image holds " + unrendered},
		{"a.yaml", "{{- if .Values.on }}\n" + second + "{{- end }}\n", "a.yaml:1: not valid YAML: did not find expected node content"},
		{"a.yaml", second + "  namespace: __PILLAR__NS__\n", "a.yaml:5: metadata.namespace holds " + unrendered},
		{"a.yaml", "# values\nreplicas: 3\n", "a.yaml:2: apiVersion is missing"},
		{"a.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {generateName: a-}\n", "a.yaml:3: metadata.name is missing: a generated name"},
		{"a.yaml", "- a\n- b\n", "a.yaml:1: not a Kubernetes object"},
		{"a.yaml", "kind: List\nitmes: []\n", "a.yaml:1: a List needs a list of items"},
		{"a.yaml", "---\n" + secondJSON + "\n" + secondJSON, "a.yaml:"},
		{"a.yaml", secondJSON + "\n" + secondJSON, "a.yaml:1: not valid YAML: did not find expected <document start>"},
		{"a.json", "\n" + secondJSON[:30], "a.json:2: not valid JSON: unexpected end of JSON input"},
		{"a.json", secondJSON + "\n{\"a\": 1,\n}\n\n", "a.json:3: not valid JSON: invalid character looking for beginning of object key string"},
		{"a.json", "{\n\"a\" 1}", "a.json:2: not valid JSON: invalid character after object key"},
		{"a.json", "// exported\n{\n\"kind\": \"A\"\n}", "a.json:1: not valid JSON: invalid character looking for beginning of value"},
		{"a.json", second, "a.json:1: not valid JSON: invalid character looking for beginning of value"},
		{"a.yaml", "```yaml\n" + second + "```\n", "a.yaml:1: not valid YAML: found character that cannot start any token"},
		{"a.yaml", strings.Replace(second, ": ", ":\u00a0", 1), "a.yaml:2: not valid YAML: mapping values are not allowed in this context"},
		{"a.yaml", second + "# caf\xe9\n", "a.yaml:5: not valid UTF-8"},
		{"a.yaml", second + "\x00\x00\x00", "a.yaml:5: holds a NUL byte"},
		{"a.yaml", "\uFEFF" + second + "# caf\xe9\n", "a.yaml:5: not valid UTF-8"},
		{"a.yaml", utf16(second, unicode.BigEndian, unicode.IgnoreBOM), "UTF-16 with no byte-order mark; save the file as UTF-8"},
		{"a.yaml", utf16(second, unicode.LittleEndian, unicode.IgnoreBOM), "UTF-16 with no byte-order mark; save the file as UTF-8"},
		{"a.yaml", utf16(second, unicode.LittleEndian, unicode.UseBOM) + "#", "a.yaml: the UTF-16 text is cut short"},
		{"a.yaml", utf16(second+"# ", unicode.BigEndian, unicode.UseBOM) + "\xd8\x3d", "a.yaml: the UTF-16 text is cut short"},
		{"a.yaml", aliasBomb(), "its aliases expand to more than 16 MiB"},
		{"a.yaml", second + "data: &a {b: *a}\n", tooDeep},
		{"a.yaml", second + "data: " + strings.Repeat("[", 20000), tooDeep},
		{"a.json", `{"a":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + "}", tooDeep},
		{"a.json", `{"a":` + strings.Repeat("[", 20000), tooDeep},
		{"a.yaml", second + "data: [" + strings.Repeat("1,", 2*maxDocumentValues) + "]", "a.yaml:1: a document with more than"},
		{"a.yaml", strings.Repeat("---\n"+second, maxObjects+1), "a.yaml: more than 100000 objects"},
		{"a.yaml", strings.Repeat("---\n{kind: A, apiVersion: v1, metadata: {name: a}}\n", maxObjects+1), "a.yaml: more than 100000 objects"},
		{"a.json", strings.Repeat(secondJSON, maxObjects+1), "a.json: more than 100000 objects"},
	} {
		manifests, problems := describe(map[string]string{c.file: c.text, "other.yaml": strings.Replace(second, "name: b", "name: other", 1)})
		if !strings.Contains(problems, c.want) || !strings.Contains(manifests, `"other"`) {
			t.Errorf("%.60q: got %swant %s, and the other file read", c.text, problems, c.want)
		}
	}
}

func TestJSONThatIsNotYAML(t *testing.T) {
	for written, want := range map[string]string{`a\/b`: "a/b", `\ud83d\ude00`: "😀", "a\u0085b": "a\u0085b", "a \u2028 b": "a \u2028 b", "a \u2029 b": "a \u2029 b", "\x7f": "\x7f"} {
		text := []byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},` + "\n" + `"data":{"key":"first","key":"` + written + `"}}`)
		var warning *LineError
		reader := parser{from: Origin{File: "a.json"}, repeated: func(e *LineError) { warning = e }}
		if manifests, err := reader.manifests(text); err != nil || tree.String(manifests[0].Tree(), "data", "key") != want || warning == nil {
			t.Errorf("%q in a.json: got %v, %v and the warning %v", written, manifests, err, warning)
		}
		reader.from.File = "a.yaml"
		if _, err := reader.manifests(text); err == nil {
			t.Errorf("%q in a.yaml is not refused", written)
		}
	}
}

func TestSyntaxErrorsQuoteNoValue(t *testing.T) {
	for _, c := range []struct{ file, value string }{
		{"a.yaml", "*QQ"}, {"a.yaml", "!QQ!Q x"}, {"a.yaml", `"\QQ"`}, {"a.yaml", "@QQ"}, {"a.yaml", "!!int QQ"},
		{"a.json", "QQ"}, {"a.json", `"\QQ"`}, {"a.json", `"a"QQ"`}, {"a.json", `'QQ'`}, {"a.json", "trQQ"}, {"a.json", "1e999"},
	} {
		_, err := parser{from: Origin{File: c.file}}.manifests([]byte("{\n\"password\": " + c.value + "}"))
		if err == nil || strings.ContainsAny(err.Message, "Q9'") || strings.Contains(err.Message, "true") {
			t.Errorf("%s in %s: got %v", c.value, c.file, err)
		}
	}
}

func TestTooManyObjectsInAllFiles(t *testing.T) {
	half := strings.Repeat("---\n"+second, maxObjects/2+1)
	if manifests, problems := describe(map[string]string{"a.yaml": half, "b.yaml": half}); manifests != "" || !strings.Contains(problems, "counted up to b.yaml") {
		t.Errorf("got %s", problems)
	}
}
