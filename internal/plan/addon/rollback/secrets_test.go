package rollback

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/history"
)

func TestRotate(t *testing.T) {
	pod := func(image, env string) string {
		return fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"},"spec":{"containers":[{"env":[{"name":"A","value":"a"},{"name":"T","value":%q}],"image":%q}]}}`, env, image)
	}
	secret := func(value string) string {
		return fmt.Sprintf(`{"apiVersion":"v1","data":{"key":%q},"kind":"Secret","metadata":{"name":"a"}}`, base64.StdEncoding.EncodeToString([]byte(value)))
	}
	const left = "left as it is"
	for name, c := range map[string]struct {
		stored, today, earlier, now, want string
		// unnamed is a version of the last release, which has values without names.
		unnamed, chart bool
	}{
		"not rotated":                {stored: secret("v1 old"), today: secret("v2 old"), earlier: "old", now: "old", want: secret("v1 old")},
		"in a Secret":                {stored: secret("v1 old"), today: secret("v2 new"), earlier: "old", now: "new", want: secret("v1 new")},
		"in a URL":                   {stored: pod("a:1", "db://o%2Fld@db"), today: pod("a:2", "db://n%2Few@db"), earlier: "o/ld", now: "n/ew", want: pod("a:1", "db://n%2Few@db")},
		"the new one holds the old":  {stored: pod("a:1", "pass"), today: pod("a:2", "password"), earlier: "pass", now: "password", want: pod("a:1", "password")},
		"an image by chance":         {stored: pod("postgres:1", "postgres"), today: pod("postgres:2", "new"), earlier: "postgres", now: "new", want: pod("postgres:1", "new")},
		"the field is gone":          {stored: pod("a:1", "old"), today: pod("a:2", ""), earlier: "old", now: "new", want: left},
		"the variable is gone":       {stored: secret("old"), today: secret("literal"), earlier: "old", want: left},
		"inside base64":              {stored: pod("a:1", "dXNlcjpvbGQtcGFzc3dvcmQ="), today: pod("a:2", "dXNlcjpuZXctc2VjcmV0"), earlier: "old-password", now: "new-secret", want: left},
		"a chart may have hashed it": {stored: secret("hash 1"), today: secret("hash 2"), earlier: "old", now: "new", chart: true, want: left},
		"a plain file cannot":        {stored: secret("v1"), today: secret("v2"), earlier: "old", now: "new", want: secret("v1")},
		"known by its place":         {stored: pod("a:1", "t=old"), today: pod("a:2", "t=new"), earlier: "old", now: "new", unnamed: true, want: pod("a:1", "t=new")},
		"whose place has changed":    {stored: secret("v1 old"), today: secret("v2 new"), earlier: "old", now: "new", unnamed: true, want: left},
	} {
		m, err := manifest.Stored([]byte(c.today), manifest.Origin{})
		if err != nil {
			t.Fatal(err)
		}
		addon := &manifest.Addon{Secrets: map[string]string{}}
		if c.now != "" {
			addon.Secrets["token"] = c.now
		}
		files := &manifest.Desired{Directory: &manifest.Directory{Secrets: addon.Secrets}, ByKey: map[object.Key]*manifest.Entry{m.Key: {Manifest: m}}}
		content := history.Content{Objects: []history.Object{{ID: m.ID(), Manifest: []byte(c.stored)}}, Secrets: []string{c.earlier}}
		if !c.unnamed {
			content.Variables = map[string]string{"token": c.earlier}
		}
		rotated := Rotate(content, files, addon, c.chart)
		got := string(rotated.Content.Objects[0].Manifest)
		if len(Revoked(rotated.Content)) > 0 {
			got = left
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
