package chart_test

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/Masterminds/sprig/v3"
	"pgregory.net/rapid"

	"github.com/addonmanager/addon-manager/internal/tree"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless -rapid.seed asks for others.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// home is an object with a way to hold named values. NAME and VALUE stand for a name, and for the template of a value.
type home struct {
	head, item, tail string
	// shows finds a name and its value in the object's JSON.
	shows string
}

func homeOf(kind, name, head, item, tail, shows string) home {
	version := map[string]string{"Deployment": "apps/v1", "Accounts": "example.com/v1"}[kind]
	return home{fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s", cmp.Or(version, "v1"), kind, name, head), item, tail, shows}
}

const named, value = `(?P<name>n(?:[a-z]\d+x)+)`, `(?P<value>[\w+/=-]+)`

var homes = map[string]home{
	"encoded": homeOf("Secret", "encoded", "data:\n  fixed: YQ==", "\n  NAME: {{ VALUE | b64enc }}", "", `"`+named+`":"`+value),
	"plain":   homeOf("Secret", "plain", "stringData:\n  fixed: a", "\n  NAME: {{ VALUE | quote }}", "", `"`+named+`":"`+value),
	"urls":    homeOf("ConfigMap", "urls", "data:\n  fixed: a", "\n  NAME: db://app:{{ VALUE }}@{{ $.Values.host }}", "", `"`+named+`":"db://app:`+value),
	"lines": homeOf("Secret", "lines", "stringData:\n  file: |\n    # for {{ .Values.host }}", "\n    NAME.password={{ VALUE }}", "\n    end=1",
		named+`.password=`+value),
	"line":  homeOf("ConfigMap", "line", "data:\n  file: login required", ` user_NAME="{{ VALUE }}"`, ";", `user_`+named+`=\\"`+value),
	"hosts": homeOf("ConfigMap", "hosts", "data:\n  file: urls=", `db://:{{ VALUE }}@NAME:1,`, "", `db://:`+value+`@`+named),
	"yaml": homeOf("ConfigMap", "yaml", "data:\n  file: |\n    users:", "\n    - password: \"{{ VALUE }}\"\n      user: NAME", "",
		`password: \\"`+value+`\\"\\n *user: `+named),
	"sections": homeOf("ConfigMap", "sections", "data:\n  file: |\n    [all]", "\n    [NAME]\n    password = {{ VALUE }}", "", `\[`+named+`\]\\npassword = `+value),
	"list": homeOf("Accounts", "list", "spec:\n  users:\n  - user: fixed", "\n  - {password: {{ VALUE | quote }}, user: NAME}", "",
		`"password":"`+value+`","user":"`+named),
	"env": homeOf("Deployment", "env", "spec:\n  template:\n    spec:\n      containers:\n      - name: app\n        env:\n        - {name: A, value: b}",
		"\n        - {name: NAME, value: {{ VALUE | quote }} }", "", `"name":"`+named+`","value":"`+value),
}

// Each source gives a new value wherever it is written.
var sources = []string{
	`(randAlphaNum 16)`, `(randAlphaNum 16)`, `(randAlpha 20)`, `(uuidv4)`, `(include "password" $)`, `(tpl "{{ randAlphaNum 16 }}" $)`,
	`(default (randAlphaNum 16) $.Values.given)`,
}

// slot is one line of a template.
type slot struct {
	name, home, source string
	// sharing makes it the release's shared value, and hashed its checksum. sealed makes it the ciphertext of the host.
	sharing, hashed, sealed bool
	// looped repeats it for each user, optional makes it depend on a value, and lookedUp keeps what the live Secret has.
	looped, optional, lookedUp bool
}

// design is a chart with its values.
type design struct {
	slots  []slot
	users  []string
	on     bool
	host   string
	prefix string
	names  int
}

func (d *design) newName() string {
	d.names++
	return fmt.Sprintf("%c%dx", 'z'-d.names*7%26, d.names)
}

func (s slot) template() string {
	name, source := fmt.Sprintf("%q", s.name), s.source
	if s.looped {
		name = fmt.Sprintf("(print %s $user)", name)
	}
	switch {
	case s.sealed:
		source = `(encryptAES "key" $.Values.host)`
	case s.hashed:
		source = `(include "shared" $ | sha256sum)`
	case s.sharing:
		source = `(include "shared" $)`
	case s.lookedUp:
		source = fmt.Sprintf(`(or (dig "data" %s "" (lookup "v1" "Secret" $.Release.Namespace %q) | b64dec) %s)`, name, s.home, source)
	}
	text := strings.NewReplacer("NAME", "{{ "+name+" }}", "VALUE", source).Replace(homes[s.home].item)
	if s.looped {
		text = "{{ range $user := .Values.users }}" + text + "{{ end }}"
	}
	if s.optional {
		text = "{{ if .Values.on }}" + text + "{{ end }}"
	}
	return text
}

func (d *design) templates() map[string]string {
	templates := map[string]string{"_helpers.tpl": `{{ define "password" }}{{ randAlphaNum 16 }}{{ end }}
{{ define "shared" }}{{ if not .Values.cache }}{{ $_ := set .Values "cache" (randAlphaNum 16) }}{{ end }}{{ .Values.cache }}{{ end }}`}
	for name, h := range homes {
		text := h.head
		for _, s := range d.slots {
			if s.home == name {
				text += s.template()
			}
		}
		templates[d.prefix+name+".yaml"] = text + h.tail + "\n"
	}
	templates["pods.yaml"] = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: pods, annotations: {host: {{ .Values.host }} }}, spec: {template: {metadata: {annotations: {
		rollme: {{ randAlphaNum 16 | quote }}, sum: "{{ include (print .Template.BasePath "/` + d.prefix + `plain.yaml") . | sha256sum }}" }}}}}`
	return templates
}

func (d *design) values() tree.Map {
	users := tree.List{}
	for _, user := range d.users {
		users = append(users, user)
	}
	return tree.Map{"users": users, "on": d.on, "host": d.host}
}

// places gives the slot of each place that the design has.
func (d *design) places() map[string]slot {
	places := map[string]slot{}
	for _, s := range d.slots {
		users := []string{""}
		if s.looped {
			users = d.users
		}
		for _, user := range users {
			if d.on || !s.optional {
				places[s.name+user] = s
			}
		}
	}
	return places
}

func shownBy(r *release) map[string]string {
	shown := map[string]string{}
	for name, h := range homes {
		o, pattern := r.object(name), regexp.MustCompile(h.shows)
		delete(o, "metadata")
		for _, match := range pattern.FindAllStringSubmatch(string(tree.Encode(o)), -1) {
			shown[match[pattern.SubexpIndex("name")]] = match[pattern.SubexpIndex("value")]
		}
	}
	return shown
}

func (d *design) addSlot(t *rapid.T) {
	often := func(label string) bool { return rapid.IntRange(0, 3).Draw(t, label) == 3 }
	s := slot{
		name: "n" + d.newName(), home: rapid.SampledFrom(slices.Sorted(maps.Keys(homes))).Draw(t, "home"),
		source: rapid.SampledFrom(sources).Draw(t, "source"), looped: often("looped"), optional: often("optional"),
	}
	if s.sharing = often("sharing"); s.sharing {
		s.hashed = often("hashed")
	} else if s.sealed = often("sealed") && !s.looped; !s.sealed {
		s.lookedUp = (s.home == "encoded" || s.home == "plain") && rapid.Bool().Draw(t, "lookedUp")
	}
	d.slots = slices.Insert(d.slots, rapid.IntRange(0, len(d.slots)).Draw(t, "at"), s)
}

// edit makes one random change.
func (d *design) edit(t *rapid.T, r *release) {
	anySlot := func() int { return rapid.IntRange(0, len(d.slots)-1).Draw(t, "slot") }
	edits := map[string]func(){
		"add a line":  func() { d.addSlot(t) },
		"add a user":  func() { d.users = slices.Insert(d.users, rapid.IntRange(0, len(d.users)).Draw(t, "at"), d.newName()) },
		"switch":      func() { d.on = !d.on },
		"other host":  func() { d.host = d.newName() },
		"other files": func() { d.prefix = d.newName() },
		"reverse":     func() { slices.Reverse(d.slots) },
		"rewrite a line": func() {
			s := &d.slots[anySlot()]
			s.source, s.lookedUp = rapid.SampledFrom(sources).Draw(t, "source"), s.lookedUp && rapid.Bool().Draw(t, "lookedUp")
		},
		"remove a line": func() {
			if at := anySlot(); len(d.slots) > 1 {
				d.slots = slices.Delete(d.slots, at, at+1)
			}
		},
		"remove a user":   func() { d.users = d.users[min(1, len(d.users)):] },
		"reverse users":   func() { slices.Reverse(d.users) },
		"other namespace": func() { r.moveTo(d.newName()) },
	}
	edits[rapid.SampledFrom(slices.Sorted(maps.Keys(edits))).Draw(t, "edit")]()
}

func TestAGeneratedValueStaysInItsPlace(t *testing.T) {
	decrypt := sprig.TxtFuncMap()["decryptAES"].(func(key, text string) (string, error))
	rapid.Check(t, func(t *rapid.T) {
		d, r := &design{host: "first", on: true, users: []string{"m0x"}}, newRelease(t)
		for range rapid.IntRange(1, 5).Draw(t, "lines") {
			d.addSlot(t)
		}
		// owners gives the place that first had each value.
		before, owners, host, rollme := map[string]string{}, map[string]string{}, "", ""
		for range rapid.IntRange(2, 6).Draw(t, "versions") {
			r.sync(d.templates(), d.values())
			now, places, shared := shownBy(r), d.places(), ""
			for place, s := range places {
				if s.sharing && !s.hashed {
					shared = cmp.Or(shared, now[place])
				}
			}
			for place, s := range places {
				text, owner := now[place], place
				if s.sharing {
					owner = "shared"
				}
				owners[text] = cmp.Or(owners[text], owner)
				plain := ""
				if s.sealed {
					plain, _ = decrypt("key", text)
				}
				switch {
				case text == "":
					t.Fatalf("%s has no value: %v", place, now)
				case before[place] != "" && before[place] != text && (!s.sealed || host == d.host):
					t.Fatalf("%s had %s, and has %s", place, before[place], text)
				case owners[text] != owner:
					t.Fatalf("%s has the value of %s", place, owners[text])
				case s.sealed && plain != d.host:
					t.Fatalf("%s is the ciphertext of %q", place, plain)
				case s.sharing && shared != "" && text != shared && text != fmt.Sprintf("%x", sha256.Sum256([]byte(shared))):
					t.Fatalf("%s does not follow from the shared value", place)
				}
			}
			next := tree.String(r.object("pods"), "spec", "template", "metadata", "annotations", "rollme")
			if host != d.host && next == rollme {
				t.Fatalf("the pods do not restart")
			}
			before, host, rollme = now, d.host, next
			d.edit(t, r)
		}
	})
}
