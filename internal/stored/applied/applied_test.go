package applied

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// server holds Secrets as the API server would.
type server struct {
	objects []*object.Object
	made    int
}

func (s *server) save(t *testing.T, copies ...*Copy) (created, removed int) {
	stored, _ := From(s.objects)
	create, remove := Rewrite(stored, copies, "addon-manager-set", "set")
	for _, body := range create {
		s.made++
		tree.Set(body, fmt.Sprint(s.made), "metadata", "name")
		if size := base64.StdEncoding.DecodedLen(len(tree.String(body, "data", dataKey))); size > 1<<20 {
			t.Fatalf("a Secret has %d bytes", size)
		}
		o, _, _ := object.Parse(object.Secret.WithVersion("v1"), tree.Encode(body))
		s.objects = append(s.objects, o)
	}
	s.objects = slices.DeleteFunc(s.objects, func(o *object.Object) bool {
		return slices.ContainsFunc(remove, func(gone Secret) bool { return gone.Name == o.Name })
	})
	return len(create), len(remove)
}

// copyOf returns one that packs to about so many bytes.
func copyOf(addon, digest string, size int) *Copy {
	noise := make([]byte, size)
	_, _ = rand.Read(noise)
	return New(Header{Addon: addon, Digest: digest}, func() history.Content {
		return history.Content{Objects: []history.Object{{ID: addon + digest, Manifest: tree.Encode(noise)}}}
	})
}

func TestCopiesShareSecretsAndSpanThem(t *testing.T) {
	s, large := &server{}, copyOf("large", "1", 2<<20)
	small := []*Copy{copyOf("a", "1", 100), copyOf("b", "1", 100)}
	if created, _ := s.save(t, small...); created != 1 {
		t.Errorf("two small copies take %d Secrets", created)
	}
	s.save(t, large, small[0], small[1])
	changed := []*Copy{large, small[0], copyOf("b", "2", 100)}
	if created, removed := s.save(t, changed...); created != 1 || removed != 1 {
		t.Errorf("a small change creates %d Secrets, and deletes %d", created, removed)
	}
	stored, read := From(s.objects)
	for _, want := range changed {
		wanted, _ := want.Content()
		if got, err := read[want.Addon][0].Content(); err != nil || len(read[want.Addon]) != 1 || !reflect.DeepEqual(got, wanted) {
			t.Errorf("%s is read as another, or with %v", want.Addon, err)
		}
	}
	if !Holds(stored, changed) {
		t.Error("the same copies would be written again")
	}

	s.objects = s.objects[1:]
	if _, read := From(s.objects); read["large"] != nil {
		t.Error("a copy that lacks a part is read")
	}
	if s.save(t); len(s.objects) > 0 {
		t.Errorf("%d Secrets are left", len(s.objects))
	}
}
