package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/pem"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing/fstest"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// epoch dates everything, so that each build gives the same bytes.
var epoch = time.Unix(0, 0).UTC()

// certificates comes from a pinned module and not from this machine, for the same reason.
func certificates() []byte {
	var all []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is trusted only in part.
		if root.Constraint == nil {
			all = append(all, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return all
}

// archive leaves out owners and times. Folders and files under bin/ are executable.
func archive(files fs.FS) ([]byte, error) {
	var out bytes.Buffer
	writer := tar.NewWriter(&out)
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		if entry.IsDir() {
			return writer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: path + "/", Mode: 0o755, ModTime: epoch})
		}
		data, err := fs.ReadFile(files, path)
		if err != nil {
			return err
		}
		header := &tar.Header{Name: path, Mode: 0o644, Size: int64(len(data)), ModTime: epoch}
		if strings.Contains(path, "bin/") {
			header.Mode = 0o755
		}
		if err = writer.WriteHeader(header); err == nil {
			_, err = writer.Write(data)
		}
		return err
	})
	if err == nil {
		err = writer.Close()
	}
	return out.Bytes(), err
}

func (b build) image(binary []byte, arch string) (v1.Image, error) {
	files, err := archive(fstest.MapFS{"usr/local/bin/" + b.name: {Data: binary}, "etc/ssl/certs/ca-certificates.crt": {Data: certificates()}})
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil },
		tarball.WithCompressionLevel(gzip.DefaultCompression), tarball.WithCompressedCaching, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	const label = "org.opencontainers.image."
	base, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: arch, Created: v1.Time{Time: epoch}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: "65532:65532", Entrypoint: []string{"/usr/local/bin/" + b.name}, Env: []string{"PATH=/usr/local/bin"},
			Labels: map[string]string{
				label + "title":       b.name,
				label + "description": "Keeps a Kubernetes cluster's addons equal to a directory of manifests",
				label + "source":      "https://github.com/addonmanager/addon-manager",
				label + "version":     b.version,
				label + "revision":    b.revision,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(base, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: epoch}}})
}

// dockerArchive is the form that docker save writes. It has one tag, since several come out in no fixed order.
func (b build) dockerArchive(image v1.Image) ([]byte, error) {
	tag, err := name.NewTag(b.name + ":latest")
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = tarball.Write(tag, image, &out)
	return out.Bytes(), err
}

// ociArchive holds one index of the images.
func (b build) ociArchive(images []v1.Image) ([]byte, error) {
	var index v1.ImageIndex = empty.Index
	for _, image := range images {
		config, err := image.ConfigFile()
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	scratch, err := os.MkdirTemp("", "builder-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	folder, err := layout.Write(scratch, empty.Index)
	if err == nil {
		err = folder.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": b.version}))
	}
	if err != nil {
		return nil, err
	}
	return archive(os.DirFS(scratch))
}
