// Package applied is the stored form of the version in force: the manifests to which an addon is
// repaired while its files cannot be used. All addons of a set share a few Secrets, so that a first
// sync makes no request for each.
package applied

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/stored/packed"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Format is the one that this release writes. Fields may be added within a format.
const Format = 1

// Label names the set on each of the Secrets.
const Label = object.Prefix + "applied-of"

const (
	secretType = object.Prefix + "applied"
	dataKey    = "parts.json"
	// secretBytes is what one Secret holds, and partBytes leaves room for the base64 of JSON.
	secretBytes, partBytes = 960 << 10, 680 << 10
)

// Header says what a Copy is of.
type Header struct {
	Addon string `json:"addon"`
	// Digest is the record's InForce. A copy with another one is out of date, and is not used.
	Digest string `json:"digest"`
	// Chart lets the addon keep its release when the ledger is lost. It does not say whether that is installed.
	Chart ledger.Chart `json:"chart,omitzero"`
}

// Copy holds the manifests of one addon.
type Copy struct {
	Header
	packed func() []byte
}

// New returns a copy that is made and packed when it is first needed.
func New(header Header, content func() history.Content) *Copy {
	return &Copy{header, sync.OnceValue(func() []byte { return packed.Pack(tree.Encode(content())) })}
}

// Pack does that now, so that the copy no longer refers to what it was made of.
func (c *Copy) Pack() { c.packed() }

// Content never quotes what it cannot read.
func (c *Copy) Content() (history.Content, error) { return history.Unpack(c.packed()) }

// part is a copy, or a piece of a large one.
type part struct {
	Format int `json:"version"`
	Header
	// Sum tells the pieces of two copies apart.
	Sum    string `json:"sum"`
	Number int    `json:"part"`
	Data   []byte `json:"data"`
}

type partID struct {
	Header
	sum    string
	number int
}

func (p part) id() partID { return partID{p.Header, p.Sum, p.Number} }

func (p part) size() int {
	return len(p.Data)*4/3 + len(p.Addon) + len(p.Chart.Name) + len(p.Chart.Path) + 400
}

func (c *Copy) parts() (parts []part) {
	sum := object.Digest(string(c.packed()))
	for data := range slices.Chunk(c.packed(), partBytes) {
		parts = append(parts, part{Format, c.Header, sum, len(parts) + 1, data})
	}
	return parts
}

// Secret is one of the Secrets, without its data.
type Secret struct {
	*object.Object
	parts []partID
	bytes int
}

// From returns the Secrets, and by addon the whole copies in them. After a crash, an addon may have several.
func From(objects []*object.Object) (secrets []Secret, copies map[string][]*Copy) {
	pieces := map[partID][]byte{}
	for _, o := range objects {
		var decoded struct{ Data map[string][]byte }
		var parts []part
		// What cannot be read is made again from the files.
		if json.Unmarshal(o.JSON, &decoded) != nil || json.Unmarshal(decoded.Data[dataKey], &parts) != nil {
			parts = nil
		}
		secret := Secret{Object: new(*o)}
		secret.JSON = nil
		for _, p := range parts {
			if p.Format == Format {
				pieces[p.id()] = p.Data
			}
			secret.parts, secret.bytes = append(secret.parts, p.id()), secret.bytes+p.size()
		}
		secrets = append(secrets, secret)
	}
	copies = map[string][]*Copy{}
	for id := range pieces {
		var data []byte
		for next := id; id.number == 1 && pieces[next] != nil; next.number++ {
			data = append(data, pieces[next]...)
		}
		if object.Digest(string(data)) == id.sum {
			copies[id.Addon] = append(copies[id.Addon], &Copy{id.Header, func() []byte { return data }})
		}
	}
	return secrets, copies
}

// Holds reports whether the Secrets hold just these copies.
func Holds(stored []Secret, copies []*Copy) bool {
	missing, remove := compare(stored, copies)
	return len(missing)+len(remove) == 0
}

// compare returns the parts to store, and the Secrets to delete. A Secret that is well filled stays while all of it is wanted.
func compare(stored []Secret, copies []*Copy) (all []part, remove []Secret) {
	missing := sets.New[partID]()
	for _, c := range copies {
		for _, p := range c.parts() {
			all = append(all, p)
			missing.Insert(p.id())
		}
	}
	var small []Secret
	for _, secret := range stored {
		if len(secret.parts) == 0 || !missing.HasAll(secret.parts...) {
			remove = append(remove, secret)
			continue
		}
		missing.Delete(secret.parts...)
		if secret.bytes < secretBytes/2 {
			small = append(small, secret)
		}
	}
	if len(missing) > 0 {
		for _, secret := range small {
			missing.Insert(secret.parts...)
		}
		remove = append(remove, small...)
	}
	return slices.DeleteFunc(all, func(p part) bool { return !missing.Has(p.id()) }), remove
}

// Rewrite returns the Secrets to create, and then to delete, so that just these copies are stored.
func Rewrite(stored []Secret, copies []*Copy, prefix, set string) (create []tree.Map, remove []Secret) {
	all, remove := compare(stored, copies)
	for len(all) > 0 {
		count, size := 1, all[0].size()
		for ; count < len(all) && size+all[count].size() <= secretBytes; count++ {
			size += all[count].size()
		}
		create = append(create, tree.Map{
			"apiVersion": "v1", "kind": object.Secret.Kind, "type": secretType,
			"metadata": tree.Map{"generateName": prefix + "-applied-", "labels": tree.Map{Label: set}},
			"data":     tree.Map{dataKey: base64.StdEncoding.EncodeToString(tree.Encode(all[:count]))},
		})
		all = all[count:]
	}
	return create, remove
}
