package memory

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"iter"
	"maps"
	"strings"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// RenewBefore is how long before its end a certificate is warned of, and the earliest that it is renewed by itself.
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
	RenewAt  time.Time `json:"renewAt,omitzero"`
}

// Describe leaves out RenewAt.
func Describe(c *x509.Certificate) Certificate {
	return Certificate{ID: object.Digest(string(c.Raw)), Subject: c.Subject.CommonName, NotAfter: c.NotAfter.UTC()}
}

// EndsSoon reports whether it is warned of.
func (c Certificate) EndsSoon(now time.Time) bool { return c.NotAfter.Sub(now) < RenewBefore }

// IsPEM reports whether a text is or holds a key or a certificate, plain or in base64.
func IsPEM(text string) bool {
	return strings.Contains(text, pemStart) || strings.HasPrefix(text, pemStartInBase64)
}

// Blocks yields the keys and certificates in all the texts of a value, plain or in base64.
func Blocks(value tree.Value) iter.Seq[*pem.Block] {
	return func(yield func(*pem.Block) bool) {
		for _, text := range tree.Texts(value) {
			if !IsPEM(text) {
				continue
			}
			rest, err := base64.StdEncoding.DecodeString(text)
			if err != nil {
				rest = []byte(text)
			}
			for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
				if !yield(block) {
					return
				}
			}
		}
	}
}

// CertificatesIn finds them in all the texts of a value.
func CertificatesIn(value tree.Value) (found []Certificate) {
	for block := range Blocks(value) {
		if parsed, err := x509.ParseCertificate(block.Bytes); err == nil {
			found = append(found, Describe(parsed))
		}
	}
	return found
}

// Decoded returns the value.
func (r Result) Decoded() (value tree.Value) {
	_ = json.Unmarshal(r.Value, &value)
	return value
}

// UnpinCertificates gives up the keys and certificates that Helm had installed.
func (m *Memory) UnpinCertificates() {
	maps.DeleteFunc(m.Pins, func(_, text string) bool { return IsPEM(text) })
}
