package diff

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/tree"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pair(t *testing.T, wanted, live string) (Intent, *object.Object) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "a.yaml")
	must(0, os.WriteFile(file, []byte(wanted), 0o644))
	m := desired.Load(desired.Config{Directory: file}, catalog.BuiltIn(catalog.NewestMinor, nil)).Directory.Manifests[0]
	o, _, err := object.Parse(m.GVK(), must(yaml.YAMLToJSON([]byte(live))))
	return Intent{Manifest: m, Set: object.DefaultSet}, must(o, err)
}

func TestCompare(t *testing.T) {
	for _, c := range []struct{ reason, wanted, live, want string }{
		{"a default is no drift", `containers: [{name: a}]`, `containers: [{name: a, imagePullPolicy: Always}], dnsPolicy: Default`, ""},
		{"a sidecar is no drift", `containers: [{name: a}]`, `containers: [{name: sidecar}, {name: a}]`, ""},
		{"a quantity has a normal form", `overhead: {cpu: 0.5, memory: 1024Mi}`, `overhead: {cpu: 500m, memory: 1Gi}`, ""},
		{"the server omits a plain false", `hostNetwork: false, volumes: [], affinity: null`, ``, ""},
		{"an optional false must be there", `hostUsers: false`, ``, "spec.hostUsers"},
		{"a false can drift", `hostNetwork: false`, `hostNetwork: true`, "spec.hostNetwork"},
		{"an empty value in a map must be there", `nodeSelector: {role: ""}`, `nodeSelector: {other: a}`, "spec.nodeSelector.role"},
		{"an unkeyed list is compared whole", `tolerations: [{key: a}]`, `tolerations: [{key: a}, {key: b}]`, "spec.tolerations"},
		{"so are its elements", `tolerations: [{key: a}]`, `tolerations: [{key: a, effect: NoExecute}]`, "spec.tolerations[0].effect"},
		{"order matters in a keyed list", `initContainers: [{name: a}, {name: b}]`, `initContainers: [{name: b}, {name: a}]`, "spec.initContainers"},
		{"a lost twin is drift", `containers: [{name: a, ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53}]}]`,
			`containers: [{name: a, ports: [{containerPort: 53, protocol: UDP}]}]`, "spec.containers[0].ports"},
	} {
		const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {%s}}"
		intent, live := pair(t, fmt.Sprintf(pod, c.wanted), fmt.Sprintf(pod, c.live))
		if got := strings.Join(intent.Compare(live).Fields, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.reason, got, c.want)
		}
	}
}

func bundle(fromYear, toYear int) string {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{NotBefore: time.Date(fromYear, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(toYear, 1, 1, 0, 0, 0, 0, time.UTC)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestWhoseBundleWins(t *testing.T) {
	filled, valid := bundle(2025, 2035), bundle(2020, 2030)
	for wanted, want := range map[string]string{"": filled, "Cg==": filled, "injected-later": filled, bundle(2020, 2021): filled, valid: valid} {
		const service = "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: a}, spec: {caBundle: %q}}"
		intent, live := pair(t, fmt.Sprintf(service, wanted), fmt.Sprintf(service, filled))
		if got := tree.String(must(intent.Merged(live)), "spec", "caBundle"); got != want {
			t.Errorf("with %.20q in the manifest, the wrong bundle wins", wanted)
		}
	}
}

func TestSecretFingerprintDoesNotDependOnValues(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: a, uid: u, resourceVersion: '7'}, data: {key: %s}}"
	intent, one := pair(t, fmt.Sprintf(secret, "YQ=="), fmt.Sprintf(secret, "Yg=="))
	_, other := pair(t, fmt.Sprintf(secret, "YQ=="), fmt.Sprintf(secret, "Yw=="))
	if a, b := intent.Compare(one).Fingerprint, intent.Compare(other).Fingerprint; a == "" || a != b {
		t.Errorf("got %q and %q", a, b)
	}
}
