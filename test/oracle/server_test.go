package oracle

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// seconds is simulated time, from the start of a history.
type seconds int

const never seconds = 1 << 30

// epoch is when the clock of a synctest bubble starts.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func (s seconds) duration() time.Duration { return time.Duration(s) * time.Second }
func (s seconds) stamp() string           { return epoch.Add(s.duration()).Format(time.RFC3339) }

const namespace = "kube-system"

var (
	// A Widget stands for a whole application, and has a Ready condition.
	widgetKind = object.Kind{Group: "example.com", Kind: "Widget"}
	// A Gadget has a finalizer that only its own operator clears.
	gadgetKind = object.Kind{Group: "example.com", Kind: "Gadget"}
)

// served is short, because every plan searches it for the whitelist.
var served = catalog.New(append(
	slices.DeleteFunc(catalog.BuiltIn(catalog.NewestMinor, nil).All(), func(r catalog.Resource) bool {
		return !slices.Contains([]object.Kind{
			object.ConfigMap, object.DaemonSet, object.Deployment, object.Pod, object.ReplicationController,
			object.Job, object.PersistentVolumeClaim, object.Secret,
			object.RoleBinding, object.Service, object.ServiceAccount, object.ValidatingWebhooks,
		}, r.Kind)
	}),
	catalog.Resource{Kind: widgetKind, Version: "v1", Plural: "widgets", Namespaced: true, Stored: true},
	catalog.Resource{Kind: gadgetKind, Version: "v1", Plural: "gadgets", Namespaced: true, Stored: true},
), nil)

// resource is a stored object. The simulation reads its body, and never the product's facts about it.
type resource struct {
	object.Key
	app  string
	uid  string
	body tree.Map
	// encoded is the body, which lacks the status.
	encoded    []byte
	status     string
	generation int64
	changed    seconds
	deleting   bool
	parsed     *object.Object

	// controller is set for a Deployment or DaemonSet.
	controller *controller
	job        *job
	// knows is the password with which the data in a claim was made, or "" while it is empty.
	knows string
}

// appOf relies on every name starting with that of its application.
func appOf(name string) string {
	app, _, _ := strings.Cut(name, "-")
	return app
}

func parse(kind object.Kind, data []byte) *object.Object {
	o, err := health.Parse(kind.WithVersion("v1"), data)
	if err != nil {
		panic(fmt.Sprintf("%v: %s", err, data))
	}
	return o
}

func (r *resource) object() *object.Object {
	if r.parsed == nil {
		data := r.encoded
		if r.status != "" {
			data = slices.Concat(data[:len(data)-1], []byte(`,"status":`+r.status+`}`))
		}
		r.parsed = parse(r.Kind, data)
	}
	return r.parsed
}

func (r *resource) setStatus(status string) (changed bool) {
	if r.status == status {
		return false
	}
	r.status, r.parsed = status, nil
	return true
}

func (r *resource) address() string { return tree.String(r.body, "spec", "clusterIP") }

func (c *cluster) find(kind object.Kind, name string) *resource {
	for _, r := range c.resources {
		if r.Name == name && r.Kind == kind {
			return r
		}
	}
	return nil
}

// get returns an object as the server shows it, or nil.
func (c *cluster) get(kind object.Kind, name string) *object.Object {
	if r := c.find(kind, name); r != nil {
		return r.object()
	}
	return nil
}

func (c *cluster) nextID() string {
	c.ids++
	return strconv.Itoa(c.ids)
}

// addressHolder returns the Service that has the address for which a new one asks, or nil.
func (c *cluster) addressHolder(address string) *resource {
	for _, r := range c.resources {
		if r.Kind == object.Service && r.address() == address {
			return r
		}
	}
	return nil
}

func validate(key object.Key, body tree.Map) error {
	if replicas, _ := tree.Get(body, "spec", "replicas").(int64); replicas < 0 {
		return invalid(key, "spec.replicas", "must be greater than or equal to 0")
	}
	return nil
}

