// Package memory is the stored form of all that a chart's output rests on besides its files and values.
// With it, the same files give the same objects in every process.
package memory

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/packed"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Version is the newest format. Fields may be added within a version. In version 1 every result has a Site.
const Version = 2

// Label names the set on each Secret that holds a memory.
const Label = object.Prefix + "memory-of"

const (
	dataKey    = "memory.json.gz"
	secretType = object.Prefix + "memory"
)

// Memory is that of one release.
type Memory struct {
	Version int    `json:"version"`
	Addon   string `json:"addon"`
	// Chart and Values are the digests of what was last rendered.
	Chart  string `json:"chart"`
	Values string `json:"values"`
	// ValuesWritten is Values with secret variables counted by name.
	ValuesWritten string `json:"valuesWritten,omitempty"`
	// Revision and Upgrade are what .Release says, until the next version.
	Revision int  `json:"revision"`
	Upgrade  bool `json:"upgrade,omitempty"`
	// Objects is the digest of the last output, for a chart that asks for those two or has Results.
	Objects string `json:"objects,omitempty"`
	// Results has one for each call of the last render, in their order, and then the unused ones.
	Results []Result `json:"results,omitempty"`
	// Traced is the fingerprint of where they landed. It is "" if they have no Places yet.
	Traced string `json:"traced,omitempty"`
	// Lookups holds by ID what lookup saw of the chart's own objects, until the next version. null is an absent one.
	Lookups map[string]tree.Map `json:"lookups,omitempty"`
	// Pins holds the texts that Helm had installed, by the digest of the place and of the text that we render there.
	Pins map[string]string `json:"pins,omitempty"`
	// Certificates lists those that the objects held at the last render.
	Certificates []Certificate `json:"certificates,omitempty"`
	// Renew holds the IDs of those that a person wants renewed now.
	Renew []string `json:"renew,omitempty"`
	// Keys holds the keys of the authorities that were made in place of Helm's, whose keys are lost.
	Keys []string `json:"keys,omitempty"`
}

// Result is what a function returned that would return something else the next time.
type Result struct {
	// Call is the digest of the function and its arguments.
	Call string `json:"call"`
	// Site is the digest of the line that called it, which is all that version 1 knows of its place.
	Site     string          `json:"site,omitempty"`
	Function string          `json:"function,omitempty"`
	Value    json.RawMessage `json:"value"`
	Places   []Place         `json:"places,omitempty"`
	// Unused is true for one that is kept in case its places come back.
	Unused bool `json:"unused,omitempty"`
}

// Place is where a result landed.
type Place struct {
	// Field is the digest of the object and the path.
	Field string `json:"field"`
	Role  Role   `json:"role,omitempty"`
	// Near holds for each side the digests of the words there, which tell apart the values in one field.
	Near []string `json:"near,omitempty"`
}

// Role is the sort of a place, or "" for any other field.
type Role string

// The roles.
const (
	InSecret        Role = "secret"
	InName          Role = "name"
	InPodAnnotation Role = "pod"
	// Checksum is that of a whole document, wherever it goes.
	Checksum Role = "checksum"
	// Mixed is a word that depends on several results.
	Mixed Role = "mixed"
)

// IsWeak is true for a place that unrelated results have in common.
func (r Role) IsWeak() bool { return r == InPodAnnotation || r == Checksum || r == Mixed }

// SetVersion chooses the oldest format that holds it. A release that knows only version 1 can then still lead.
func (m *Memory) SetVersion() {
	m.Version = 1
	if len(m.Keys) > 0 || slices.ContainsFunc(m.Results, func(r Result) bool { return r.Site == "" }) {
		m.Version = Version
	}
}

// ID names the memory of a release within its set.
func ID(namespace, release string) string { return object.Digest(namespace, release) }

// Encode returns the JSON, which is the same for equal memories.
func (m *Memory) Encode() []byte { return tree.Encode(m) }

// Clone returns a deep copy.
func (m *Memory) Clone() *Memory {
	clone, _ := Decode(m.Encode())
	return clone
}

// Decode never quotes its input.
func Decode(data []byte) (*Memory, error) {
	var m Memory
	switch err := json.Unmarshal(data, &m); {
	case m.Version > Version:
		return nil, fmt.Errorf("it has the format %d, which needs a newer addon-manager", m.Version)
	case err != nil || m.Version == 0:
		return nil, errDamaged
	}
	return &m, nil
}

var errDamaged = errors.New("its content is damaged")

// From decodes a Secret.
func From(secret *object.Object) (*Memory, error) {
	gzipped, err := base64.StdEncoding.DecodeString(tree.String(secret.Tree(), "data", dataKey))
	if err != nil {
		return nil, errDamaged
	}
	data, err := packed.Unpack(gzipped)
	if err != nil {
		return nil, errDamaged
	}
	return Decode(data)
}

// Secret returns the object that holds the memory.
func (m *Memory) Secret(name, set string) tree.Map {
	return tree.Map{
		"apiVersion": "v1", "kind": object.Secret.Kind, "type": secretType,
		"metadata": tree.Map{"name": name, "labels": tree.Map{Label: set}},
		"data":     tree.Map{dataKey: base64.StdEncoding.EncodeToString(packed.Pack(m.Encode()))},
	}
}

// Update is a memory that must be stored before anything that was rendered with it is applied.
type Update struct {
	ID   string
	Next *Memory
	// Base is the Secret that it was made from, or nil.
	Base *object.Object
}

// MarshalBinary is for sending it to another process.
func (m *Memory) MarshalBinary() ([]byte, error) { return m.Encode(), nil }

// UnmarshalBinary is for receiving it.
func (m *Memory) UnmarshalBinary(data []byte) error { return json.Unmarshal(data, m) }
