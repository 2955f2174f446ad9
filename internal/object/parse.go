package object

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"time"

	jsoniter "github.com/json-iterator/go"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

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
		ManagedFields     json.RawMessage   `json:"managedFields"`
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
	Webhooks       json.RawMessage `json:"webhooks"`
	PullSecrets    json.RawMessage `json:"imagePullSecrets"`
	BindingMode    json.RawMessage `json:"volumeBindingMode"`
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
	o.readMarks()
	if applied := o.Annotations[LastAppliedAnnotation]; applied != "" {
		o.AppliedDigest = Digest(applied)
	} else if o.Set() != "" {
		o.AppliedDigest = o.Annotations[DigestMark]
	}
	if o.Annotations[DigestMark] == "" {
		o.JSON = withoutOwnFieldRecords(data, meta.ManagedFields)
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

// withoutOwnFieldRecords cuts managedFields, which is nearly half of an object, when it tells
// of nobody but us and the writers of the status.
func withoutOwnFieldRecords(data, records []byte) []byte {
	count := func(text string) int { return bytes.Count(records, []byte(text)) }
	if len(records) == 0 || count(`"manager":`) != count(`"manager":"`+FieldManager+`"`)+count(`"subresource":"status"`) {
		return data
	}
	before, after, _ := bytes.Cut(data, records)
	return slices.Concat(before, []byte("null"), after)
}
