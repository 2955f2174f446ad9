package desired

import (
	"embed"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

//go:embed all:testdata/addons
var embedded embed.FS

const tree = "testdata/addons"

var served = catalog.BuiltIn(catalog.NewestMinor, nil)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configMap(name string) []byte {
	return []byte("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n")
}

// inMemory returns a copy of the embedded tree that a test may change.
func inMemory(t *testing.T) fstest.MapFS {
	fsys := fstest.MapFS{}
	check(t, fs.WalkDir(embedded, tree, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := embedded.ReadFile(name)
		fsys[strings.TrimPrefix(name, tree+"/")] = &fstest.MapFile{Data: data}
		return err
	}))
	return fsys
}

func describe(d *manifest.Desired) string {
	text := fmt.Sprintf("revision %s\n", d.Directory.Revision)
	for _, e := range d.Entries {
		text += fmt.Sprintf("%s %s %s\n", e.From.Addon, e.From, e.Name)
	}
	for _, problem := range d.Directory.Problems {
		text += fmt.Sprintf("%s: %s\n", problem.Origin, problem.Message)
	}
	return text
}

func TestAnFSGivesWhatTheDiskGives(t *testing.T) {
	const want = `revision 1.4.0
blue blue/kustomization.yaml blue-shared
dns dns/config/zones.json:1 zones
green green/kustomization.yaml green-shared
proxy proxy.yaml:2 proxy
broken.yaml:2: metadata.name is missing
`
	onDisk := Load(Config{Directory: tree}, served)
	for kind, config := range map[string]Config{
		"disk":     {Directory: tree},
		"embed.FS": {FS: embedded, Directory: tree},
		"os.DirFS": {FS: os.DirFS(tree), Directory: "/etc/kubernetes/addons"},
		"MapFS":    {FS: inMemory(t)},
	} {
		d := Load(config, served)
		if got := describe(d); got != want || d.Directory.Revision != "1.4.0" {
			t.Fatalf("%s: got %s", kind, got)
		}
		for name, addon := range d.AddonByName {
			if addon.Version != onDisk.AddonByName[name].Version {
				t.Errorf("%s: %s has another digest", kind, name)
			}
		}
	}
}

func TestDirectoryInsideAnFS(t *testing.T) {
	for _, c := range []struct{ directory, name, want string }{
		{"", "fs:.", "proxy proxy.yaml:2 proxy"},
		{"/etc/kubernetes/addons", "fs:.", "proxy proxy.yaml:2 proxy"},
		{"./dns/", "fs:dns", "revision \nconfig config/zones.json:1 zones\n"},
		{"proxy.yaml", "fs:proxy.yaml", "revision \nproxy proxy.yaml:2 proxy\n"},
		{"blue", "fs:blue", "revision \nblue kustomization.yaml blue-shared\n"},
	} {
		config := Config{FS: inMemory(t), Directory: c.directory}
		if got := describe(Load(config, served)); config.Name() != c.name || !strings.Contains(got, c.want) || c.name != "fs:." && got != c.want {
			t.Errorf("%q: %s gives %s", c.directory, config.Name(), got)
		}
	}
	base, err := fs.Sub(embedded, tree+"/.base")
	check(t, err)
	if got := describe(Load(Config{FS: base}, served)); got != "revision \naddons kustomization.yaml shared\n" {
		t.Errorf("a kustomization at the root gives %s", got)
	}
}

func TestOnlyWhatChangedInAnFSIsParsedAgain(t *testing.T) {
	fsys := inMemory(t)
	l := NewLoader(Config{FS: fsys})
	read := func() *manifest.Desired {
		l.Read()
		return l.Desired(served)
	}
	last := read()
	l.Invalidate()
	if read() != last {
		t.Error("an unchanged FS is not the same value")
	}
	for file, want := range map[string]string{"proxy.yaml": "[other]", ".base/shared.yaml": "[blue-other green-other]"} {
		fsys[file].Data = configMap("other")
		next := read()
		var parsed []string
		for _, m := range next.Directory.Manifests {
			if !slices.Contains(last.Directory.Manifests, m) {
				parsed = append(parsed, m.Name)
			}
		}
		if fmt.Sprint(parsed) != want {
			t.Errorf("a change of %s gave %v, want %s", file, parsed, want)
		}
		last = next
	}
}

func TestRediscoveryReadsNothing(t *testing.T) {
	fsys := inMemory(t)
	l := NewLoader(Config{FS: fsys})
	l.Read()
	before := l.Desired(served)
	clear(fsys)
	after := l.Desired(catalog.BuiltIn(catalog.NewestMinor, nil))
	if after == before || after.Directory != before.Directory {
		t.Errorf("another catalog must bind the same directory anew: got %s", describe(after))
	}
}

func TestRereadSeesAnEditThatKeepsSizeAndTime(t *testing.T) {
	dir := t.TempDir()
	path, long := filepath.Join(dir, "a.yaml"), time.Now().Add(-time.Hour)
	save := func(name string) {
		check(t, os.WriteFile(path+".new", configMap(name), 0o644))
		check(t, os.Chtimes(path+".new", long, long))
		check(t, os.Rename(path+".new", path))
	}
	for _, config := range []Config{{Directory: dir}, {FS: os.DirFS(dir)}} {
		l := NewLoader(config)
		read := func() *manifest.Directory {
			l.Read()
			return l.Desired(served).Directory
		}
		save("b")
		if before := read(); read() != before {
			t.Errorf("%s: an unchanged directory is not the same value", config.Name())
		}
		save("c")
		if got := read().Manifests[0].Name; got != "c" {
			t.Errorf("%s: got %s", config.Name(), got)
		}
	}
}

// watch reads once, and returns a function that reads at each event until the result holds a text.
func watch(t *testing.T, config Config) (await func(text string)) {
	l, changed := NewLoader(config), make(chan struct{}, 1)
	l.Watch(func(string) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}, slog.New(slog.DiscardHandler))
	t.Cleanup(l.Close)
	l.Read()
	return func(text string) {
		t.Helper()
		for !strings.Contains(describe(l.Desired(served)), text) {
			select {
			case <-changed:
				l.Read()
			case <-time.After(time.Minute):
				t.Fatalf("no event led to %s", text)
			}
		}
	}
}

func TestAdmissionControlsAreWatchedOnDiskBesideAnFS(t *testing.T) {
	controls := t.TempDir()
	await := watch(t, Config{FS: embedded, Directory: tree, AdmissionControls: controls})
	check(t, os.WriteFile(filepath.Join(controls, "limits.yaml"), configMap("limits"), 0o644))
	await(object.AdmissionAddon + "/limits.yaml:1 limits\nblue ")
}

func TestAHiddenBaseIsWatched(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, inMemory(t)))
	await := watch(t, Config{Directory: dir})
	check(t, os.WriteFile(filepath.Join(dir, ".base", "shared.yaml"), configMap("other"), 0o644))
	await("green-other")
}
