package chart_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/addonmanager/addon-manager/internal/tree"
)

func configMapOf(name string, lines ...string) string {
	return strings.NewReplacer("kind: Secret", "kind: ConfigMap", "stringData", "data").Replace(secretOf(name, lines...))
}

func podsWith(annotation string) string {
	return "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: pods}, spec: {template: {metadata: {annotations: {a: " + annotation + " }}}}}\n"
}

func (r *release) annotation() string {
	return tree.String(r.object("pods"), "spec", "template", "metadata", "annotations", "a")
}

func TestWhatSurvivesANewVersion(t *testing.T) {
	const password = `{{ randAlphaNum 12 }}`
	for name, c := range map[string]struct {
		before, after []string
		kept          bool
	}{
		"a line above, and other quotes": {[]string{`a: "` + password + `"`}, []string{`0: "` + password + `"`, `a: {{ randAlphaNum 12 | quote }}`}, true},
		"another length":                 {[]string{`a: p` + password}, []string{`a: p{{ randAlphaNum 30 }}`}, true},
		"another key":                    {[]string{`b: p` + password}, []string{`a: p` + password}, false},
		"two in one word":                {[]string{`a: p` + password + password}, []string{`0: p` + password, `a: p` + password + password}, true},
		"two calls become one":           {[]string{`a: {{ randAlpha 1 }}{{ randAlphaNum 19 }}`}, []string{`a: {{ randAlphaNum 20 }}`}, true},
		"no longer cut":                  {[]string{`a: db://{{ randAlpha 40 | trunc 10 }}@db`}, []string{`a: db://{{ randAlpha 10 }}@db`}, true},
		"another function":               {[]string{`a: {{ randAlpha 10 }}`}, []string{`a: "{{ randBytes 12 }}"`}, true},
		"shuffled":                       {[]string{`a: {{ randAlpha 20 }}`}, []string{`a: "{{ print (randAlpha 6) (randNumeric 4) | shuffle }}"`}, true},
		"a fixed one before":             {[]string{`a: changeme`, `c: {{ randAlpha 8 }}`}, []string{`a: {{ randAlpha 8 }}`}, false},
		"only its hash":                  {[]string{`a: x{{ randAlpha 9 | sha1sum }}`}, []string{`0: {{ randAlpha 9 }}`, `a: x{{ randAlpha 9 | sha1sum }}`}, true},
		"bytes":                          {[]string{`a: "{{ randBytes 9 }}"`}, []string{`0: "{{ randBytes 9 }}"`, `a: "{{ randBytes 9 }}"`}, true},
		"any characters":                 {[]string{`a: {{ randAscii 9 | quote }}`}, []string{`0: {{ randAscii 9 | quote }}`, `a: {{ randAscii 9 | quote }}`}, true},
		"a time":                         {[]string{`a: "{{ now | date "05.000000" }}"`}, []string{`0: "{{ now }}"`, `a: "{{ now | date "05.000000" }}"`}, true},
		"the date of nothing":            {[]string{`a: "{{ date "05.000000" .Values.unset }}"`}, []string{`0: x`, `a: "{{ date "05.000000" .Values.unset }}"`}, true},
		"a number in a wider range":      {[]string{`a: "{{ randInt 0 1000000 }}"`}, []string{`a: "{{ randInt 0 1000000000 }}"`}, true},
		"a number out of range":          {[]string{`a: "{{ randInt 0 10 }}"`}, []string{`a: "{{ randInt 10 20 }}"`}, false},
		"a key":                          {[]string{`a: {{ genPrivateKey "ed25519" | quote }}`}, []string{`0: {{ genPrivateKey "ed25519" | quote }}`, `a: {{ genPrivateKey "ed25519" | quote }}`}, true},
		"a key of another type":          {[]string{`a: {{ genPrivateKey "ed25519" | quote }}`}, []string{`a: {{ genPrivateKey "ecdsa" | quote }}`}, false},
		"a check of its form": {
			[]string{`a: {{ $p := randAlpha 9 }}{{ if not (regexMatch "^[A-Za-z]+$" $p) }}{{ fail "no" }}{{ end }}x{{ $p }}`}, []string{`0: {{ randAlpha 9 }}`, `a: x{{ randAlpha 9 }}`}, true,
		},
	} {
		r := newRelease(t)
		r.sync(all(secretOf("s", c.before...)), nil)
		had := r.data("s", "a") + r.data("s", "b")
		r.sync(all(secretOf("s", c.after...)), nil)
		if has := r.data("s", "a"); has == had != c.kept || r.data("s", "0") != "" && strings.Contains(had, r.data("s", "0")) && len(r.data("s", "0")) > 1 {
			t.Errorf("%s: it had %q, and has %v", name, had, r.object("s")["data"])
		}
	}
}

