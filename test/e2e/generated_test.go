package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

// writeUsersChart has a password for each user, one of which only the hash is kept, and pods that restart at each upgrade.
func (w *world) writeUsersChart() {
	w.writeChart("app", `apiVersion: v1
kind: Secret
metadata: {name: app}
stringData:
  hash: {{ htpasswd "admin" (randAlphaNum 12) }}
{{- range .Values.users }}
  {{ . }}: p{{ randAlphaNum 20 }}
{{- end }}`, deployment("app", `spec: {template: {metadata: {annotations: {rollme: 'r{{ randAlphaNum 9 }}'}}}}`))
}

func TestPasswordsFollowAChartIntoAnotherNamespaceAndSet(t *testing.T) {
	w := newWorld(t)
	w.writeUsersChart()
	w.useChart("app", "values: {users: [root]}")
	w.sync()
	hash, root, pods := w.appSecret("hash"), w.appSecret("root"), w.readyPods("app")

	w.useChart("app", "values: {users: [auditor, root]}")
	w.sync()
	equal(w, "what was there", []string{w.appSecret("hash"), w.appSecret("root")}, []string{hash, root})
	equal(w, "whether the new user has root's password", w.appSecret("auditor") == root, false)
	w.eventually("other pods", func() bool { return !slices.Contains(w.readyPods("app"), pods[0]) })
	w.quiet()
	data := w.get("Secret/app")["data"]

	move := func(w *world) {
		w.writeUsersChart()
		w.useChart("app", "namespace: "+w.name+"-new", "values: {users: [auditor, root]}")
	}
	move(w)
	w.sync("--prune-limit=100%")
	equal(w, "the Secret in the other namespace", w.get("Secret/NS-new/app")["data"], data)
	template := tree.Get(w.get("Deployment/NS-new/app"), "spec", "template")

	second, third := w.sibling(), w.sibling()
	second.set, third.set = w.name+"-second", w.name+"-third"
	second.write("own.yaml", configMap("own", "v"))
	second.sync()
	w.exits(0, "release", "app", "--to-set", second.set)
	w.exits(0, "delete", "--yes")
	move(second)
	second.sync()
	second.exits(0, "release", "app")
	move(third)
	third.sync("--adopt")
	equal(w, "the Secret after two more sets", w.get("Secret/NS-new/app")["data"], data)
	equal(w, "the pod template", tree.Get(w.get("Deployment/NS-new/app"), "spec", "template"), template)
}

func TestPasswordsOfTheLastReleaseStayThoughTheUsersChangeWithTheUpgrade(t *testing.T) {
	w := newWorld(t)
	old := w.released(lastRelease)
	w.writeUsersChart()
	w.write(".charts/app/templates/extra.yaml", `{{ if .Values.extra }}`+"\n"+configMap("extra", "x{{ randAlpha 9 | sha1sum }}")+"\n{{ end }}")
	w.write(".charts/app/templates/forms.yaml", configMap("forms", `{{ range .Values.users }}{{ . }}={{ randAlpha 9 | sha1sum }},{{ end }}`),
		configMap("replaced", `{{ .Values.fixed | default (randAlpha 12) }}`))
	w.useChart("app", "values: {users: [al, bob, root], extra: true}")
	old.sync()
	data, extra := tree.MapAt(w.get("Secret/app"), "data"), w.field("ConfigMap/extra", "/data/key")
	w.useChart("app", "values: {users: [al, bob, root]}")
	old.sync("--prune-limit=100%")
	_, forms, _ := strings.Cut(w.field("ConfigMap/forms", "/data/key"), ",")
	replaced := w.field("ConfigMap/replaced", "/data/key")

	w.useChart("app", "values: {users: [bob, root], fixed: given}")
	w.omits(w.exits(0, "plan"), replaced)
	w.sync()
	w.omits(w.exits(0, "rollback", "app", "--dry-run"), replaced)
	w.has("ConfigMap/forms", "/data/key", forms)

	w.useChart("app", "values: {users: [ann, bob, root]}")
	w.sync()
	now := tree.MapAt(w.get("Secret/app"), "data")
	equal(w, "whether the new user has another's password", slices.Contains(slices.Collect(maps.Values(data)), now["ann"]), false)
	delete(now, "ann")
	delete(data, "al")
	equal(w, "the others", now, data)

	w.useChart("app", "values: {users: [ann, bob, root], extra: true}")
	w.sync()
	w.has("ConfigMap/extra", "/data/key", extra)
}

func TestAPasswordStaysThoughItsLineMovesAndChanges(t *testing.T) {
	w := newWorld(t)
	const head = "apiVersion: v1\nkind: Secret\nmetadata: {name: app}\nstringData:"
	w.writeChart("app", head+`
  password: "{{ randAlphaNum 16 }}"`)
	w.useChart("app")
	w.sync()
	password := w.appSecret("password")

	w.writeChart("app", head+`
  token: {{ randAlphaNum 16 | quote }}
  password: {{ randAlphaNum 16 | quote }}`)
	w.sync()
	equal(w, "the password", w.appSecret("password"), password)
	equal(w, "whether the new key has it", w.appSecret("token") == password, false)
}

func TestTheDateOfNothingRestartsNoPod(t *testing.T) {
	w := newWorld(t)
	w.writeChart("app", deployment("app", `spec: {template: {metadata: {annotations: {built: 'at {{ date "05.000000" .Values.unset }}'}}}}`))
	w.useChart("app")
	w.sync()
	w.quiet()
}

