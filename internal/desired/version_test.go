package desired_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

// reading is a directory of one addon, with the value of its secret variable and the set's key.
type reading struct{ addon, template, token, key string }

func (r reading) version(t *testing.T) manifest.Version {
	loader := desired.NewLoader(desired.Config{Namespace: "ns", Set: "set", FS: fstest.MapFS{
		"a.yaml":                  {Data: []byte(r.addon)},
		".vars.yaml":              {Data: []byte("{token: {file: .token}, size: 1}")},
		".token":                  {Data: []byte(r.token)},
		".chart/Chart.yaml":       {Data: []byte("{apiVersion: v2, name: a, version: 1.0.0}")},
		".chart/templates/a.yaml": {Data: []byte(r.template)},
	}})
	loader.UseKey(r.key)
	loader.Read()
	files := loader.Desired(catalog.BuiltIn(catalog.NewestMinor, nil))
	if len(files.Directory.Problems) > 0 {
		t.Fatal(files.Directory.Problems)
	}
	return files.Addons[0].Version
}

func TestWhatMakesAVersion(t *testing.T) {
	const document = "apiVersion: addon-manager/v1\nkind: Addon\n"
	object := func(kind, section, value string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: %s, metadata: {name: a}, %s: {key: '%s'}}\n", kind, section, value)
	}
	for kind, before := range map[string]reading{
		"a ConfigMap": {addon: document + object("ConfigMap", "data", "one ${vars.token}")},
		"a Secret":    {addon: document + object("Secret", "stringData", "one ${vars.token}")},
		"a chart": {
			addon:    document + "chart: .chart\nvalues: {text: 'one ${vars.token}'}\n",
			template: object("Secret", "stringData", "{{ .Values.text }}") + object("ConfigMap", "data", "{{ sha256sum .Values.text }}"),
		},
	} {
		before.token, before.key = "first", "key"
		for change, c := range map[string]struct {
			edit func(*reading)
			same bool
		}{
			"a rotation":               {func(r *reading) { r.token = "second" }, true},
			"a new key":                {func(r *reading) { r.key = "another" }, true},
			"no key":                   {func(r *reading) { r.key = "" }, true},
			"a comment":                {func(r *reading) { r.addon, r.template = "# note\n"+r.addon, "# note\n"+r.template }, true},
			"a setting and a rotation": {func(r *reading) { r.addon, r.token = "rollback: true\n"+r.addon, "second" }, true},
			"an edit":                  {func(r *reading) { r.addon = strings.Replace(r.addon, "one", "two", 1) }, false},
			"another variable":         {func(r *reading) { r.addon = strings.Replace(r.addon, "vars.token", "vars.size", 1) }, false},
			"another namespace":        {func(r *reading) { r.addon = "namespace: other\n" + r.addon }, false},
		} {
			after := before
			c.edit(&after)
			if same := before.version(t).Same(after.version(t)); same != c.same {
				t.Errorf("%s after %s: the version is the same: %t", kind, change, same)
			}
		}
	}
}
