package oracle

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// cluster is an API server with its controllers, scheduler and kubelets.
type cluster struct {
	now       seconds
	random    *rand.Rand
	resources []*resource
	pods      []*pod
	nodes     []*node
	ids       int

	startTakes, stopTakes seconds
	// A crash-looping pod is Ready for the first crashMoment of each crashPeriod. All do so at
	// once, which is when they look best.
	crashPeriod, crashMoment seconds

	// dirty is true when something changed since the product last looked.
	dirty bool
	// rolled is told of each pod that its DaemonSet replaces.
	rolled func(*pod)

	jobTakes        seconds
	jobFailsPercent int
	// unlucky is true if the last Job fails by chance.
	unlucky  bool
	jobEnded func(*resource)
}

type node struct {
	name    string
	tainted bool
	// silent is true while it does not report.
	silent bool
	parsed *object.Object
}

const finalizeTakes seconds = 4

func newCluster(random *rand.Rand) *cluster {
	c := &cluster{
		random:     random,
		startTakes: pick[seconds](random, 2, 3, 12), stopTakes: pick[seconds](random, 0, 0, 2),
		crashPeriod: pick[seconds](random, 31, 47, 83), crashMoment: pick[seconds](random, 1, 2),
	}
	c.addNode(false)
	c.addNode(true)
	if chance(random, 50) {
		c.addNode(chance(random, 50))
	}
	return c
}

func (c *cluster) addNode(tainted bool) *node {
	n := &node{name: "node" + c.nextID(), tainted: tainted}
	c.nodes, c.dirty = append(c.nodes, n), true
	return n
}

func (c *cluster) removeNode(n *node) {
	c.nodes = slices.DeleteFunc(c.nodes, func(other *node) bool { return other == n })
	c.pods = slices.DeleteFunc(c.pods, func(p *pod) bool { return p.node == n })
	c.dirty = true
}

func (c *cluster) silence(n *node, silent bool) { n.silent, n.parsed, c.dirty = silent, nil, true }

func (n *node) object() *object.Object {
	if n.parsed == nil {
		ready, taints := "True", ""
		if n.silent {
			ready = "Unknown"
		}
		if n.tainted {
			taints = `"taints":[{"key":"dedicated","effect":"NoSchedule"}]`
		}
		n.parsed = parse(object.Node, fmt.Appendf(nil,
			`{"metadata":{"name":%q,"uid":%[1]q,"labels":{"kubernetes.io/os":"linux"}},"spec":{%s},"status":{"conditions":[{"type":"Ready","status":%q}]}}`,
			n.name, taints, ready))
	}
	return n.parsed
}

// settle lets the cluster do all that it does at this instant.
func (c *cluster) settle() {
	for {
		wasDirty := c.dirty
		c.dirty = false
		c.runPods()
		for _, r := range c.resources {
			switch r.Kind {
			case object.Deployment:
				c.runDeployment(r)
			case object.DaemonSet:
				c.runDaemonSet(r)
			case object.Job:
				c.runJob(r)
			case widgetKind:
				c.runWidget(r)
			case gadgetKind:
				c.runGadget(r)
			}
		}
		if !c.dirty {
			c.dirty = wasDirty
			return
		}
	}
}

// nextEvent is when the cluster next does something by itself.
func (c *cluster) nextEvent() seconds {
	next := never
	consider := func(at seconds) {
		if at > c.now {
			next = min(next, at)
		}
	}
	for _, p := range c.pods {
		consider(p.startsAt)
		consider(p.endsAt)
		if p.started && p.crashes {
			began := c.now - c.now%c.crashPeriod
			consider(began + c.crashMoment)
			consider(began + c.crashPeriod)
		}
	}
	for _, r := range c.resources {
		switch {
		case r.Kind == widgetKind:
			consider(r.changed + c.startTakes)
		case r.job != nil:
			consider(r.job.endsAt)
		case r.deleting:
			consider(r.changed + finalizeTakes)
		}
	}
	return next
}

func (c *cluster) widgetWorks(r *resource) bool {
	return c.now >= r.changed+c.startTakes && tree.String(r.body, "spec", "image") != missingImage
}

// runWidget stands for an operator that is not one of the addons.
func (c *cluster) runWidget(r *resource) {
	status := fmt.Sprintf(`{"observedGeneration":%d,"conditions":[{"type":"Ready","status":%q}]}`, r.generation, condition(c.widgetWorks(r)))
	c.dirty = r.setStatus(status) || c.dirty
}

func (c *cluster) runGadget(r *resource) {
	switch {
	case !slices.ContainsFunc(c.pods, func(p *pod) bool { return p.owner.app == r.app && p.serves() }):
	case r.deleting && c.now >= r.changed+finalizeTakes:
		c.remove(r)
		c.dirty = true
	case tree.Get(r.body, "metadata", "finalizers") == nil:
		tree.Set(r.body, tree.List{"example.com/clean-up"}, "metadata", "finalizers")
		c.store(r, r.body)
		c.dirty = true
	}
}

func condition(holds bool) string {
	if holds {
		return "True"
	}
	return "False"
}

func chance(random *rand.Rand, percent int) bool { return random.IntN(100) < percent }

func pick[T comparable](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
