package history

import (
	"crypto/rand"
	"reflect"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

func TestAVersionInSeveralSecrets(t *testing.T) {
	noise := make([]byte, 2*partBytes)
	_, _ = rand.Read(noise)
	content := Content{Objects: []Object{{ID: "Secret/ns/large", Manifest: tree.Encode(noise)}}}
	secretsOf := func(format int) (secrets []*object.Object) {
		v, _ := New(Header{Number: 4}, content)
		v.Format = format
		for _, body := range v.Secrets("prefix", "set", "id") {
			secret, _, _ := object.Parse(object.Secret.WithVersion("v1"), tree.Encode(body))
			secrets = append(secrets, secret)
		}
		return secrets
	}
	parts := secretsOf(Format)
	for name, c := range map[string]struct {
		secrets []*object.Object
		want    string
	}{
		"whole, in any order":     {[]*object.Object{parts[2], parts[0], parts[1]}, ""},
		"cut short by a crash":    {parts[:2], "not in the history"},
		"with a part deleted":     {parts[1:], "damaged"},
		"from a later release":    {secretsOf(Format + 1), "newer"},
		"with another's part too": {[]*object.Object{parts[0], parts[0], parts[2]}, "damaged"},
	} {
		got, err := From(c.secrets).Content(4)
		if c.want == "" && !reflect.DeepEqual(got, content) || c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got the error %v, want %q", name, err, c.want)
		}
	}
}
