package e2e

import (
	"crypto/sha1"
	"encoding/base32"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// stored is every object that is no Secret, and that the product may have written.
func (w *world) stored() string { return w.records() + w.kubectl("get", "deployments", "-o", "json") }

// records is those but for the workloads.
func (w *world) records() string {
	return w.kubectl("get", "configmaps,events", "-o", "json") + w.field(w.statusRef(), "/data") + w.field(w.ledgerRef(), "/data") +
		w.kubectl("-n", "kube-system", "get", "leases", "-o", "json", "-l", "addon-manager/master-of="+w.set) +
		w.kubectl("-n", "kube-system", "get", "events", "-o", "json", "--field-selector", "involvedObject.name=addon-manager-"+w.set)
}

func TestNoSecretIsEverShown(t *testing.T) {
	w := newWorld(t)
	const marker = "Zq7Marker9x"
	encoded := base64.StdEncoding.EncodeToString([]byte(marker))
	secret := func(name, rest string) string {
		return "apiVersion: v1\nkind: Secret\nmetadata: {name: " + name + "}\n" + rest
	}
	const failing = "\nreplacements: [{source: {kind: ConfigMap, fieldPath: no.such}, targets: [{select: {name: a}}]}]"
	const fromSecret = "resources: [a.yaml]\nreplacements: [{source: {name: built, fieldPath: stringData.password.x}, targets: [{select: {name: built}}]}]"
	// Each input has a good version, and then ways to be broken.
	inputs := map[string][]string{
		"plain.yaml": {secret("plain", "stringData: {a: "+marker+"}\ndata: {b: "+encoded+"}"), secret("plain", "stringdata: {a: "+marker+"}"), secret("plain", "stringData: "+marker),
			secret("plain", "stringData: {a: \""+marker), secret("plain", "data: {a: "+marker+"!}"), secret("plain", "stringData: {a: *"+marker+"}"), secret("plain", "stringData: {a: !!int "+marker+"}")},
		"other.json": {`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "json"}, "stringData": {"a": "` + marker + `"}}`, `{"kind": "Secret", "stringData": {"a": ` + marker + `}}`,
			`{"apiVersion": "v1", "kind": "secret", "metadata": {"name": "json"}, "stringData": {"a": "` + marker + `"}}`},
		"quoted/a.yaml":             {strings.Replace(secret("built", "stringData: {password: "+marker+"}"), "Secret", "'Secret'", 1)},
		"quoted/kustomization.yaml": {"resources: [a.yaml]", fromSecret, "resources: [a.yaml, a.yaml]", "resources: [a.yaml]\npatches: [{target: {name: built}, patch: '[{op: test, path: /stringData/password, value: x}]'}]"},
		"escaped/a.yaml":            {strings.Replace(secret("escaped", "data: {password: "+encoded+"}"), "Secret", `"Secr\x65t"`, 1)},
		"escaped/kustomization.yaml": {"resources: [a.yaml]",
			"resources: [a.yaml]\nreplacements: [{source: {name: escaped, fieldPath: data.password.x}, targets: [{select: {name: escaped}}]}]"},
		"generated/a.env": {"a=" + marker, "a=" + marker + "\xff", "a=" + marker, "a=" + marker, "a: " + marker},
		"generated/kustomization.yaml": {"secretGenerator: [{name: generated, envs: [a.env]}]", "secretGenerator: [{name: generated, envs: [a.env]}]" + failing,
			"SecretGenerator: [{name: generated, literals: [" + marker + "]}]", "secretGenerator: [{name: generated, files: [a=" + marker + "]}]",
			"secretGenerator: [{name: generated, envs: [a.env]}]", "secretGenerator: [{name: generated, literals: ['a:" + marker + "==']}]"},
		"variable.yaml": {addonDocument() + "\n---\n" + secret("variable", "stringData: {a: '${vars.token}'}"), addonDocument("enabled: '${vars.token}'"),
			addonDocument() + "\n---\n" + configMap("refused", "v", labelled("a", "${vars.token}!"))},
		"chart.yaml": {addonDocument("chart: .charts/app", "values: {token: '${vars.token}', plain: "+marker+"x}")},
		".charts/app/templates/all.yaml": {secret("chart", "data: {a: '{{ b64enc .Values.token }}', b: '{{ b64enc .Values.plain }}'}"), `{{ fail .Values.token }}`,
			secret("chart", "stringData: {a: \"{{ .Values.plain }}"), secret("chart", "stringdata: {a: '{{ .Values.plain }}'}")},
	}
	inputs[".charts/app/templates/derived.yaml"] = []string{
		deployment("derived", container(`image: app, env: [{name: A, value: 'db://{{ urlquery "a:" .Values.token | upper }}'}, {name: B, value: '{{ b32enc .Values.token }}'}]`)),
		deployment("derived", container(`image: app, args: ['{{ sha1sum .Values.token | trunc 7 }}']`)),
		deployment("derived"), deployment("derived"), configMap("refused-too", "v", labelled("a", "{{ b32enc .Values.token }}!")), `{{ fail (upper .Values.token) }}`,
	}
	vars := "--vars=" + w.onHost("vars.yaml", "{token: {file: "+w.onHost("token", "Yp6Token8w")+"}}")
	markers := []string{marker, encoded, "Yp6Token8w", base64.StdEncoding.EncodeToString([]byte("Yp6Token8w"))}
	// The chart puts these into a workload.
	forms := []string{"YP6TOKEN8W", base32.StdEncoding.EncodeToString([]byte("Yp6Token8w")), fmt.Sprintf("%x", sha1.Sum([]byte("Yp6Token8w")))[:7]}
	w.writeChart("app")
	reader := w.as("-reader")
	reader.grant(readOnly)
	flags := []string{vars, "--state-namespace=kube-system"}
	write := func(round int) {
		for file, versions := range inputs {
			w.write(file, versions[round%len(versions)])
		}
	}
	write(0)
	w.sync(vars)
	daemon := w.daemon(vars, "--log-level=debug", "-o", "json")
	for round := range 8 {
		write(round)
		w.outlastPass(fmt.Sprint(round))
		shown := w.records()
		for _, p := range []*process{w.start("validate", vars), w.start("render", vars), w.start("plan", vars), reader.start(append([]string{"plan"}, flags...)...),
			w.start("history"), w.start("rollback", "plain", "--dry-run"), w.start("status")} {
			p.wait()
			shown += p.output()
		}
		w.omits(w.stored(), markers...)
		w.omits(shown+daemon.output(), slices.Concat(markers, forms)...)
	}
}

func TestAStoredDigestConfirmsNoPassword(t *testing.T) {
	w := newWorld(t)
	write := func(password string) {
		w.write("app.yaml", manifest("v1", "Secret", "app", "stringData: {password: "+password+"}"))
	}
	write("guessed")
	w.write("plain.yaml", configMap("plain", "one"))
	guess := desired.Load(desired.Config{Directory: w.dir, Namespace: w.name, Set: w.set}, catalog.BuiltIn(catalog.NewestMinor, nil))
	app, plain := guess.AddonByName["app"], guess.AddonByName["plain"]
	loader := desired.NewLoader(desired.Config{Directory: w.dir})
	loader.Read()
	daemon := w.daemon()
	w.awaitSettled(2)
	w.eventually("the master has a digest", func() bool {
		l := w.report(0, "status").Leadership
		return len(l.Masters) > 0 && l.Masters[0].Digest != ""
	})
	daemon.stop()
	w.omits(w.stored(), app.UnsealedDigest, app.Entries[0].Digest, loader.Summary().Digest)
	w.mentions(w.stored(), plain.Version.Objects)

	// The first release stored the plain digest, and its release must last until the password changes.
	w.patch(w.ledgerRef(), fmt.Sprintf(`data: {ledger.json: '{"version":1,"addons":{"app":{"digest":%q}},"released":{"app":{"digest":%[1]q}}}'}`, app.UnsealedDigest))
	for range 2 {
		w.shows(w.sync(), inState("app", report.Released))
	}
	w.omits(w.stored(), app.UnsealedDigest)
	write("changed")
	w.shows(w.sync(), inState("app", report.Healthy))

	w.kubectl("-n", "kube-system", "delete", "secret", "addon-manager-"+w.set+".key")
	w.mentions(w.exits(0, "sync"), "key was missing")
	w.operate("delete", "--yes")
	w.absent("Secret/kube-system/addon-manager-NS.key")
}

func TestNoFormOfASecretIsShownInADiff(t *testing.T) {
	w := newWorld(t)
	write := func(env string) {
		w.writeChart("app", deployment("app", container(`image: "app:{{ .Values.tag }}", env: [{name: LEVEL, value: "v{{ .Values.tag }}"}, `+env+`]`)))
	}
	write(`{name: URL, value: 'db://app:{{ urlquery .Values.token }}@db'}, {name: PASSWORD, value: 'p{{ randAlphaNum 12 }}'}`)
	use := func(tag string) { w.useChart("app", `values: {token: "${vars.token}", tag: `+tag+`}`) }
	use("1")
	vars := w.useToken("Fi@r/st")
	first := w.exits(0, "plan", vars)
	w.sync(vars)
	markers := []string{"Fi%40r%2Fst", "Se%40co%2Fnd", w.field("Deployment/app", "/spec/template/spec/containers/0/env/2/value")}
	w.mentions(first, "value: v1")
	w.omits(first+w.exits(0, "render", vars), markers...)

	use("2")
	w.useToken("Se@co/nd")
	w.omits(w.exits(0, "plan", vars), markers...)
	w.sync(vars)

	write("")
	removal := w.exits(0, "plan", vars)
	w.sync(vars)
	back := w.exits(0, "rollback", "app", "--dry-run")
	w.mentions(removal, "PASSWORD")
	w.mentions(back, "PASSWORD")
	w.omits(removal+back+w.exits(0, "history"), markers...)
}
