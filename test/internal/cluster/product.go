package cluster

import (
	"fmt"
	"os"
	"path/filepath"
)

// Install builds the command into a folder, and returns its path.
func Install(folder string) (string, error) { return install(folder, "CGO_ENABLED=0", "-race=false") }

// InstallWithRaceDetector is Install with -race, which needs a C compiler.
func InstallWithRaceDetector(folder string) (string, error) {
	return install(folder, "CGO_ENABLED=1", "-race")
}

func install(folder, cgo, race string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	cmd := command(root, "go", "install", "-trimpath", race, "./cmd/addon-manager")
	cmd.Env = append(cmd.Env, "GOBIN="+folder, cgo)
	return filepath.Join(folder, "addon-manager"), cmd.Run()
}

// BuildCommit builds the command as it was at a commit, once, and returns its path.
func BuildCommit(commit string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	bin, err := cached("commit-"+commit, func(prefix string) error {
		if err := run(root, "git", "cat-file", "-e", commit+"^{commit}"); err != nil {
			return fmt.Errorf("this checkout's history lacks that commit; use a full clone, or run git fetch --unshallow: %w", err)
		}
		source, archive := filepath.Join(prefix, "source"), filepath.Join(prefix, "source.tar")
		if err := os.MkdirAll(source, 0o755); err != nil {
			return err
		}
		if err := run(root, "git", "archive", "--output", archive, commit); err != nil {
			return err
		}
		if err := run(source, "tar", "-xf", archive); err != nil {
			return err
		}
		return run(source, "go", "build", "-trimpath", "-buildvcs=false", "-o", filepath.Join(prefix, "bin")+"/", "./cmd/addon-manager")
	})
	return filepath.Join(bin, "addon-manager"), err
}