func TestAPlaceThatComesBackDisplacesNoValueInUse(t *testing.T) {
	const shared = `{{ $p := randAlpha 9 }}` + "\n"
	r := newRelease(t)
	r.sync(all(shared+secretOf("s", `a: "a={{ $p }}"`)), nil)
	r.sync(all(shared+secretOf("s", `b: {{ $p }}`)), nil)
	had := r.data("s", "b")
	if r.sync(all(shared+secretOf("s", `a: "a={{ $p }}"`, `b: {{ $p }}`)), nil); r.data("s", "b") != had {
		t.Errorf("it had %s, and has %v", had, r.object("s")["data"])
	}
}

func TestAValueAddedToARowMovesNoOther(t *testing.T) {
	const row = `{{ range until (int .Values.count) }}{{ randAlpha 9 }}SEPARATOR{{ end }}`
	for _, text := range []string{
		strings.ReplaceAll(row, "SEPARATOR", ","), "keys=" + strings.ReplaceAll(row, "SEPARATOR", ",") + " end", `keys\n` + strings.ReplaceAll(row, "SEPARATOR", `\n`) + "end",
	} {
		r, templates := newRelease(t), all(secretOf("s", `a: "`+text+`"`))
		r.sync(templates, tree.Map{"count": int64(3)})
		had := strings.TrimSpace(strings.TrimSuffix(r.data("s", "a"), "end"))
		if r.sync(templates, tree.Map{"count": int64(4)}); !strings.HasPrefix(r.data("s", "a"), had) {
			t.Errorf("it had %q, and has %q", had, r.data("s", "a"))
		}
	}
}

func TestManyValuesKeepTheirPlaces(t *testing.T) {
	templates := all(secretOf("s", `{{- range .Values.users }}`, `{{ . }}: p{{ randAlphaNum 12 }}`, `{{- end }}`) +
		configMapOf("c", "file: |", `{{- range .Values.users }}`, `  {{ . }}:{{ randAlphaNum 12 }}:{{ randAlphaNum 12 }}`, `{{- end }}`))
	var users tree.List
	for i := range 100 {
		users = append(users, fmt.Sprint("user", i))
	}
	r := newRelease(t)
	r.sync(templates, tree.Map{"users": users})
	data, lines := tree.MapAt(r.object("s"), "data"), strings.Fields(r.data("c", "file"))
	r.sync(templates, tree.Map{"users": slices.Concat(tree.List{"new"}, users[1:])})
	now := tree.MapAt(r.object("s"), "data")
	if slices.Contains(slices.Collect(maps.Values(data)), now["new"]) {
		t.Error("the new user has another's password")
	}
	delete(now, "new")
	delete(data, "user0")
	if got := strings.Fields(r.data("c", "file")); !maps.Equal(now, data) || !slices.Equal(got[1:], lines[1:]) || strings.HasSuffix(lines[0], got[0][len(got[0])-12:]) {
		t.Errorf("passwords have moved: %v, and before %v", got[:3], lines[:3])
	}
}

