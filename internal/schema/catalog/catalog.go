// Package catalog knows which kinds a server serves.
package catalog

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/addonmanager/addon-manager/internal/object"
)

// Resource is one served version of a kind.
type Resource struct {
	Kind       object.Kind
	Version    string
	Plural     string
	Namespaced bool
	// Stored is false for kinds such as reviews and metrics, which cannot be listed and deleted.
	Stored bool
}

// GVK returns the kind with its version.
func (r Resource) GVK() schema.GroupVersionKind { return r.Kind.WithVersion(r.Version) }

// Resources that every server has.
var (
	ConfigMaps  = Resource{object.ConfigMap, "v1", "configmaps", true, true}
	DaemonSets  = Resource{object.DaemonSet, "v1", "daemonsets", true, true}
	Events      = Resource{object.Event, "v1", "events", true, true}
	Leases      = Resource{object.Kind{Group: "coordination.k8s.io", Kind: "Lease"}, "v1", "leases", true, true}
	Nodes       = Resource{object.Node, "v1", "nodes", false, true}
	Pods        = Resource{object.Pod, "v1", "pods", true, true}
	Secrets     = Resource{object.Secret, "v1", "secrets", true, true}
	ReplicaSets = Resource{object.ReplicaSet, "v1", "replicasets", true, true}
)

// Catalog is what discovery found. It is not changed once it is shared.
type Catalog struct {
	kinds map[object.Kind][]Resource
	// all is sorted once, since every plan searches it.
	all []Resource
	// Failed lists the API versions whose discovery failed.
	Failed []schema.GroupVersion
}

// New makes a catalog. Of one kind's versions, the first is the preferred.
func New(resources []Resource, failed []schema.GroupVersion) *Catalog {
	c := &Catalog{kinds: map[object.Kind][]Resource{}, Failed: failed}
	for _, r := range resources {
		if r.Stored && len(c.kinds[r.Kind]) == 0 {
			c.all = append(c.all, r)
		}
		c.kinds[r.Kind] = append(c.kinds[r.Kind], r)
	}
	slices.SortFunc(c.all, func(a, b Resource) int { return strings.Compare(a.Kind.String(), b.Kind.String()) })
	return c
}

// Find returns the resource of exactly this group, version and kind.
func (c *Catalog) Find(gvk schema.GroupVersionKind) (Resource, bool) {
	for _, r := range c.kinds[gvk.GroupKind()] {
		if r.Version == gvk.Version {
			return r, true
		}
	}
	return Resource{}, false
}

// Preferred returns the version of a kind that the server prefers.
func (c *Catalog) Preferred(kind object.Kind) (Resource, bool) {
	if versions := c.kinds[kind]; len(versions) > 0 {
		return versions[0], true
	}
	return Resource{}, false
}

// All returns the preferred version of every stored kind, in a fixed order.
func (c *Catalog) All() []Resource { return slices.Clone(c.all) }

// Versions returns every version of every kind, in no order.
func (c *Catalog) Versions() []Resource {
	return slices.Concat(slices.Collect(maps.Values(c.kinds))...)
}

// Named returns the stored kinds of this name in any group, whatever the case.
func (c *Catalog) Named(name string) []Resource {
	return slices.DeleteFunc(c.All(), func(r Resource) bool { return !strings.EqualFold(r.Kind.Kind, name) })
}

// GroupFailed reports whether some version of the group could not be discovered.
func (c *Catalog) GroupFailed(group string) bool {
	return slices.ContainsFunc(c.Failed, func(gv schema.GroupVersion) bool { return gv.Group == group })
}

// Excusing returns the catalog with the failures of some groups forgotten.
func (c *Catalog) Excusing(groups []string) *Catalog {
	failed := slices.DeleteFunc(slices.Clone(c.Failed), func(gv schema.GroupVersion) bool { return slices.Contains(groups, gv.Group) })
	return &Catalog{kinds: c.kinds, all: c.all, Failed: failed}
}

// WhyUnserved explains a version that Find does not know, with the one to use instead.
func (c *Catalog) WhyUnserved(gvk schema.GroupVersionKind) string {
	if slices.Contains(c.Failed, gvk.GroupVersion()) {
		return fmt.Sprintf("discovery of %s failed: its API service is not available", gvk.GroupVersion())
	}
	why := fmt.Sprintf("the server does not serve %s in %s", gvk.Kind, gvk.GroupVersion())
	if served, found := c.Preferred(object.Current(gvk.GroupKind())); found {
		return fmt.Sprintf("%s; use %s", why, served.GVK().GroupVersion())
	}
	if alike := c.Named(gvk.Kind); len(alike) > 0 {
		return fmt.Sprintf("%s; it serves %s in %s", why, alike[0].Kind.Kind, alike[0].GVK().GroupVersion())
	}
	return why + "; check the spelling, or add its CustomResourceDefinition"
}

// contents is what a catalog is made from.
type contents struct {
	Resources []Resource
	Failed    []schema.GroupVersion
}

// MarshalBinary is for sending it to another process.
func (c *Catalog) MarshalBinary() ([]byte, error) {
	return json.Marshal(contents{c.Versions(), c.Failed})
}

// UnmarshalBinary is for receiving it.
func (c *Catalog) UnmarshalBinary(data []byte) error {
	var received contents
	err := json.Unmarshal(data, &received)
	*c = *New(received.Resources, received.Failed)
	return err
}
