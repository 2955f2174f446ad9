package object

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"time"

	jsoniter "github.com/json-iterator/go"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/addonmanager/addon-manager/internal/tree"
)

// Object is a manifest or a live object: its JSON, and the facts that decisions rest on.
// It is never changed once it is shared, so a pointer stands for one version.
type Object struct {
	Key
	Version string
	JSON    []byte

	Labels map[string]string
	// Annotations lacks the last-applied annotation, which is large and read on demand.
	Annotations map[string]string
	// AppliedDigest is the digest of the manifest that was last applied, or "".
	AppliedDigest string

	UID             string
	ResourceVersion string
	Generation      int64
	Created         time.Time
	Deleting        bool
	Finalizers      []string
	// ControllerUID is the owner that controls the object, or "".
	ControllerUID string

	// Workload is set when the object has a pod template.
	Workload *Workload
	// Subjects are a binding's service accounts.
	Subjects []Key
	// Target is what an autoscaler scales, a binding grants or an event is about.
	Target Key
	// Defines is the kind that a CRD defines, with its scope and served versions.
	Defines           Kind
	DefinesNamespaced bool
	DefinesVersions   []string
	// Health is known for live objects only.
	Health Health
	// Placement is known for live pods only.
	Placement *Placement

	marked bool
}

// Health is what an object's own status says.
type Health struct {
	Healthy bool
	// Observed is false until a controller has seen the present spec.
	Observed bool
	// Finished is true for a Job or pod that has ended.
	Finished bool
	// Failed is true for a Job or CRD that will not become healthy.
	Failed                 bool
	Wanted, Ready, Updated int
	Message                string
}

// Placement says where a pod runs or waits.
type Placement struct {
	// Node is the pod's node, or the node that a DaemonSet made it for.
	Node      string
	Scheduled bool
	Parked    bool
}

// Sections are the parts of an object that Parse has found but not decoded.
type Sections struct {
	Spec, Status []byte
}

// fast decodes headers several times as quickly as encoding/json, mostly by skipping.
var fast = jsoniter.Config{CaseSensitive: true}.Froze()

// Unmarshal decodes part of an object into a struct. Field names match exactly.
func Unmarshal[T any](data []byte, into *T) error {
	if len(data) == 0 {
		return nil
	}
	return fast.Unmarshal(data, into)
}

type reference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

func (r reference) key() Key {
	kind := schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind()
	return Key{Kind: Current(kind), Namespace: r.Namespace, Name: r.Name}
}

type header struct {
	Metadata struct {
		Name              string            `json:"name"`
		Namespace         string            `json:"namespace"`
		UID               string            `json:"uid"`
		ResourceVersion   string            `json:"resourceVersion"`
		Generation        int64             `json:"generation"`
		CreationTimestamp string            `json:"creationTimestamp"`
		DeletionTimestamp string            `json:"deletionTimestamp"`
		Finalizers        []string          `json:"finalizers"`
		Labels            map[string]string `json:"labels"`
		Annotations       map[string]string `json:"annotations"`
		OwnerReferences   []struct {
			UID        string `json:"uid"`
			Controller bool   `json:"controller"`
		} `json:"ownerReferences"`
	} `json:"metadata"`
	Spec           json.RawMessage `json:"spec"`
	Status         json.RawMessage `json:"status"`
	Subjects       json.RawMessage `json:"subjects"`
	RoleRef        json.RawMessage `json:"roleRef"`
	InvolvedObject json.RawMessage `json:"involvedObject"`
}

// Parse reads the facts out of an object's JSON, which it keeps. The kind is given because
// the items of a list do not carry theirs.
func Parse(gvk schema.GroupVersionKind, data []byte) (*Object, Sections, error) {
	var h header
	if err := Unmarshal(data, &h); err != nil {
		// The decoder's message quotes the input, which may be a Secret.
		return nil, Sections{}, errors.New("its metadata has a value of the wrong type")
	}
	meta := h.Metadata
	o := &Object{
		Key:             Key{Kind: Current(gvk.GroupKind()), Namespace: meta.Namespace, Name: meta.Name},
		Version:         gvk.Version,
		JSON:            data,
		Labels:          meta.Labels,
		Annotations:     meta.Annotations,
		UID:             meta.UID,
		ResourceVersion: meta.ResourceVersion,
		Generation:      meta.Generation,
		Deleting:        meta.DeletionTimestamp != "",
		Finalizers:      meta.Finalizers,
	}
	if meta.CreationTimestamp != "" {
		o.Created, _ = time.Parse(time.RFC3339, meta.CreationTimestamp)
	}
	o.marked = o.Annotations[ObjectMark] == o.ID()
	if applied := o.Annotations[LastAppliedAnnotation]; applied != "" {
		o.AppliedDigest = Digest(applied)
	} else {
		o.AppliedDigest = o.mark(DigestMark)
	}
	delete(o.Annotations, LastAppliedAnnotation)
	for _, owner := range meta.OwnerReferences {
		if owner.Controller {
			o.ControllerUID = owner.UID
		}
	}
	o.readReferences(&h)
	return o, Sections{Spec: h.Spec, Status: h.Status}, nil
}