func TestAHashFollowsItsPasswordIntoAnotherNamespaceAndSet(t *testing.T) {
	templates := all(`{{ $p := randAlphaNum 12 }}` + "\n" + secretOf("s", `password: "{{ $p }}"`, `hash: {{ bcrypt $p }}`, `hidden: {{ htpasswd "a" (randAlpha 9) }}`))
	r := newRelease(t)
	r.sync(templates, nil)
	data := tree.MapAt(r.object("s"), "data")
	for name, move := range map[string]func(){
		"namespace": func() { r.moveTo("two") },
		"set":       func() { r.in.Set, r.in.KnowsRelease, r.in.Installed = "yours", false, false },
	} {
		move()
		if r.sync(templates, nil); !maps.Equal(tree.MapAt(r.object("s"), "data"), data) {
			t.Errorf("in another %s: %v, and before %v", name, r.object("s")["data"], data)
		}
	}
	if err := bcrypt.CompareHashAndPassword([]byte(r.data("s", "hash")), []byte(r.data("s", "password"))); err != nil {
		t.Error(err)
	}
}

func TestAnotherSetsMemoryIsNotUsedOnceItIsOutOfDate(t *testing.T) {
	templates := all(secretOf("s", `password: p{{ randAlphaNum 12 }}`))
	r := newRelease(t)
	r.sync(templates, nil)
	live := r.objects[r.applied[0]].Tree()
	live["stringData"] = tree.Map{"password": "pSetUnderHelm"}
	tree.Set(live, tree.Map{"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": "one"}, "metadata", "annotations")
	tree.Set(live, tree.Map{"app.kubernetes.io/managed-by": "Helm"}, "metadata", "labels")
	r.put(live, "one")
	r.in.Set, r.in.KnowsRelease, r.in.Installed = "yours", false, false
	if r.sync(templates, nil); r.data("s", "password") != "pSetUnderHelm" {
		t.Errorf("the password is %s", r.data("s", "password"))
	}
}

func TestWhatRestartsPods(t *testing.T) {
	secret := `{{ define "s" }}` + "\n" + secretOf("s", `password: p{{ randAlphaNum 12 }}`) + `{{ end }}{{ include "s" . }}` + configMapOf("c", `level: x{{ .Values.level }}`)
	for annotation, restarts := range map[string]bool{
		`{{ randAlphaNum 9 | quote }}`:           true,
		`"{{ randAlphaNum 9 | sha256sum }}"`:     true,
		`"{{ now | date "05.000000" }}"`:         true,
		`"{{ include "s" . | sha256sum }}"`:      false,
		`"{{ include "shared" . | sha256sum }}"`: false,
	} {
		text := `{{ define "shared" }}{{ $_ := set .Values "p" (.Values.p | default (randAlpha 9)) }}{{ .Values.p }}{{ end }}` + secret +
			secretOf("t", `p: {{ include "shared" . }}`) + podsWith(annotation)
		r := newRelease(t)
		r.sync(all(text), tree.Map{"level": "a"})
		first := r.annotation()
		if r.sync(all("{{/* a comment */}}"+text), tree.Map{"level": "a"}); r.annotation() != first {
			t.Errorf("%s: a comment restarts the pods", annotation)
		}
		if r.sync(all(text), tree.Map{"level": "b"}); r.annotation() != first != restarts {
			t.Errorf("%s: it was %s, and is %s", annotation, first, r.annotation())
		}
	}
}

func TestPodsRestartAmongManyValuesThatAChecksumCovers(t *testing.T) {
	r, templates := newRelease(t), all(`{{ define "s" }}`+"\n"+secretOf("s", `{{- range until 20 }}`, `k{{ . }}: p{{ randAlpha 9 }}`, `{{- end }}`)+
		`{{ end }}{{ include "s" . }}`+podsWith(`r{{ randAlpha 9 }}, sum: "{{ include "s" . | sha256sum }}"`))
	r.sync(templates, nil)
	first := tree.MapAt(r.object("pods"), "spec", "template", "metadata", "annotations")
	r.sync(templates, tree.Map{"other": true})
	if now := tree.MapAt(r.object("pods"), "spec", "template", "metadata", "annotations"); now["a"] == first["a"] || now["sum"] != first["sum"] {
		t.Errorf("the annotations were %v, and are %v", first, now)
	}
}

