package memory

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// RenewBefore is how long before its end a certificate is due for renewal.
const RenewBefore = 30 * 24 * time.Hour

const (
	pemStart = "-----BEGIN "
	// pemStartInBase64 is how the base64 of a PEM text starts.
	pemStartInBase64 = "LS0tLS1CRUdJTi"
)

// Certificate is one that a chart generated.
type Certificate struct {
	// ID is the digest of its content.
	ID       string    `json:"id"`
	Subject  string    `json:"subject"`
	NotAfter time.Time `json:"notAfter"`
}

// Due reports whether it is time to renew it.
func (c Certificate) Due(now time.Time) bool { return c.NotAfter.Sub(now) < RenewBefore }

// IsPEM reports whether a text is or holds a key or a certificate, plain or in base64.
func IsPEM(text string) bool {
	return strings.Contains(text, pemStart) || strings.HasPrefix(text, pemStartInBase64)
}

// CertificatesIn finds the certificates in all the texts of a value, plain or in base64.
func CertificatesIn(value tree.Value) (found []Certificate) {
	for _, text := range tree.Texts(value) {
		if !IsPEM(text) {
			continue
		}
		rest, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			rest = []byte(text)
		}
		for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
			if parsed, err := x509.ParseCertificate(block.Bytes); err == nil {
				found = append(found, Certificate{object.Digest(string(block.Bytes)), parsed.Subject.CommonName, parsed.NotAfter.UTC()})
			}
		}
	}
	return found
}

// Certificates returns those in the result.
func (r Result) Certificates() []Certificate {
	var value tree.Value
	_ = json.Unmarshal(r.Value, &value)
	return CertificatesIn(value)
}

// Renew forgets some of the Certificates, so that the next render makes new ones. A certificate that
// is signed by one of them follows by itself, since its call is then another.
func (m *Memory) Renew(chosen []Certificate) {
	holds := func(found []Certificate) bool {
		return slices.ContainsFunc(found, func(c Certificate) bool {
			return slices.ContainsFunc(chosen, func(d Certificate) bool { return c.ID == d.ID })
		})
	}
	// The keys that signed Helm's certificates are lost, so those can only be replaced all together.
	fromHelm := m.UnpinCertificates()
	for id, seen := range m.Lookups {
		if holds(CertificatesIn(seen)) {
			m.Lookups[id], fromHelm = nil, true
		}
	}
	m.Results = slices.DeleteFunc(m.Results, func(r Result) bool {
		found := r.Certificates()
		return holds(found) || fromHelm && len(found) > 0
	})
	m.Certificates = slices.DeleteFunc(m.Certificates, func(c Certificate) bool { return holds([]Certificate{c}) })
}

// UnpinCertificates gives up the keys and certificates that Helm had installed, and reports whether there were any.
func (m *Memory) UnpinCertificates() bool {
	before := len(m.Pins)
	maps.DeleteFunc(m.Pins, func(_, text string) bool { return IsPEM(text) })
	return len(m.Pins) < before
}
