package manifest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/secret"
)

// This file keeps a Secret's values out of every digest that is stored, where a guess could be tested against it.

// Seal returns a digest that tells nothing to whoever lacks the key.
func Seal(key, digest string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(digest))
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

// IsSecret is true for a misspelt one too.
func (m *Manifest) IsSecret() bool { return secret.IsSecret(m.Kind.Kind) }

// sealed is the digest to store. Without a key, a Secret counts by its name alone.
func (m *Manifest) sealed(key string) string {
	switch {
	case !m.IsSecret():
		return m.Digest
	case key == "":
		return object.Digest(m.ID())
	}
	return Seal(key, m.Digest)
}

// StoredDigest stands for the manifest wherever more than a Secret's readers can see it.
func (e *Entry) StoredDigest() string { return e.sealed(e.key) }

// NeedsKey reports whether the version of any addon depends on the key.
func (d *Desired) NeedsKey() bool {
	return slices.ContainsFunc(d.Addons, func(a *Addon) bool { return a.UnsealedDigest != "" || a.Release != nil })
}

// Sealed is a digest under a key, with a fingerprint of that key. A digest that needs no key has none.
type Sealed string

// SealWith seals a digest so that it can be told from one under another key.
func SealWith(key, digest string) Sealed { return Sealed(Seal(key, "")[:6] + "." + Seal(key, digest)) }

// Comparable is false for digests under different keys, which differ whatever they were made of.
func (s Sealed) Comparable(other Sealed) bool { return s.fingerprint() == other.fingerprint() }

// UnderAnotherKey is true for two digests that are both sealed, and not Comparable.
func (s Sealed) UnderAnotherKey(other Sealed) bool {
	return s.fingerprint() != "" && other.fingerprint() != "" && !s.Comparable(other)
}

func (s Sealed) fingerprint() string { return string(s[:strings.Index(string(s), ".")+1]) }
