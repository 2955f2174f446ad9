package oracle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// The images that do not work.
const (
	missingImage  = "missing"
	crashingImage = "crashing"
)

// template is a pod template, as the cluster understands it.
type template struct {
	hash         string
	labels       tree.Map
	labelsJSON   string
	specJSON     string
	image        string
	config       string
	account      string
	hostPort     int64
	crashes      bool
	tolerant     bool
	fitsNoNode   bool
	hasScheduler bool

	claim, passwordSecret string
}

func readTemplate(written tree.Map) *template {
	spec, labels := tree.MapAt(written, "spec"), tree.MapAt(written, "metadata", "labels")
	t := &template{
		labels: labels, labelsJSON: members(labels), specJSON: members(spec),
		image:        tree.String(spec, "containers", "0", "image"),
		config:       tree.String(spec, "volumes", "0", "configMap", "name"),
		account:      tree.String(spec, "serviceAccountName"),
		tolerant:     spec["tolerations"] != nil,
		fitsNoNode:   tree.String(spec, "nodeSelector", "kubernetes.io/os") != "linux",
		hasScheduler: spec["schedulerName"] == nil,
	}
	t.hostPort, _ = tree.Get(spec, "containers", "0", "ports", "0", "hostPort").(int64)
	t.passwordSecret = tree.String(spec, "containers", "0", "env", "0", "valueFrom", "secretKeyRef", "name")
	for _, volume := range tree.ListAt(spec, "volumes") {
		t.claim = cmp.Or(t.claim, tree.String(volume, "persistentVolumeClaim", "claimName"))
	}
	t.crashes = t.image == crashingImage
	t.hash = object.Digest(t.labelsJSON, t.specJSON, string(tree.Encode(tree.Get(written, "metadata", "annotations"))))[:6]
	return t
}

// members encodes an object without its braces, so that more can be put beside them.
func members(m tree.Map) string {
	data := tree.Encode(m)
	return string(data[1 : len(data)-1])
}

func (t *template) fits(n *node) bool { return !t.fitsNoNode && (t.tolerant || !n.tainted) }

type pod struct {
	*template
	name       string
	owner      *resource
	generation int
	// node is where it runs or, for a DaemonSet's, where it is meant to.
	node               *node
	scheduled, started bool
	ready              bool
	created, since     seconds
	startsAt, endsAt   seconds
	// startedWith is the setting that its ConfigMap had then.
	startedWith string
	parsed      *object.Object
}

func (p *pod) ending() bool { return p.endsAt != never }

// serves is what the oracle calls Ready. A crash-looping pod's moment serves nobody.
func (p *pod) serves() bool { return p.ready && !p.crashes && !p.ending() }

func (c *cluster) addPod(owner *resource, n *node) {
	p := &pod{
		template: owner.controller.template, name: owner.Name + "-p" + c.nextID(), owner: owner, node: n,
		generation: owner.controller.templateGeneration, created: c.now, since: c.now, startsAt: never, endsAt: never,
	}
	c.pods, c.dirty = append(c.pods, p), true
}

func (c *cluster) terminate(p *pod) {
	if p.ending() {
		return
	}
	p.endsAt, p.parsed, c.dirty = c.now, nil, true
	if p.started {
		p.endsAt += c.stopTakes
	}
}

// runPods is the scheduler and the kubelets.
func (c *cluster) runPods() {
	count := len(c.pods)
	c.pods = slices.DeleteFunc(c.pods, func(p *pod) bool { return p.endsAt <= c.now && (!p.scheduled || !p.node.silent) })
	c.dirty = c.dirty || len(c.pods) < count
	for _, p := range c.pods {
		before := *p
		if !p.scheduled && p.hasScheduler && !p.ending() {
			c.schedule(p)
		}
		alive := p.scheduled && !p.node.silent
		if alive && p.startsAt == never && !p.ending() && c.canStart(p) {
			c.launch(p)
		}
		p.started = p.started || alive && !p.ending() && p.startsAt <= c.now
		p.ready = alive && p.started && (!p.crashes || c.now%c.crashPeriod < c.crashMoment)
		if p.ready != before.ready {
			p.since = c.now
		}
		if p.ready != before.ready || p.started != before.started || p.scheduled != before.scheduled {
			p.parsed, c.dirty = nil, true
		}
	}
}

func (c *cluster) schedule(p *pod) {
	if p.owner.Kind == object.Deployment {
		if fitting := slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.silent || !p.fits(n) }); len(fitting) > 0 {
			p.node, p.scheduled = pick(c.random, fitting...), true
		}
		return
	}
	p.scheduled = p.hostPort == 0 || !slices.ContainsFunc(c.pods, func(other *pod) bool {
		return other.scheduled && other.node == p.node && other.hostPort == p.hostPort
	})
}

func (c *cluster) canStart(p *pod) bool {
	return p.image != missingImage && c.setting(p.template) != badSetting && c.canOpenData(p) &&
		(p.config == "" || c.find(object.ConfigMap, p.config) != nil) &&
		(p.account == "" || c.find(object.ServiceAccount, p.account) != nil)
}

func ownerReference(kind, name, uid string) string {
	return `"ownerReferences":[{"apiVersion":"apps/v1","kind":"` + kind + `","name":"` + name + `","uid":"` + uid + `","controller":true}]`
}

func (p *pod) object() *object.Object {
	if p.parsed != nil {
		return p.parsed
	}
	var b strings.Builder
	fmt.Fprintf(&b, `{"metadata":{"name":%q,"uid":%[1]q,"namespace":%q,"creationTimestamp":%q,`, p.name, namespace, p.created.stamp())
	if p.ending() {
		fmt.Fprintf(&b, `"deletionTimestamp":%q,`, p.endsAt.stamp())
	}
	if p.owner.Kind == object.Deployment {
		fmt.Fprintf(&b, `%s,"labels":{%s,"pod-template-hash":%q}},"spec":{`,
			ownerReference("ReplicaSet", p.owner.Name+"-"+p.hash, p.owner.uid+"-"+p.hash), p.labelsJSON, p.hash)
	} else {
		fmt.Fprintf(&b, `%s,"labels":{%s,"controller-revision-hash":%q,"pod-template-generation":"%d"}},"spec":{`,
			ownerReference("DaemonSet", p.owner.Name, p.owner.uid), p.labelsJSON, p.hash, p.generation)
		fmt.Fprintf(&b, `"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[`+
			`{"matchFields":[{"key":"metadata.name","operator":"In","values":[%q]}]}]}}},`, p.node.name)
	}
	if p.scheduled {
		fmt.Fprintf(&b, `"nodeName":%q,`, p.node.name)
	}
	phase := "Pending"
	if p.started {
		phase = "Running"
	}
	fmt.Fprintf(&b, `%s},"status":{"phase":%q,"conditions":[{"type":"Ready","status":%q,"lastTransitionTime":%q}]}}`,
		p.specJSON, phase, condition(p.ready), p.since.stamp())
	p.parsed = parse(object.Pod, []byte(b.String()))
	return p.parsed
}
