// Package history is the stored form of an addon's earlier versions.
package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/stored/packed"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Format is the one that this release writes. Fields may be added within a format.
const Format = 1

// Outcome is how a version stood when it was replaced.
type Outcome string

// The outcomes.
const (
	Healthy   Outcome = "healthy"
	Unhealthy Outcome = "unhealthy"
	// Unproven was healthy, but had not been so for the grace.
	Unproven   Outcome = "unproven"
	RolledBack Outcome = "rolled back"
	// Cancelled is a change that a rollback ended before it was applied. Its entry has the objects that stayed.
	Cancelled Outcome = "cancelled"
)

// Header is all of a version but its objects.
type Header struct {
	Format int `json:"version"`
	Number int `json:"number"`
	// Since and Revision tell when it was applied, as far as that is known.
	Since    time.Time `json:"since,omitzero"`
	Revision string    `json:"revision,omitempty"`
	// Restored is the version that a rollback made it from, or 0.
	Restored int     `json:"restored,omitempty"`
	Outcome  Outcome `json:"outcome"`
	// Cause says why it was rolled back.
	Cause string `json:"cause,omitempty"`
	// Change says how it differs from the version before.
	Change string `json:"change,omitempty"`
	// Parts is how many Secrets it takes.
	Parts int `json:"parts"`
}

// Entry is one stored version.
type Entry struct {
	Header
	// Err says why it cannot be read. It has its Number even so.
	Err    error
	packed []byte
}

// Content is what a version consists of.
type Content struct {
	// Objects are sorted by ID.
	Objects []Object `json:"objects"`
	// Secrets are the values of secret variables in it and in the next version, so that they stay masked.
	Secrets []string `json:"secrets,omitempty"`
	// Derived identifies the lines in it and in the next version that depend on a secret, so that they stay masked too.
	Derived []string `json:"derived,omitempty"`
	// Variables holds by name the values of the secret variables that it was made with, or is nil if those are not known.
	Variables map[string]string `json:"variables,omitzero"`
}

// Object is one object of a version.
type Object struct {
	ID   string `json:"id"`
	File string `json:"file,omitempty"`
	// Digest is that of the manifest that was last applied, if it is known.
	Digest string `json:"digest,omitempty"`
	// Restart is the restart mark of its pod template.
	Restart string `json:"restart,omitempty"`
	// Revoked is true when its Manifest was dropped, since it may have held an earlier value of a secret variable.
	Revoked bool `json:"revoked,omitempty"`
	// Manifest is empty for an object that a rollback leaves alone.
	Manifest json.RawMessage `json:"manifest,omitempty"`
}

// Key is the zero key for a damaged ID.
func (o Object) Key() object.Key {
	key, _ := object.ParseID(o.ID)
	return key
}

// Same reports whether two records are of one manifest.
func (o Object) Same(other Object) bool {
	return o.ID == other.ID && (o.Digest != "" && o.Digest == other.Digest || len(o.Manifest)+len(o.Digest) == 0 && other.Digest == "" ||
		len(o.Manifest) > 0 && bytes.Equal(o.Manifest, other.Manifest))
}

// AddTo makes what must stay hidden of it known to a mask.
func (c Content) AddTo(mask *secret.Mask) {
	for _, value := range slices.AppendSeq(slices.Clone(c.Secrets), maps.Values(c.Variables)) {
		mask.Add(value)
	}
	mask.AddDerived(secret.Derived{Lines: c.Derived})
}

// SameObjects reports whether two versions have the same manifests.
func (c Content) SameObjects(other Content) bool {
	return slices.EqualFunc(c.Objects, other.Objects, Object.Same)
}

// New packs a version.
func New(header Header, content Content) (Entry, error) {
	data := tree.Encode(content)
	if len(data) > packed.MaxBytes {
		return Entry{}, fmt.Errorf("its manifests have more than %d MiB", packed.MaxBytes>>20)
	}
	v := Entry{Header: header, packed: packed.Pack(data)}
	v.Format, v.Parts = Format, (len(v.packed)+partBytes-1)/partBytes
	return v, nil
}

var errDamaged = errors.New("its content is damaged")

// Content never quotes what it cannot read.
func (v Entry) Content() (Content, error) {
	if v.Err != nil {
		return Content{}, v.Err
	}
	return Unpack(v.packed)
}

// Unpack reads a packed Content.
func Unpack(gzipped []byte) (content Content, _ error) {
	data, err := packed.Unpack(gzipped)
	if err != nil || json.Unmarshal(data, &content) != nil {
		return Content{}, errDamaged
	}
	return content, nil
}

// History is an addon's stored versions.
type History struct {
	// Versions are in the order of their numbers.
	Versions []Entry
	// Secrets holds them by number, also those of a version that was never stored whole.
	Secrets map[int][]*object.Object
}

// Content returns that of one version.
func (h History) Content(number int) (Content, error) {
	for _, v := range h.Versions {
		if v.Number == number {
			return v.Content()
		}
	}
	return Content{}, errors.New("it is not in the history")
}

// Newest is the zero Entry for an empty history.
func (h History) Newest() Entry {
	if len(h.Versions) == 0 {
		return Entry{}
	}
	return h.Versions[len(h.Versions)-1]
}

// LastHealthy returns the number of the newest version that was healthy, or 0.
func (h History) LastHealthy() int {
	for _, v := range slices.Backward(h.Versions) {
		if v.Outcome == Healthy {
			return v.Number
		}
	}
	return 0
}
