package chart_test

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

const day = 24 * time.Hour

// tlsChart makes an authority and a leaf, unless lookup finds them. The authority's key is stored only with keepsKey.
func tlsChart(caDays, leafDays string, looksUp, keepsKey bool) map[string]string {
	lines := []string{`ca.crt: {{ $ca.Cert | quote }}`, `tls.crt: {{ $leaf.Cert | quote }}`, `tls.key: {{ $leaf.Key | quote }}`, `password: p{{ randAlpha 9 }}`}
	if keepsKey {
		lines = append(lines, `ca.key: {{ $ca.Key | quote }}`)
	}
	text := `{{ $ca := genCAWithKey "ca" ` + caDays + ` (genPrivateKey "ecdsa") }}` +
		`{{ $leaf := genSignedCertWithKey "leaf" nil (list "app.example") ` + leafDays + ` $ca (genPrivateKey "ecdsa") }}` + "\n" + secretOf("s", lines...)
	if looksUp {
		text = `{{ with lookup "v1" "Secret" "one" "s" }}{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {{ toJson .data }} }{{ else }}` + text + `{{ end }}`
	}
	return all(text)
}

// verify checks the leaf as a client would that trusts some authorities.
func verify(data tree.Value, trusted string, at time.Time) error {
	pair, err := tls.X509KeyPair([]byte(tree.String(data, "tls.crt")), []byte(tree.String(data, "tls.key")))
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(trusted))
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "app.example", CurrentTime: at})
	return err
}

// forgetMemory leaves what the chart generated to be known from its objects alone, as after Helm.
func (r *release) forgetMemory() {
	delete(r.objects, r.MemoryKey(memory.ID("one", "app")))
}

func TestACertificateThatLookupFindsIsRenewedInTheLastThirdOfItsLife(t *testing.T) {
	for _, keepsKey := range []bool{true, false} {
		r, start, templates := newRelease(t), time.Now(), tlsChart("60", "30", true, keepsKey)
		r.sync(templates, nil)
		r.forgetMemory()
		renewals := 0
		for days := range 130 {
			before := r.object("s")["data"]
			r.in.Now = start.Add(time.Duration(days)*day + time.Minute)
			// Every tenth day brings a new version, at which lookup reads the cluster again.
			r.sync(templates, tree.Map{"version": int64(days / 10)})
			now := r.object("s")["data"]
			if err := verify(now, tree.String(now, "ca.crt"), r.in.Now.Add(9*day)); err != nil {
				t.Fatalf("day %d: %v", days, err)
			}
			if err := verify(before, tree.String(now, "ca.crt"), r.in.Now); err != nil {
				t.Fatalf("day %d: a pod that has not restarted is not trusted: %v", days, err)
			}
			if err := verify(now, tree.String(before, "ca.crt"), r.in.Now); err != nil && (keepsKey || renewals > 0) {
				t.Fatalf("day %d: a client that has not restarted does not trust it: %v", days, err)
			}
			if tree.String(now, "tls.crt") != tree.String(before, "tls.crt") {
				renewals++
			}
			if tree.String(now, "password") != tree.String(before, "password") || strings.Count(tree.String(now, "ca.crt"), "BEGIN") > 2 {
				t.Fatalf("day %d: %v", days, now)
			}
		}
		if renewals != 6 {
			t.Errorf("with the key kept %t: %d renewals in 130 days", keepsKey, renewals)
		}
	}
}

func TestWhenAGeneratedCertificateIsRenewed(t *testing.T) {
	for days, after := range map[string]time.Duration{"0": time.Hour, "3": 2 * day, "365": 335 * day} {
		r, templates := newRelease(t), tlsChart("3650", days, false, false)
		r.sync(templates, nil)
		start, first := time.Now(), r.object("s")["data"]
		r.in.Now = start.Add(after - time.Minute)
		if r.sync(templates, nil); r.data("s", "tls.crt") != tree.String(first, "tls.crt") {
			t.Errorf("one of %s days is renewed too early", days)
		}
		r.in.Now = start.Add(after + time.Minute)
		now := r.render(templates, nil).Chart.Manifests[0].Tree()["stringData"]
		for key, stays := range map[string]bool{"tls.crt": false, "ca.crt": true, "password": true} {
			if tree.String(now, key) == tree.String(first, key) != stays {
				t.Errorf("with %s days, %s stays: %t", days, key, !stays)
			}
		}
	}
}

func TestARenewedAuthorityIsTrustedAsBefore(t *testing.T) {
	r, templates := newRelease(t), tlsChart("30", "30", false, false)
	r.sync(templates, nil)
	before := r.object("s")["data"]
	for _, c := range r.last.Memory.Certificates {
		r.last.Memory.Renew = append(r.last.Memory.Renew, c.ID)
	}
	r.remember(r.last.Memory)
	r.sync(templates, nil)
	now := r.object("s")["data"]
	if tree.String(now, "ca.crt") == tree.String(before, "ca.crt") || tree.String(now, "tls.crt") == tree.String(before, "tls.crt") {
		t.Error("they are not both new")
	}
	for _, err := range []error{verify(now, tree.String(before, "ca.crt"), time.Now()), verify(before, tree.String(now, "ca.crt"), time.Now())} {
		if err != nil {
			t.Error(err)
		}
	}
}

func TestACertificateOfSomeoneElseIsLeftAlone(t *testing.T) {
	theirs := newRelease(t)
	theirs.sync(tlsChart("3", "3", false, false), nil)
	const mayGenerate = `{{ if .Values.generate }}{{ genCA "ca" 1 }}{{ end }}`
	for name, template := range map[string]string{
		"given in the values": `{{ $_ := lookup "v1" "Secret" "one" "s" }}` + "\n" + secretOf("s", `ca.crt: {{ .Values.ca | quote }}`, `tls.crt: {{ .Values.leaf | quote }}`),
		"an injected bundle":  "\n" + secretOf("s", `ca.crt: {{ dig "data" "ca.crt" "" (lookup "v1" "Secret" "one" "s") | b64dec | quote }}`),
	} {
		r, values := newRelease(t), tree.Map{"ca": theirs.data("s", "ca.crt"), "leaf": theirs.data("s", "tls.crt")}
		r.put(theirs.objects[theirs.applied[0]].Tree(), "one")
		if name == "an injected bundle" {
			values = nil
		}
		r.in.Now = time.Now().Add(5 * day)
		if r.sync(all(mayGenerate+template), values); r.data("s", "ca.crt") != theirs.data("s", "ca.crt") || len(r.last.Chart.Certificates) > 0 {
			t.Errorf("%s: it counts as generated: %v", name, r.last.Chart.Certificates)
		}
	}
}