func invalid(key object.Key, path, why string) error {
	return apierrors.NewInvalid(key.Kind, key.Name, field.ErrorList{field.Invalid(field.NewPath(path), field.OmitValueType{}, why)})
}

func (c *cluster) create(key object.Key, body tree.Map) (*resource, error) {
	if err := validate(key, body); err != nil {
		return nil, err
	}
	id := c.nextID()
	if key.Kind == object.Service {
		switch address := tree.String(body, "spec", "clusterIP"); {
		case address == "":
			tree.Set(body, fmt.Sprintf("10.97.%d.%d", c.ids/250, c.ids%250+1), "spec", "clusterIP")
		case c.addressHolder(address) != nil:
			return nil, invalid(key, "spec.clusterIPs", "failed to allocate IP "+address+": provided IP is already allocated")
		}
	}
	r := &resource{Key: key, app: appOf(key.Name), uid: "uid-" + id}
	tree.Set(body, r.uid, "metadata", "uid")
	tree.Set(body, c.now.stamp(), "metadata", "creationTimestamp")
	switch key.Kind {
	case object.Deployment, object.DaemonSet:
		r.controller, r.status = &controller{}, "{}"
	case object.Job:
		r.job, r.status = c.newJob(body), "{}"
	case object.PersistentVolumeClaim:
		r.status = `{"phase":"Bound"}`
	}
	c.resources = append(c.resources, r)
	c.store(r, body)
	return r, nil
}

func (c *cluster) update(r *resource, body tree.Map) error {
	if err := validate(r.Key, body); err != nil {
		return err
	}
	if r.job != nil && specChanges(r.body, body) {
		return invalid(r.Key, "spec.template", "field is immutable")
	}
	delete(body, "status")
	c.store(r, body)
	return nil
}

func specChanges(before, after tree.Map) bool {
	return len(tree.MergePatch(tree.MapAt(before, "spec"), tree.MapAt(after, "spec"))) > 0
}

func (c *cluster) store(r *resource, body tree.Map) {
	if r.body == nil || specChanges(r.body, body) {
		r.generation++
		r.changed = c.now
		if r.controller != nil {
			r.controller.read(tree.MapAt(body, "spec"))
		}
	}
	for key := range tree.MapAt(body, "stringData") {
		tree.Set(body, base64.StdEncoding.EncodeToString([]byte(tree.String(body, "stringData", key))), "data", key)
	}
	delete(body, "stringData")
	if r.Kind == object.DaemonSet {
		tree.Set(body, strconv.Itoa(r.controller.templateGeneration), "metadata", "annotations", "deprecated.daemonset.template.generation")
	}
	tree.Set(body, r.generation, "metadata", "generation")
	tree.Set(body, c.nextID(), "metadata", "resourceVersion")
	r.body, r.encoded, r.parsed = body, tree.Encode(body), nil
}

func (c *cluster) delete(r *resource) {
	if tree.Get(r.body, "metadata", "finalizers") == nil {
		c.remove(r)
		return
	}
	tree.Set(r.body, c.now.stamp(), "metadata", "deletionTimestamp")
	c.store(r, r.body)
	r.deleting, r.changed = true, c.now
}

func (c *cluster) remove(r *resource) {
	c.resources = slices.DeleteFunc(slices.Clone(c.resources), func(other *resource) bool { return other == r })
	for _, p := range c.pods {
		if p.owner == r {
			c.terminate(p)
		}
	}
}

// applyPatch applies a JSON merge patch in place.
func applyPatch(body, patch tree.Map) {
	for key, value := range patch {
		inner, isMap := value.(tree.Map)
		switch {
		case value == nil:
			delete(body, key)
		case isMap:
			if tree.MapAt(body, key) == nil {
				body[key] = tree.Map{}
			}
			applyPatch(tree.MapAt(body, key), inner)
		default:
			body[key] = value
		}
	}
}