func TestATextFromLookupStaysWhenTheChartNoLongerLooks(t *testing.T) {
	r := newRelease(t)
	r.put(tree.Map{"apiVersion": "v1", "kind": "Secret", "metadata": tree.Map{"name": "s"}, "stringData": tree.Map{"password": "found"}}, "one")
	r.sync(all(secretOf("s", `password: {{ (lookup "v1" "Secret" "one" "s").data.password | b64dec }}`)), nil)
	if r.sync(all(secretOf("s", `password: {{ randAlpha 9 }}`)), nil); r.data("s", "password") != "found" {
		t.Errorf("it is %s", r.data("s", "password"))
	}
}

func TestPasswordsAreReadBackByTheNamesBesideThem(t *testing.T) {
	for _, item := range []string{`{{ . }}=PASSWORD\n`, `- password: PASSWORD\n  user: {{ . }}\n`, `redis://:PASSWORD@{{ . }}:6379,`, `PASSWORD@{{ . }} `} {
		for _, password := range []string{`{{ randAlphaNum 10 }}`, `{{ randAlpha 10 | lower }}`, `{{ uuidv4 }}`} {
			for _, loses := range []bool{false, true} {
				line := strings.ReplaceAll(item, "PASSWORD", password)
				r, templates := newRelease(t), all(secretOf("s", `a: "level: {{ .Values.level }}\nusers:\n{{ range .Values.users }}`+line+`{{ end }}"`))
				r.sync(templates, tree.Map{"level": "production", "users": tree.List{"alice", "bob"}})
				pattern := strings.NewReplacer("PASSWORD", `[\w-]{10,}`, "{{ . }}", "(alice|bob)").Replace(item)
				had := regexp.MustCompile(pattern).FindAllString(r.data("s", "a"), -1)
				if loses {
					r.forgetMemory()
				}
				r.sync(templates, tree.Map{"level": "debug", "users": tree.List{"zed", "bob", "alice"}})
				if has := r.data("s", "a"); len(had) != 2 || !strings.Contains(has, had[0]) || !strings.Contains(has, had[1]) || strings.Contains(has, "production") {
					t.Errorf("%s, with the memory lost %t: it had %q, and has %q", line, loses, had, has)
				}
			}
		}
	}
}

func TestALostMemoryBringsNoOldHashBack(t *testing.T) {
	r, templates := newRelease(t), all(secretOf("s", `hash: {{ bcrypt .Values.password }}`, `key: {{ genPrivateKey "ed25519" | quote }}`))
	r.sync(templates, tree.Map{"password": "first"})
	key := r.data("s", "key")
	r.forgetMemory()
	r.sync(templates, tree.Map{"password": "second"})
	if err := bcrypt.CompareHashAndPassword([]byte(r.data("s", "hash")), []byte("second")); err != nil || r.data("s", "key") != key {
		t.Errorf("the hash: %v; the key has stayed: %t", err, r.data("s", "key") == key)
	}
}

func TestTheMemoryDoesNotGrow(t *testing.T) {
	for line, limit := range map[string]int{
		`same: {{ (genSelfSignedCertWithKey .Values.name nil nil 365 (genPrivateKey "ed25519")).Cert | quote }}`: 3 << 10,
		`{{ .Values.name }}: {{ encryptAES "key" (repeat 50000 "x") | trunc 20 | quote }}`:                       400 << 10,
	} {
		r := newRelease(t)
		for i := range 10 {
			r.sync(all(secretOf("s", line)), tree.Map{"name": fmt.Sprint("n", i)})
		}
		if size := len(r.last.Memory.Encode()); size > limit {
			t.Errorf("%s: it has %d bytes", line, size)
		}
	}
}
