package certificate

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// shortestLife keeps a certificate that is signed again from being due within the hour.
const shortestLife = 90 * time.Minute

// renewal gathers what replaces each certificate, by its content.
type renewal struct {
	*Held
	memory *memory.Memory
	now    time.Time
	next   map[string][]*x509.Certificate
	// successors holds by subject the authorities that are made in place of those whose keys are lost.
	successors map[string]*x509.Certificate
}

// Renew changes the memory so that it gives new ones in place of those that are due or asked for. It reports whether there were any.
func (h *Held) Renew(m *memory.Memory, now time.Time) (bool, error) {
	due := slices.DeleteFunc(slices.Clone(h.all), func(c *held) bool { return now.Before(c.renewAt()) && !slices.Contains(m.Renew, c.ID) })
	if m.Renew = nil; len(due) == 0 {
		return false, nil
	}
	// Without its key, an authority signs no more: all that it has signed goes to its successor at once.
	for _, c := range h.all {
		if !slices.Contains(due, c) && h.lacksSigner(c) && slices.ContainsFunc(due, func(d *held) bool { return h.lacksSigner(d) && bytes.Equal(d.RawIssuer, c.RawIssuer) }) {
			due = append(due, c)
		}
	}
	r := &renewal{h, m, now, map[string][]*x509.Certificate{}, map[string]*x509.Certificate{}}
	for _, c := range h.replaced {
		r.next[string(c.Raw)] = nil
	}
	for _, c := range due {
		if err := r.renew(c); err != nil {
			return false, fmt.Errorf("cannot renew the certificate %q: %w", c.Subject.CommonName, err)
		}
	}
	r.replaceAll()
	return true, nil
}

func (h *Held) lacksSigner(c *held) bool {
	return !c.called && (c.issuer == nil || h.keyOf(c.issuer) == nil)
}

func (r *renewal) renew(c *held) (err error) {
	if c.called && !c.isSelfSigned() {
		r.memory.Results = slices.DeleteFunc(r.memory.Results, func(result memory.Result) bool { return idsIn(result.Decoded()).Has(c.ID) })
		return nil
	}
	issuer := c.issuer
	if r.lacksSigner(c) {
		if issuer, err = r.successorOf(c); err != nil {
			return err
		}
		// Both are trusted while the pods restart. The old one goes at the next renewal.
		if c.isSelfSigned() {
			r.next[string(c.Raw)] = []*x509.Certificate{issuer, c.Certificate}
			return nil
		}
	}
	next, err := r.sign(*c.Certificate, issuer, r.keyOf(issuer))
	r.next[string(c.Raw)] = []*x509.Certificate{next}
	return err
}

// sign gives a certificate a life of the same length from now. With no issuer, it signs itself.
func (r *renewal) sign(c x509.Certificate, issuer *x509.Certificate, key crypto.Signer) (*x509.Certificate, error) {
	life := max(c.NotAfter.Sub(c.NotBefore), shortestLife)
	c.SerialNumber, c.SignatureAlgorithm, c.NotBefore, c.NotAfter = nil, x509.UnknownSignatureAlgorithm, r.now, r.now.Add(life)
	data, err := x509.CreateCertificate(rand.Reader, &c, cmp.Or(issuer, &c), c.PublicKey, key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(data)
}

// successorOf returns an authority with the subject of a certificate's issuer, and a key that the memory keeps.
func (r *renewal) successorOf(c *held) (*x509.Certificate, error) {
	if known := r.successors[string(c.RawIssuer)]; known != nil {
		return known, nil
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	like := cmp.Or(c.issuer, c.Certificate)
	successor, err := r.sign(x509.Certificate{
		RawSubject: c.RawIssuer, PublicKey: key.Public(), NotBefore: like.NotBefore, NotAfter: like.NotAfter,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: like.KeyUsage | x509.KeyUsageCertSign, ExtKeyUsage: like.ExtKeyUsage,
	}, nil, key)
	text, _ := keyutil.MarshalPrivateKeyToPEM(key)
	r.successors[string(c.RawIssuer)], r.keys, r.memory.Keys = successor, append(r.keys, key), append(r.memory.Keys, string(text))
	return successor, err
}

func (r *renewal) replaceAll() {
	for id, text := range r.memory.Pins {
		r.memory.Pins[id] = r.replaceIn(text)
	}
	for _, seen := range r.memory.Lookups {
		for path, text := range tree.Texts(seen) {
			tree.Set(seen, r.replaceIn(text), path...)
		}
	}
	for i, result := range r.memory.Results {
		if pair := tree.MapAt(result.Decoded()); pair != nil {
			pair["Cert"] = r.replaceIn(tree.String(pair, "Cert"))
			r.memory.Results[i].Value = tree.Encode(pair)
		}
	}
}

var certificateBlock = regexp.MustCompile(`-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----\n?`)

func (r *renewal) replaceIn(text string) string {
	if !memory.IsPEM(text) {
		return text
	}
	if plain, err := base64.StdEncoding.DecodeString(text); err == nil {
		return base64.StdEncoding.EncodeToString([]byte(r.replaceIn(string(plain))))
	}
	return certificateBlock.ReplaceAllStringFunc(text, func(old string) string {
		block, _ := pem.Decode([]byte(old))
		if block == nil {
			return old
		}
		next, isReplaced := r.next[string(block.Bytes)]
		if !isReplaced {
			return old
		}
		var blocks strings.Builder
		for _, c := range next {
			_ = pem.Encode(&blocks, &pem.Block{Type: block.Type, Bytes: c.Raw})
		}
		return blocks.String()
	})
}
