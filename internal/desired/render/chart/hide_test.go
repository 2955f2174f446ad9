package chart_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/tree"
)

func TestWhatDependsOnASecretIsHidden(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte("inner text"))
	secrets := tree.Map{"token": "p@ss w/rd", "pin": "4711", "encoded": encoded, "login": `{"user": "ann", "password": "hunter2"}`, "russian": "пароль"}
	for template, want := range map[string]string{
		`db://app:{{ urlquery .Values.token }}@db`:                           "(hidden)",
		`db://app:{{ .Values.token }}@db`:                                    "db://app:(hidden)@db",
		`x{{ .Values.token | sha256sum | trunc 4 }}`:                         "(hidden)",
		`x{{ .Values.token | upper | b32enc }}`:                              "(hidden)",
		`{{ add .Values.pin 1 }}`:                                            "(hidden)",
		`{{ b64dec .Values.encoded }}`:                                       "(hidden)",
		`{{ (mustFromJson .Values.login).password }}`:                        "(hidden)",
		`{{ upper .Values.russian }}`:                                        "(hidden)",
		`{{ htpasswd "a" .Values.token }}`:                                   "(hidden)",
		`{ {{ urlquery .Values.token }}: 1}`:                                 "map[(hidden):(hidden)]",
		`"one\ntwo={{ urlquery .Values.token }}\nthree"`:                     "one\n(hidden)\nthree",
		`p{{ randAlphaNum 12 }}`:                                             "(hidden)",
		`{{ genPrivateKey "ed25519" | b64enc }}`:                             "(hidden)",
		`{{ (lookup "v1" "Secret" "one" "theirs").data.password | b64dec }}`: "(hidden)",
		`{{ .Values.host }}`:                                                 "db",
		`x{{ now | date "2006" | len }}`:                                     "x4",
		`{{ if .Values.token }}set{{ end }}`:                                 "set",
	} {
		r, mask := newRelease(t), &secret.Mask{}
		for _, value := range secrets {
			r.in.Secrets = append(r.in.Secrets, tree.String(value))
			mask.Add(tree.String(value))
		}
		r.put(tree.Map{"apiVersion": "v1", "kind": "Secret", "metadata": tree.Map{"name": "theirs"}, "stringData": tree.Map{"password": "of theirs"}}, "one")
		values := maps.Clone(secrets)
		values["host"] = "db"
		r.sync(all("apiVersion: example.com/v1\nkind: App\nmetadata: {name: app}\nspec:\n  plain: stays\n  field: "+template), values)
		mask.AddDerived(r.last.Chart.Derived)
		_, shown := mask.Objects(nil, r.last.Chart.Manifests[0].Tree())
		if got := fmt.Sprint(tree.Get(shown, "spec", "field")); got != want || tree.String(shown, "spec", "plain") != "stays" {
			t.Errorf("%s is shown as %v", template, shown["spec"])
		}
	}
}

func TestAllIsHiddenIfTheChartAcceptsNoOtherSecret(t *testing.T) {
	r, mask := newRelease(t), &secret.Mask{}
	r.in.Secrets = []string{"2026-01-31"}
	r.sync(all(configMapOf("c", `day: {{ mustToDate "2006-01-02" .Values.day | date "Jan 2" }}`)), tree.Map{"day": "2026-01-31"})
	mask.AddDerived(r.last.Chart.Derived)
	if _, shown := mask.Objects(nil, r.last.Chart.Manifests[0].Tree()); tree.String(shown, "data", "day") != secret.Hidden || tree.String(shown, "metadata", "name") != "c" {
		t.Errorf("it is shown as %v", shown)
	}
}

func TestAnObjectIsNotNamedAfterASecret(t *testing.T) {
	for name, refused := range map[string]bool{`c-{{ lower .Values.token }}`: true, `c-{{ sha1sum .Values.token }}`: false} {
		r := newRelease(t)
		r.in.Secrets = []string{"Sup3rS3cretToken"}
		if failure := r.render(all(configMapOf(strconv.Quote(name), "a: b")), tree.Map{"token": r.in.Secrets[0]}).Failure; failure != nil != refused {
			t.Errorf("%s: %v", name, failure)
		}
	}
}

func TestAnErrorQuotesNothingOfASecret(t *testing.T) {
	r := newRelease(t)
	r.in.Secrets = []string{"p@ssword"}
	failure := r.render(all(`{{ fail (print "cannot reach " (urlquery .Values.token) " with " (randAlpha 9)) }}`), tree.Map{"token": "p@ssword"}).Failure
	if !strings.HasSuffix(failure.Message, "cannot reach (hidden) with (hidden)") {
		t.Errorf("it fails with %v", failure)
	}
}