// readReferences ignores decoding errors: the server judges a manifest's types.
func (o *Object) readReferences(h *header) {
	switch o.Kind {
	case RoleBinding, ClusterRoleBinding:
		var role reference
		_ = Unmarshal(h.RoleRef, &role)
		o.Target = Key{Kind: Kind{Group: o.Kind.Group, Kind: role.Kind}, Name: role.Name}
		if o.Target.Kind != ClusterRole {
			o.Target.Namespace = o.Namespace
		}
		var subjects []reference
		_ = Unmarshal(h.Subjects, &subjects)
		for _, subject := range subjects {
			if subject.Namespace == "" {
				subject.Namespace = o.Namespace
			}
			if subject.Kind == ServiceAccount.Kind {
				o.Subjects = append(o.Subjects, subject.key())
			}
		}
	case Autoscaler:
		var spec struct {
			Target reference `json:"scaleTargetRef"`
		}
		_ = Unmarshal(h.Spec, &spec)
		spec.Target.Namespace = o.Namespace
		o.Target = spec.Target.key()
	case Event:
		var about reference
		_ = Unmarshal(h.InvolvedObject, &about)
		o.Target = about.key()
	case CRD:
		var spec struct {
			Group string `json:"group"`
			Scope string `json:"scope"`
			Names struct {
				Kind string `json:"kind"`
			} `json:"names"`
			Versions []struct {
				Name   string `json:"name"`
				Served bool   `json:"served"`
			} `json:"versions"`
		}
		_ = Unmarshal(h.Spec, &spec)
		o.Defines, o.DefinesNamespaced = Kind{Group: spec.Group, Kind: spec.Names.Kind}, spec.Scope != "Cluster"
		for _, version := range spec.Versions {
			if version.Served {
				o.DefinesVersions = append(o.DefinesVersions, version.Name)
			}
		}
	case Service:
	default:
		o.Workload = readWorkload(o, h.Spec)
	}
}

// GVK returns the kind with the version that the JSON is in.
func (o *Object) GVK() schema.GroupVersionKind { return o.Kind.WithVersion(o.Version) }

// Tree decodes the object afresh, so the caller may change the result.
func (o *Object) Tree() tree.Map {
	m, err := tree.Decode(o.JSON)
	if err != nil || m == nil {
		m = tree.Map{}
	}
	m["apiVersion"], m["kind"] = o.GVK().ToAPIVersionAndKind()
	return m
}

// LastApplied decodes a live object's last-applied annotation. It is nil when there is none.
func LastApplied(live tree.Map) tree.Map {
	applied, _ := tree.Decode([]byte(tree.String(live, "metadata", "annotations", LastAppliedAnnotation)))
	return applied
}

// AppliedToItself reports whether the object has a last-applied annotation that was not copied from another.
func (o *Object) AppliedToItself() bool {
	if o.AppliedDigest == "" {
		return false
	}
	applied := LastApplied(o.Tree())
	return tree.String(applied, "kind") == o.Kind.Kind && tree.String(applied, "metadata", "name") == o.Name &&
		(o.Namespace == "" || cmp.Or(tree.String(applied, "metadata", "namespace"), o.Namespace) == o.Namespace)
}

// Contains reports whether this is the Namespace or the CRD of another object.
func (o *Object) Contains(key Key) bool {
	return o.Kind == Namespace && key.Namespace == o.Name || o.Kind == CRD && key.Kind == o.Defines
}

// List splits an annotation that holds comma-separated items.
func (o *Object) List(annotation string) []string {
	var items []string
	for item := range strings.SplitSeq(o.Annotations[annotation], ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
