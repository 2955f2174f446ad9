// Package certificate finds the certificates that a chart generated, and renews them in its memory.
//
// One that a template's call made is forgotten, so that the call makes it again. An authority, and one
// that came from Helm or from lookup, is signed again with its key and subject, and replaced in every text.
package certificate

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/keyutil"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Held is the generated certificates in a chart's objects.
type Held struct {
	// Holders lists those objects, with no namespace.
	Holders []object.Key
	all     []*held
	// replaced holds the authorities whose keys are lost, and that stand in a bundle beside their successors.
	replaced []*x509.Certificate
	keys     []crypto.Signer
}

type held struct {
	*x509.Certificate
	ID string
	// issuer is itself if it is self-signed, and nil if it is not known.
	issuer *x509.Certificate
	// called is true if only the result of a call has it.
	called bool
}

// Find leaves out what is given in the values, and what someone else has issued. lookedUp holds the objects that lookup found.
func Find(m *memory.Memory, objects []*manifest.Manifest, values tree.Map, lookedUp tree.List) *Held {
	var results, kept, rendered tree.List
	for _, r := range m.Results {
		results = append(results, r.Decoded())
	}
	for _, text := range slices.Concat(slices.Collect(maps.Values(m.Pins)), m.Keys) {
		kept = append(kept, text)
	}
	for _, seen := range m.Lookups {
		kept = append(kept, seen)
	}
	for _, o := range objects {
		rendered = append(rendered, o.Tree())
	}
	everything := tree.List{rendered, results, kept, values, lookedUp}
	h, known := &Held{keys: keysIn(everything)}, certificatesIn(everything)
	called, inherited, given := idsIn(results), idsIn(kept), idsIn(values)
	for _, c := range certificatesIn(rendered) {
		// Sprig gives a subject nothing but a name.
		if described := memory.Describe(c); !given.Has(described.ID) && (called.Has(described.ID) || inherited.Has(described.ID) && len(c.Subject.Names) <= 1) {
			h.all = append(h.all, &held{c, described.ID, issuerOf(c, known), !inherited.Has(described.ID)})
		}
	}
	h.keepRenewable()
	for i, o := range objects {
		if ids := idsIn(rendered[i]); slices.ContainsFunc(h.all, func(c *held) bool { return ids.Has(c.ID) }) {
			h.Holders = append(h.Holders, object.Key{Kind: o.Kind, Name: o.Name})
		}
	}
	return h
}

func (h *Held) keepRenewable() {
	candidates := slices.Clone(h.all)
	h.all = slices.DeleteFunc(h.all, func(c *held) bool {
		switch {
		case c.called || c.issuer != nil && h.keyOf(c.issuer) != nil:
			return false
		case c.issuer == nil:
			return len(c.Issuer.Names) > 1
		case !c.isSelfSigned():
			return !slices.ContainsFunc(candidates, func(other *held) bool { return other.is(c.issuer) })
		}
		signs := slices.ContainsFunc(candidates, func(other *held) bool { return other != c && c.is(other.issuer) })
		if !signs && slices.ContainsFunc(candidates, func(other *held) bool { return other.IsCA && other != c && bytes.Equal(other.RawSubject, c.RawSubject) }) {
			h.replaced = append(h.replaced, c.Certificate)
		}
		return !signs
	})
}

func (c *held) is(o *x509.Certificate) bool { return o != nil && bytes.Equal(c.Raw, o.Raw) }
func (c *held) isSelfSigned() bool          { return c.is(c.issuer) }

// renewAt is in the last third of its life. A call may make one that lives for less than an hour, again and again.
func (c *held) renewAt() time.Time {
	at := c.NotAfter.Add(-min(c.NotAfter.Sub(c.NotBefore)/3, memory.RenewBefore))
	if earliest := c.NotBefore.Add(time.Hour); c.called && at.Before(earliest) {
		at = earliest
	}
	return at.UTC()
}

// List describes them.
func (h *Held) List() (list []memory.Certificate) {
	for _, c := range h.all {
		described := memory.Describe(c.Certificate)
		described.RenewAt = c.renewAt()
		list = append(list, described)
	}
	return list
}

func (h *Held) keyOf(c *x509.Certificate) crypto.Signer {
	for _, key := range h.keys {
		if public, comparable := key.Public().(interface{ Equal(crypto.PublicKey) bool }); comparable && public.Equal(c.PublicKey) {
			return key
		}
	}
	return nil
}

func issuerOf(c *x509.Certificate, known []*x509.Certificate) *x509.Certificate {
	for _, issuer := range slices.Concat([]*x509.Certificate{c}, known) {
		if bytes.Equal(c.RawIssuer, issuer.RawSubject) && issuer.CheckSignature(c.SignatureAlgorithm, c.RawTBSCertificate, c.Signature) == nil {
			return issuer
		}
	}
	return nil
}

func certificatesIn(value tree.Value) (found []*x509.Certificate) {
	for block := range memory.Blocks(value) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil && !slices.ContainsFunc(found, c.Equal) {
			found = append(found, c)
		}
	}
	return found
}

func idsIn(value tree.Value) sets.Set[string] {
	ids := sets.New[string]()
	for _, c := range memory.CertificatesIn(value) {
		ids.Insert(c.ID)
	}
	return ids
}

func keysIn(value tree.Value) (keys []crypto.Signer) {
	seen := sets.New[string]()
	for block := range memory.Blocks(value) {
		if seen.Has(string(block.Bytes)) {
			continue
		}
		seen.Insert(string(block.Bytes))
		key, _ := keyutil.ParsePrivateKeyPEM(pem.EncodeToMemory(block))
		if signer, signs := key.(crypto.Signer); signs {
			keys = append(keys, signer)
		}
	}
	return keys
}