func TestFormerCertificatesDoNotFillTheMemory(t *testing.T) {
	w := newWorld(t)
	w.writeChart("app", manifest("v1", "Secret", "app", `data: {tls.crt: '{{ (genSelfSignedCert .Values.host nil nil 365).Cert | b64enc }}'}`))
	sizeAfter := func(hosts ...string) int {
		for _, host := range hosts {
			w.useChart("app", "values: {host: "+host+"}")
			w.sync()
		}
		return len(w.field("Secret/kube-system/"+strings.TrimPrefix(w.memories()[0], "secret/"), "/data"))
	}
	first, certificate := sizeAfter("a"), w.appSecret("tls.crt")
	if last := sizeAfter("b", "c", "d", "e", "f"); last > first*3/2 {
		t.Errorf("the memory grew from %d to %d bytes", first, last)
	}
	equal(w, "whether the certificate is the first", w.appSecret("tls.crt") == certificate, false)
}

func TestKafkaGainsAListenerAndControllers(t *testing.T) {
	w, _ := corpusWorld(t, "charts-awkward", cluster.Options{})
	folder := filepath.Join(os.Getenv(corpusVariable), "charts-awkward", "kafka")
	generated := func(values string) tree.Map {
		w.usePublished(folder, values)
		w.sync("--wait=false")
		data := tree.MapAt(w.get("Secret/kafka/kafka-kraft"), "data")
		maps.Copy(data, tree.MapAt(w.get("Secret/kafka/kafka-user-passwords"), "data"))
		return data
	}
	before := generated("{controller: {replicaCount: 1}, listeners: {interbroker: {protocol: PLAINTEXT}}}")
	after, owners := generated("{controller: {replicaCount: 3}}"), map[tree.Value]string{}
	equal(w, "how many values are new", len(after)-len(before), 3)
	for key, value := range after {
		// The chart makes the first client's password that of the system user.
		if owners[value] != "" && key != "system-user-password" && owners[value] != "system-user-password" || before[key] != nil && before[key] != value {
			t.Errorf("%s is %v, as is %q; it was %v", key, value, owners[value], before[key])
		}
		owners[value] = key
	}
}

// selfSigned returns a certificate of a day and its key.
func selfSigned(t *testing.T, renewAt time.Time) (certificate, key string) {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "app"}, NotBefore: renewAt.Add(-16 * time.Hour), NotAfter: renewAt.Add(8 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func (w *world) writeTLSChart(days int) {
	w.writeChart("app", fmt.Sprintf(`apiVersion: v1
kind: Secret
metadata: {name: app}
{{- with lookup "v1" "Secret" .Release.Namespace "app" }}
data: {{ toJson .data }}
{{- else }}{{ $pair := genSelfSignedCert "app" nil nil %d }}
stringData: {tls.crt: {{ quote $pair.Cert }}, tls.key: {{ quote $pair.Key }} }
{{- end }}`, days), deployment("app", `spec: {template: {spec: {volumes: [{name: tls, secret: {secretName: app}}]}}}`), deployment("bystander"))
	w.useChart("app")
}

func TestTheDaemonRenewsACertificateAndRestartsItsPods(t *testing.T) {
	w := newWorld(t)
	w.writeTLSChart(1)
	certificate, key := selfSigned(t, time.Now().Add(20*time.Second))
	w.create(manifest("v1", "Secret", "app", fmt.Sprintf("stringData: {tls.crt: %q, tls.key: %q}", certificate, key)))
	w.daemon("--adopt")
	w.eventually("a new certificate", func() bool { return w.appSecret("tls.crt") != certificate })
	w.awaitSettled(1)
	equal(w, "the key", w.appSecret("tls.key"), key)
	w.has("Deployment/bystander", "/metadata/generation", "1")

	// On a slow machine the first renewal comes before any pod. This one does not.
	certificate, pods := w.appSecret("tls.crt"), w.awaitReady("app", 1)
	w.operate("approve", "app", "--hold=certificate")
	w.eventually("other pods", func() bool {
		return w.appSecret("tls.crt") != certificate && !slices.Contains(w.readyPods("app"), pods[0])
	})
	w.awaitSettled(1)
	w.exits(0, "status", "--check")
}

func TestARollbackUndoesNoRenewal(t *testing.T) {
	w := newWorld(t)
	w.writeChart("app", `{{ $ca := genCA "ca" 365 }}{{ $leaf := genSignedCert "leaf" nil nil 365 $ca }}`+"\n"+
		manifest("v1", "Secret", "app", `data: {ca.crt: '{{ b64enc $ca.Cert }}', tls.crt: '{{ b64enc $leaf.Cert }}', tls.key: '{{ b64enc $leaf.Key }}'}`),
		configMap("version", "v{{ .Values.version }}"), deployment("app", `spec: {template: {spec: {volumes: [{name: tls, secret: {secretName: app}}]}}}`))
	for _, version := range []string{"1", "2"} {
		w.useChart("app", "values: {version: "+version+"}")
		w.sync()
	}
	w.operate("approve", "app", "--hold=certificate")
	w.sync()
	renewed := w.get("Secret/app")["data"]
	w.operate("rollback", "app", "--to=1")
	w.pass()
	w.has("ConfigMap/version", "/data/key", "v1")
	equal(w, "the certificates", w.get("Secret/app")["data"], renewed)

	leaf, generation := w.appSecret("tls.crt"), w.field("Deployment/app", "/metadata/generation")
	w.operate("approve", "app", "--hold=certificate")
	w.pass()
	w.has("ConfigMap/version", "/data/key", "v1")
	equal(w, "whether the certificate and the pods are the same", []bool{w.appSecret("tls.crt") == leaf, w.field("Deployment/app", "/metadata/generation") == generation}, []bool{false, false})
}

func TestAnExpiredCertificateFailsTheCheck(t *testing.T) {
	w := newWorld(t)
	w.writeTLSChart(0)
	w.sync()
	w.mentions(w.exits(1, "status", "--check"), "app has a generated certificate that expired")
}
