// Command builder makes the container image and the release files, with Go alone.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// root is the checkout, seen from this module.
const root = "../.."

type build struct {
	version, revision string
	pkg, name, out    string
}

func main() {
	var b build
	flag.StringVar(&b.version, "version", "devel", "the version to stamp and tag")
	flag.StringVar(&b.pkg, "package", "./cmd/addon-manager", "the command to put in the image")
	flag.StringVar(&b.out, "out", filepath.Join(root, "dist"), "the folder to write to")
	arch := flag.String("arch", runtime.GOARCH, "the image's architecture")
	release := flag.Bool("release", false, "build every platform, a two-platform image and checksums")
	flag.Parse()
	b.name = path.Base(b.pkg)
	// Outside a git checkout there is no revision to name.
	commit, _ := exec.Command("git", "rev-parse", "HEAD").Output()
	b.revision = strings.TrimSpace(string(commit))

	err := os.MkdirAll(b.out, 0o755)
	if err == nil && *release {
		err = b.release()
	} else if err == nil {
		err = b.single(*arch)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "builder:", err)
		os.Exit(1)
	}
}

func (b build) compile(system, arch string) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "builder-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	binary := filepath.Join(scratch, b.name)
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags", "-s -w -X main.release="+b.version, "-o", binary, b.pkg)
	cmd.Dir, cmd.Stderr, cmd.Env = root, os.Stderr, append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch)
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("compiling for %s/%s: %w", system, arch, err)
	}
	return os.ReadFile(binary)
}

// save returns the file's line for the checksums.
func (b build) save(name string, data []byte, mode os.FileMode) (string, error) {
	fmt.Printf("%s: %.1f MB\n", name, float64(len(data))/1e6)
	return fmt.Sprintf("%x  %s\n", sha256.Sum256(data), name), os.WriteFile(filepath.Join(b.out, name), data, mode)
}

func (b build) single(arch string) error {
	binary, err := b.compile("linux", arch)
	if err != nil {
		return err
	}
	image, err := b.image(binary, arch)
	if err != nil {
		return err
	}
	archive, err := b.dockerArchive(image)
	if err == nil {
		_, err = b.save(b.name+"-image.tar", archive, 0o644)
	}
	return err
}

func (b build) release() error {
	var checksums string
	var images []v1.Image
	for _, system := range []string{"darwin", "linux"} {
		for _, arch := range []string{"amd64", "arm64"} {
			binary, err := b.compile(system, arch)
			if err != nil {
				return err
			}
			line, err := b.save(fmt.Sprintf("%s-%s-%s", b.name, system, arch), binary, 0o755)
			if checksums += line; err != nil {
				return err
			}
			if system == "linux" {
				image, err := b.image(binary, arch)
				if images = append(images, image); err != nil {
					return err
				}
			}
		}
	}
	archive, err := b.ociArchive(images)
	if err != nil {
		return err
	}
	line, err := b.save(b.name+"-image-multiarch.tar", archive, 0o644)
	if err == nil {
		_, err = b.save("SHA256SUMS", []byte(checksums+line), 0o644)
	}
	return err
}
