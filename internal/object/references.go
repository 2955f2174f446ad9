package object

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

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

// backend is how a webhook or an APIService is reached.
type backend struct {
	Service reference `json:"service"`
}

func (o *Object) addBackend(b backend) {
	if key := (Key{Service, b.Service.Namespace, b.Service.Name}); key.Name != "" && !slices.Contains(o.Backends, key) {
		o.Backends = append(o.Backends, key)
	}
}

// readReferences ignores decoding errors: the server judges a manifest's types.
func (o *Object) readReferences(h *header) {
	switch o.Kind {
	case RoleBinding, ClusterRoleBinding:
		o.readBinding(h)
	case CRD:
		o.readDefinition(h)
	case Service:
		o.Service = readService(h.Spec)
	case MutatingWebhooks, ValidatingWebhooks:
		var webhooks []struct {
			Client backend `json:"clientConfig"`
		}
		_ = Unmarshal(h.Webhooks, &webhooks)
		for _, webhook := range webhooks {
			o.addBackend(webhook.Client)
		}
	case APIService:
		var spec backend
		_ = Unmarshal(h.Spec, &spec)
		o.addBackend(spec)
	case ServiceAccount:
		var secrets []reference
		_ = Unmarshal(h.PullSecrets, &secrets)
		for _, secret := range secrets {
			o.Uses = append(o.Uses, Key{Secret, o.Namespace, secret.Name})
		}
	case PersistentVolumeClaim:
		var spec struct {
			Class  string `json:"storageClassName"`
			Volume string `json:"volumeName"`
		}
		_ = Unmarshal(h.Spec, &spec)
		o.Target = Key{Kind: StorageClass, Name: spec.Class}
		if spec.Volume != "" {
			o.Uses = []Key{{Kind: PersistentVolume, Name: spec.Volume}}
		}
	case StorageClass:
		o.BindsLate = string(h.BindingMode) == `"WaitForFirstConsumer"`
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
	default:
		o.Workload = readWorkload(o, h.Spec)
	}
}

func (o *Object) readBinding(h *header) {
	var role reference
	_ = Unmarshal(h.RoleRef, &role)
	o.Target = Key{Kind: Kind{Group: o.Kind.Group, Kind: role.Kind}, Name: role.Name}
	if o.Target.Kind != ClusterRole {
		o.Target.Namespace = o.Namespace
	}
	var subjects []reference
	_ = Unmarshal(h.Subjects, &subjects)
	for _, subject := range subjects {
		if subject.Kind == ServiceAccount.Kind {
			o.Subjects = append(o.Subjects, Key{ServiceAccount, cmp.Or(subject.Namespace, o.Namespace), subject.Name})
		}
	}
}

func (o *Object) readDefinition(h *header) {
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
		Conversion struct {
			Webhook struct {
				Client backend `json:"clientConfig"`
			} `json:"webhook"`
		} `json:"conversion"`
	}
	_ = Unmarshal(h.Spec, &spec)
	o.Defines, o.DefinesNamespaced = Kind{Group: spec.Group, Kind: spec.Names.Kind}, spec.Scope != "Cluster"
	for _, version := range spec.Versions {
		if version.Served {
			o.DefinesVersions = append(o.DefinesVersions, version.Name)
		}
	}
	o.addBackend(spec.Conversion.Webhook.Client)
}

// Replaces returns what the replaces annotation names. A name is relative to the object's namespace.
func (o *Object) Replaces() []Name {
	var names []Name
	for _, item := range o.List(ReplacesAnnotation) {
		name, valid := ParseName(item)
		if valid && name.Namespace == "" && o.Namespace != "" {
			names = append(names, Name{name.Kind, o.Namespace, name.Name})
		}
		if valid {
			names = append(names, name)
		}
	}
	return names
}

// Name is an object as a person writes it: with no group, and with its kind in lower case.
type Name struct{ Kind, Namespace, Name string }

// kindAliases are kubectl's other names for what is commonly replaced.
var kindAliases = map[string]string{
	"cj": "cronjob", "cronjobs": "cronjob", "ds": "daemonset", "daemonsets": "daemonset", "deploy": "deployment", "deployments": "deployment",
	"jobs": "job", "po": "pod", "pods": "pod", "rs": "replicaset", "replicasets": "replicaset", "rc": "replicationcontroller",
	"replicationcontrollers": "replicationcontroller", "sts": "statefulset", "statefulsets": "statefulset", "svc": "service", "services": "service",
}

// ParseName reads Kind/name or Kind/namespace/name. A group after the kind is ignored.
func ParseName(written string) (Name, bool) {
	parts := strings.Split(written, "/")
	kind, _, _ := strings.Cut(strings.ToLower(parts[0]), ".")
	kind = cmp.Or(kindAliases[kind], kind)
	switch {
	case slices.Contains(parts, ""):
	case len(parts) == 2:
		return Name{Kind: kind, Name: parts[1]}, true
	case len(parts) == 3:
		return Name{kind, parts[1], parts[2]}, true
	}
	return Name{}, false
}

// AsName returns the key as a person would write it.
func (k Key) AsName() Name { return Name{strings.ToLower(k.Kind.Kind), k.Namespace, k.Name} }
