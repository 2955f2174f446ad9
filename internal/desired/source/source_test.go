package source

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func folder(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

// sources returns one folder by each way to reach it.
func sources(dir string) []Source { return []Source{OnDisk(dir), InFS(os.DirFS(dir), "")} }

// describe returns the names of a source's files, and its problems.
func describe(s Source) (files, problems string) {
	snapshot := s.Snapshot("")
	for _, file := range snapshot.Files {
		files += file.Origin.File + "\n"
	}
	for _, problem := range snapshot.Problems {
		problems += fmt.Sprintf("%s: %s\n", problem.Origin, problem.Message)
	}
	return files, problems
}

func TestOnlyManifestsAreListed(t *testing.T) {
	dir := folder(t, map[string]string{
		"a.yaml": "{", "b.YAML": "{", "README.md": "# {", ".hidden.yaml": "{", "a.yaml~": "{", "#a.yaml#": "{", ".a.yaml.swp": "{", "a.yaml.orig": "{", ".git/x.json": "{",
	})
	for _, s := range sources(dir) {
		if files, problems := describe(s); files != "a.yaml\nb.YAML\n" || problems != "" {
			t.Errorf("%s: got %s%s", s.Name, files, problems)
		}
	}
}

func sparse(t *testing.T, path string, size int64) error {
	check(t, os.WriteFile(path, nil, 0o644))
	return os.Truncate(path, size)
}

func TestOddEntriesAreRefusedByName(t *testing.T) {
	for want, create := range map[string]func(path string) error{
		"a dangling link":    func(path string) error { return os.Symlink("nowhere", path) },
		"a link cycle":       func(path string) error { return os.Symlink("odd.yaml", path) },
		"a link cycle: it":   func(path string) error { return os.Symlink("..", path) },
		"not a regular file": func(path string) error { return syscall.Mkfifo(path, 0o644) },
		"larger than 64 MiB": func(path string) error { return sparse(t, path, maxFileBytes+1) },
	} {
		top := folder(t, map[string]string{"addons/a.yaml": "{}"})
		check(t, create(filepath.Join(top, "addons", "odd.yaml")))
		sub, err := fs.Sub(os.DirFS(top), "addons")
		check(t, err)
		all := []Source{OnDisk(filepath.Join(top, "addons")), InFS(os.DirFS(top), "addons")}
		if want != "a link cycle: it" {
			all = append(all, InFS(sub, ""))
		}
		for _, s := range all {
			if files, problems := describe(s); !strings.HasPrefix(problems, "odd.yaml: "+want) || files != "a.yaml\n" {
				t.Errorf("%s: got %s, want %s", s.Name, problems, want)
			}
		}
	}
}

func TestBadRevisionIsNamed(t *testing.T) {
	for want, create := range map[string]func(path string) error{
		"must hold an integer or a semantic version": func(path string) error { return os.WriteFile(path, []byte("latest"), 0o644) },
		"save the file as UTF-8":                     func(path string) error { return os.WriteFile(path, []byte("4\x002\x00"), 0o644) },
		"not a regular file":                         func(path string) error { return syscall.Mkfifo(path, 0o644) },
	} {
		dir := folder(t, map[string]string{"a.yaml": "{}"})
		check(t, create(filepath.Join(dir, ".revision")))
		for _, s := range sources(dir) {
			if files, problems := describe(s); !strings.HasPrefix(problems, ".revision: ") || !strings.Contains(problems, want) || files != "a.yaml\n" {
				t.Errorf("%s: got %s, want %s", s.Name, problems, want)
			}
		}
	}
}

func TestDirectoryLimits(t *testing.T) {
	large := t.TempDir()
	for i := range maxDirectoryBytes/maxFileBytes + 1 {
		check(t, sparse(t, filepath.Join(large, fmt.Sprint(i, ".yaml")), maxFileBytes))
	}
	deep := folder(t, map[string]string{strings.Repeat("d/", maxFolderDepth+1) + "a.yaml": "{}"})
	for want, dir := range map[string]string{"more than 256 MiB of manifests": large, "folders nested more than 32 deep": deep} {
		for _, s := range sources(dir) {
			if files, problems := describe(s); files != "" || !strings.Contains(problems, want) {
				t.Errorf("%s: got %s%s, want %s", s.Name, files, problems, want)
			}
		}
	}
}

func TestLinksAreFollowedAsInAConfigMapVolume(t *testing.T) {
	dir := folder(t, map[string]string{"..v1/a.yaml": "content", "..v1/.revision": "7"})
	for link, target := range map[string]string{"..data": "..v1", "a.yaml": "..data/a.yaml", ".revision": "./..v1/../..data/.revision"} {
		check(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	for _, s := range sources(dir) {
		snapshot := s.Snapshot("")
		if len(snapshot.Files) != 1 || snapshot.Revision != "7" {
			t.Fatalf("%s: got %+v", s.Name, snapshot)
		}
		if content, err := snapshot.Files[0].ReadIfChanged(Stamp{}); string(content.Data) != "content" {
			t.Errorf("%s: got %q (%v)", s.Name, content.Data, err)
		}
	}
}

func TestNothingOutsideAnFSIsListed(t *testing.T) {
	top := folder(t, map[string]string{"outside.yaml": "{}", "fs/a.yaml": "{}"})
	dir := filepath.Join(top, "fs")
	check(t, os.Symlink("../outside.yaml", filepath.Join(dir, "relative.yaml")))
	check(t, os.Symlink(filepath.Join(top, "outside.yaml"), filepath.Join(dir, "absolute.yaml")))
	const outside = ": it leads outside the file system\n"
	if files, problems := describe(InFS(os.DirFS(dir), "")); files != "a.yaml\n" || problems != "absolute.yaml"+outside+"relative.yaml"+outside {
		t.Errorf("got %s%s", files, problems)
	}
	if files, problems := describe(InFS(os.DirFS(dir), "../outside.yaml")); files != "" || !strings.HasPrefix(problems, "fs:../outside.yaml"+outside) {
		t.Errorf("got %s%s", files, problems)
	}
}

func TestLinksThatAnFSCannotTellAreRefused(t *testing.T) {
	dir := folder(t, map[string]string{"a.yaml": "{}"})
	check(t, os.Symlink(".", filepath.Join(dir, "again")))
	opaque := struct{ fs.FS }{os.DirFS(dir)}
	if files, problems := describe(InFS(opaque, "")); files != "a.yaml\n" || !strings.HasPrefix(problems, "again: a link whose target") {
		t.Errorf("got %s%s", files, problems)
	}
}

func TestMissingRootIsNamed(t *testing.T) {
	if _, problems := describe(InFS(fstest.MapFS{}, "addons")); problems != "fs:addons: no such file or directory\n" {
		t.Errorf("got %s", problems)
	}
}

func TestInvalidateLooksPastTheInode(t *testing.T) {
	entry := &fstest.MapFile{Data: []byte("old"), Sys: &syscall.Stat_t{Ino: 1}}
	s := InFS(fstest.MapFS{"a.yaml": entry}, "")
	read := func(previous Stamp) Content {
		content, err := s.Snapshot("").Files[0].ReadIfChanged(previous)
		check(t, err)
		return content
	}
	stamp := read(Stamp{}).Stamp
	entry.Data = []byte("new")
	if read(stamp).Changed {
		t.Error("a file whose inode is the same was read again")
	}
	stamp.Invalidate()
	if got := read(stamp); string(got.Data) != "new" {
		t.Errorf("got %+v", got)
	}
}
