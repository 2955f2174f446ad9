package addon_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
)

var served = catalog.BuiltIn(catalog.NewestMinor, nil)

// directory gives the text of each file. The charts .db and .web each make a ConfigMap that is named after the release.
type directory map[string]string

func (d directory) load(known map[string]manifest.Installation) *manifest.Desired {
	files := fstest.MapFS{}
	for _, chart := range []string{"db", "web"} {
		files["."+chart+"/Chart.yaml"] = &fstest.MapFile{Data: []byte("{apiVersion: v2, version: 1.0.0, name: " + chart + "}")}
		files["."+chart+"/templates/a.yaml"] = &fstest.MapFile{Data: []byte(`{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}"}, data: {` + chart + `: "v{{ .Values.v }}"}}`)}
	}
	for name, text := range d {
		files[name+".yaml"] = &fstest.MapFile{Data: []byte(text)}
	}
	loader := desired.NewLoader(desired.Config{FS: files, Namespace: "ns", Set: "set", Installations: known})
	loader.UseKey("key")
	loader.Read()
	return loader.Desired(served)
}

func chart(name string, fields ...string) string {
	return "{apiVersion: addon-manager/v1, kind: Addon, chart: ." + strings.Join(append([]string{name}, fields...), ", ") + "}"
}

func configMaps(value string, names ...string) (text string) {
	for _, name := range names {
		text += fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %s}}\n", name, value)
	}
	return text
}

func workload(name, app string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, labels: {app: %s}}}", name, app)
}

// installed returns a cluster that has a directory. Each record's history has the addon's name for its ID.
func installed(t *testing.T, d directory) *model.World {
	files := d.load(nil)
	w := &model.World{Options: model.Options{Set: "set", Grace: time.Minute}, Now: time.Unix(1e9, 0)}
	w.Live, w.Ledger.Addons = map[object.Key]*object.Object{}, addon.RecordsOf(files)
	for _, a := range files.Addons {
		w.Ledger.Edit(a.Name, func(r *ledger.Record) { r.Target, r.History = a.Version, &ledger.Past{ID: a.Name} })
	}
	for _, e := range files.Entries {
		live, _, err := object.Parse(e.GVK(), tree.Encode(diff.Intent{Manifest: e.Manifest, Set: "set"}.Body()))
		if err != nil {
			t.Fatal(err)
		}
		w.Live[e.Key] = live
	}
	return w
}

// identities says for each addon whose record it has, and its release, once the files are rendered as the choice asks.
func identities(t *testing.T, w *model.World, d directory) string {
	choice := addon.ChoiceOf(w.Ledger.Addons)
	for range 3 {
		w.Desired = d.load(choice.Installations)
		identified := addon.Identify(w, nil)
		if choice = identified.Choice; !identified.Fits {
			continue
		}
		var all []string
		for _, name := range slices.Sorted(maps.Keys(d)) {
			line := name + "=" + cmp.Or(identified.Records[name].Past().ID, "new")
			if a := w.Desired.AddonByName[name]; choice.Installations[name].Refusal != "" {
				line = name + " refused"
			} else if a != nil && a.Release != nil {
				line += "/" + a.Release.Name
			}
			all = append(all, line)
		}
		return strings.Join(all, ", ")
	}
	t.Fatal("the choice never fits")
	return ""
}

