package oracle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
)

const (
	grace seconds = 60
	// Good files are watched for at least watchFor, and have patience to converge.
	watchFor = grace + 30
	patience = 15 * grace

	healthTimeout = 2 * grace
	// comesBackIn leaves time for the old pods to start.
	comesBackIn = healthTimeout + grace
)

// witness watches what the product does to the cluster, and fails the history if an outcome goes wrong.
type witness interface {
	// A pass that a crash cuts short has no afterPass.
	beforePass()
	beforeWrite(*model.Action)
	afterWrite(object.Key)
	afterPass()
	// afterSettling is called when the cluster has done all that it does at this instant.
	afterSettling()
	// unfinished says what keeps the cluster from being as good files ask, or "".
	unfinished() string
}

// history is one run, from a first install to good files.
type history struct {
	*cluster
	seed      uint64
	whitelist []string
	routine   *routine
	product   *product
	witness   witness
	// weather decides what happens to the nodes, next at weatherAt.
	weather   *rand.Rand
	weatherAt seconds

	story  []string
	states sets.Set[string]
	// violation is the first outcome that went wrong, or "".
	violation outcome
}

// stream gives each actor its own, so that a change in the product leaves the others as they were.
func (h *history) stream(n uint64) *rand.Rand {
	return rand.New(rand.NewPCG(h.seed*0x9e3779b97f4a7c15, n*0xbf58476d1ce4e5b9))
}

func newHistory(seed uint64) *history {
	h := &history{seed: seed, weatherAt: never, states: sets.New[string]()}
	random := h.stream(1)
	h.cluster, h.weather = newCluster(h.stream(2)), h.stream(3)
	h.whitelist = whitelists[random.IntN(len(whitelists))]
	h.product = &product{
		history: h, random: h.stream(5), resync: 10 * time.Minute,
		settings: model.Options{
			Set: object.DefaultSet, Namespace: namespace, Prune: true, PruneInherited: true, Whitelist: h.whitelist,
			Grace: grace.duration(), HealthTimeout: healthTimeout.duration(),
		},
	}
	h.product.addMaster("master1")
	h.tell("%d nodes; pods start in %ds; the whitelist is %s", len(h.nodes), h.startTakes, strings.Join(h.whitelist, ","))
	if chance(h.stream(7), 30) {
		h.setUpAddons(random)
	} else {
		h.setUpManifests(random)
	}
	return h
}

func (h *history) tell(format string, args ...any) {
	h.story = append(h.story, fmt.Sprintf("%4ds ", h.now)+fmt.Sprintf(format, args...))
}

func (h *history) reached(state string) { h.states.Insert(state) }

func (h *history) fail(what outcome, format string, args ...any) {
	h.tell("WRONG: %s: %s", what, fmt.Sprintf(format, args...))
	if h.violation == "" {
		h.violation = what
	}
}

func (h *history) String() string {
	lines := slices.Concat([]string{fmt.Sprintf("seed %d:", h.seed)}, h.story)
	for _, stale := range h.product.report.Stale {
		lines = append(lines, fmt.Sprintf("      at the end, rule %d holds %s: %s", stale.Rule, stale.Object, stale.Reason))
	}
	return strings.Join(lines, "\n")
}

// run uses a synctest bubble, which tells when every goroutine of the daemons is at rest.
func run(t *testing.T, seed uint64) (h *history) {
	defer func() {
		// The bubble panics if a goroutine of a daemon never ends.
		if cause := recover(); cause != nil {
			h.fail("a daemon does not stop", "%v", cause)
		}
	}()
	synctest.Test(t, func(*testing.T) {
		h = newHistory(seed)
		defer func() {
			for _, m := range h.product.masters {
				h.product.stop(m)
			}
		}()
		defer h.recoverPanic()
		h.play()
	})
	return h
}

func (h *history) play() {
	h.routine.send()
	h.product.startAll()
	for h.instant(); h.violation == ""; h.instant() {
		next := min(h.nextEvent(), h.routine.nextAt, h.product.nextTimer(), h.weatherAt)
		if done := h.routine.doneAt; done != never && next > done+watchFor {
			what := h.witness.unfinished()
			if what == "" {
				return
			}
			if next > done+patience {
				h.fail(notOneVersion, "%s", what)
				return
			}
		}
		time.Sleep((next - h.now).duration())
		h.now = next
	}
}

// instant lets everyone act until nothing more happens at this time.
func (h *history) instant() {
	if h.now == h.weatherAt {
		h.changeNodes()
	}
	if h.now == h.routine.nextAt {
		h.routine.act()
		h.routine.send()
		h.dirty = h.dirty || h.now == h.routine.doneAt
	}
	const maxSteps = 100
	for range maxSteps {
		h.settle()
		h.witness.afterSettling()
		if h.violation != "" || !h.product.step() {
			return
		}
	}
	panic("the product and the cluster never come to rest")
}

// changeNodes spares the first node, so that a Deployment always has somewhere to run.
func (h *history) changeNodes() {
	h.weatherAt = h.now + seconds(5+h.weather.IntN(90))
	silent := slices.IndexFunc(h.nodes, func(n *node) bool { return n.silent })
	switch n := h.nodes[h.weather.IntN(len(h.nodes))]; {
	case silent >= 0:
		h.tell("%s reports again", h.nodes[silent].name)
		h.silence(h.nodes[silent], false)
	case h.routine.doneAt != never:
		h.weatherAt = never
	case n == h.nodes[0] && len(h.nodes) < 4:
		h.tell("%s joins", h.addNode(chance(h.weather, 50)).name)
		h.reached("a node joins")
	case n == h.nodes[0]:
	case chance(h.weather, 50):
		h.tell("%s stops reporting", n.name)
		h.reached("a node stops reporting")
		h.silence(n, true)
	default:
		h.tell("%s leaves", n.name)
		h.reached("a node leaves")
		h.removeNode(n)
	}
}