func TestIdentify(t *testing.T) {
	db, one, two := chart("db"), chart("db", "values: {v: 1}"), chart("db", "values: {v: 2}")
	removedAgo := func(ago time.Duration) func(*model.World) {
		return func(w *model.World) {
			w.Ledger.Edit("a", func(r *ledger.Record) { r.Absence = ledger.Removed })
			w.Ledger.Stale = map[string]ledger.Stale{"uid": {Addon: "a", StaleSince: w.Now.Add(-ago)}}
		}
	}
	stillRunning := func(w *model.World) {
		removedAgo(time.Hour)(w)
		w.Ledger.Addons["a"].Chart.Installed = true
	}
	loseLedger := func(w *model.World) {
		w.Copies = map[string][]*applied.Copy{"a": {{Header: applied.Header{Addon: "a", Chart: *w.Ledger.Addons["a"].Chart}}}}
		w.Ledger.Addons = nil
	}
	unknownChart := func(w *model.World) { w.Ledger.Addons["a"].Chart.Name, w.Ledger.Addons["a"].Chart.Path = "", "" }
	for name, c := range map[string]struct {
		before, after directory
		prepare       func(*model.World)
		want          string
	}{
		"the same chart":                  {before: directory{"a": one}, after: directory{"b": two}, want: "b=a/a"},
		"another chart":                   {before: directory{"a": db}, after: directory{"b": chart("web")}, want: "b=new/b"},
		"another namespace":               {before: directory{"a": db}, after: directory{"b": chart("db", "namespace: other")}, want: "b=new/b"},
		"a release of its own":            {before: directory{"a": db}, after: directory{"b": chart("db", "release: b")}, want: "b=new/b"},
		"the same release, another chart": {before: directory{"a": db}, after: directory{"b": chart("web", "release: a")}, want: "b=a/a"},
		"the release line goes":           {before: directory{"a": chart("db", "release: x")}, after: directory{"a": db}, want: "a=a/x"},
		"a copy":                          {before: directory{"a": db}, after: directory{"a": db, "b": db}, want: "a=a/a, b=new/b"},
		"a rename and a second release":   {before: directory{"a": one}, after: directory{"b": two, "c": one}, want: "b=new/b, c=a/a"},
		"neither has the old values":      {before: directory{"a": db}, after: directory{"b": one, "c": two}, want: "b refused, c refused"},
		"two leave, and one comes":        {before: directory{"a": one, "b": two}, after: directory{"c": db}, want: "c refused"},
		"values that are promoted":        {before: directory{"a": one, "b": two}, after: directory{"a": two, "b": db}, want: "a=a/a, b=b/b"},
		"two charts swap names":           {before: directory{"a": db, "b": chart("web")}, after: directory{"a": chart("web"), "b": db}, want: "a=b/b, b=a/a"},
		"another chart in the same file":  {before: directory{"a": db}, after: directory{"a": chart("web")}, want: "a=a/a"},
		"switched off under a new name":   {before: directory{"a": db}, after: directory{"b": chart("db", "enabled: false")}, want: "b=a"},
		"within the grace":                {before: directory{"a": db}, after: directory{"b": db}, prepare: removedAgo(time.Second), want: "b=a/a"},
		"after the grace":                 {before: directory{"a": db}, after: directory{"b": db}, prepare: removedAgo(time.Hour), want: "b=new/b"},
		"still running after the grace":   {before: directory{"a": db}, after: directory{"b": one}, prepare: stillRunning, want: "b refused"},
		"and with the same values":        {before: directory{"a": db}, after: directory{"b": db}, prepare: stillRunning, want: "b=a/a"},
		"the ledger is lost too":          {before: directory{"a": one}, after: directory{"b": two}, prepare: loseLedger, want: "b=new/a"},
		"a new file under the old name":   {before: directory{"a": one}, after: directory{"a": two, "b": one}, want: "a refused, b refused"},
		"whose release has a line":        {before: directory{"a": one}, after: directory{"a": two, "b": chart("db", "release: a")}, want: "a=new/a, b=a/a"},
		"a record of the last release":    {before: directory{"a": one}, after: directory{"b": two}, prepare: unknownChart, want: "b=a/a"},

		"the same manifests":      {before: directory{"a": configMaps("v", "x")}, after: directory{"b": configMaps("v", "x")}, prepare: func(w *model.World) { clear(w.Live) }, want: "b=a"},
		"the same objects":        {before: directory{"a": configMaps("v", "x")}, after: directory{"b": configMaps("w", "x")}, want: "b=a"},
		"other objects":           {before: directory{"a": configMaps("v", "x")}, after: directory{"b": configMaps("v", "u")}, want: "b=new"},
		"an object that moves":    {before: directory{"a": configMaps("v", "x", "u")}, after: directory{"a": configMaps("v", "x"), "b": configMaps("v", "u")}, want: "a=a, b=new"},
		"two files become one":    {before: directory{"a": configMaps("v", "x"), "b": configMaps("v", "u", "z")}, after: directory{"c": configMaps("v", "x", "u", "z")}, want: "c=b"},
		"two files swap names":    {before: directory{"a": configMaps("v", "x"), "b": configMaps("v", "u")}, after: directory{"a": configMaps("v", "u"), "b": configMaps("v", "x")}, want: "a=b, b=a"},
		"the workload is renamed": {before: directory{"a": workload("x", "dns")}, after: directory{"b": workload("u", "dns")}, want: "b=a"},
	} {
		t.Run(name, func(t *testing.T) {
			w := installed(t, c.before)
			if c.prepare != nil {
				c.prepare(w)
			}
			if got := identities(t, w, c.after); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAPauseCoversEveryPartOfASplitFile(t *testing.T) {
	w := installed(t, directory{"a": configMaps("v", "x", "u")})
	w.Ledger.Edit("a", func(r *ledger.Record) { r.Pause = &ledger.Pause{} })
	w.Desired = directory{"b": configMaps("v", "x"), "c": configMaps("v", "u"), "d": configMaps("v", "z")}.load(nil)
	l := w.Ledger.WithAddons(addon.Identify(w, nil).Records)
	if !l.Paused("a") || !l.Paused("b") || !l.Paused("c") || l.Paused("d") {
		t.Errorf("the records are %+v", l.Addons)
	}
}
