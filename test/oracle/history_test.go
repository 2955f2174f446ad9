package oracle

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"testing/fstest"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	stored "github.com/addonmanager/addon-manager/internal/stored/history"
)

const (
	grace seconds = 60
	// Good files are watched for at least watchFor, and have patience to converge.
	watchFor = grace + 30
	patience = 15 * grace
)

// history is one run, from a first install to good files.
type history struct {
	*cluster
	seed      uint64
	whitelist []string
	operator  *operator
	product   *product
	judge     *judge
	// weather decides what happens to the nodes, next at weatherAt.
	weather   *rand.Rand
	weatherAt seconds

	story  []string
	states sets.Set[string]
	// violation is the first outcome that went wrong, or "".
	violation outcome
}

func newHistory(seed uint64) *history {
	// Each actor draws from its own stream, so that a change in the product leaves the others as they were.
	stream := func(n uint64) *rand.Rand { return rand.New(rand.NewPCG(seed*0x9e3779b97f4a7c15, n*0xbf58476d1ce4e5b9)) }
	random := stream(1)
	h := &history{
		cluster: newCluster(stream(2)), seed: seed, whitelist: whitelists[random.IntN(len(whitelists))],
		weather: stream(3), weatherAt: never, states: sets.New[string](),
	}
	if chance(random, 35) {
		h.weatherAt = seconds(20 + random.IntN(100))
	}
	h.judge = &judge{history: h}
	h.rolled = h.judge.rolls

	// With no other manifest, a removal would empty the directory.
	files := fstest.MapFS{"base.json": {Data: []byte(document(object.ConfigMap, "base", "", "", ""))}}
	h.operator = &operator{history: h, random: stream(4), files: files, left: 2 + random.IntN(4), nextAt: 20, doneAt: never}
	h.product = &product{
		history: h, random: stream(5), crashPercent: pick(random, 0, 0, 5, 20), requeueAt: never, versions: map[string]stored.History{}, undone: map[string]seconds{},
		loader: desired.NewLoader(desired.Config{FS: files, Namespace: namespace, Set: object.DefaultSet}),
		settings: model.Options{
			Set: object.DefaultSet, Namespace: namespace, Prune: true, PruneInherited: true, Whitelist: h.whitelist,
			Grace: time.Duration(grace) * time.Second, LimitPercent: pick(random, 25, 35),
			Rollback: chance(stream(6), 25), HealthTimeout: time.Duration(healthTimeout) * time.Second,
		},
	}
	h.product.restart()
	h.tell("%d nodes; pods start in %ds; the whitelist is %s", len(h.nodes), h.startTakes, strings.Join(h.whitelist, ","))
	if h.product.settings.Rollback {
		h.tell("failed changes are rolled back")
	}
	for _, d := range chooseDesigns(random) {
		d.recreate = h.product.settings.Rollback && d.kind == object.Deployment && chance(random, 60)
		first := release{version: 1, addon: d.name}
		a := &app{design: d, current: first, lastCreated: first, replaces: map[int][]string{}, dropped: map[string]seconds{}}
		h.operator.apps = append(h.operator.apps, a)
		h.operator.publish(a, first, "installs "+d.String())
	}
	return h
}

func (h *history) app(name string) *app {
	return h.operator.apps[slices.IndexFunc(h.operator.apps, func(a *app) bool { return a.name == name })]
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

func run(seed uint64) (h *history) {
	h = newHistory(seed)
	defer func() {
		if cause := recover(); cause != nil {
			h.fail("a panic", "%v\n%s", cause, debug.Stack())
		}
	}()
	for h.instant(); h.violation == ""; h.instant() {
		next := min(h.nextEvent(), h.operator.nextAt, h.product.requeueAt, h.weatherAt)
		if done := h.operator.doneAt; done != never && next > done+watchFor {
			what := h.judge.unfinished()
			if what == "" {
				break
			}
			if next > done+patience {
				h.fail(notOneVersion, "%s", what)
				break
			}
		}
		h.now = next
	}
	return h
}

// instant lets everyone act until nothing more happens at this time.
func (h *history) instant() {
	if h.now == h.weatherAt {
		h.changeNodes()
	}
	if h.now == h.operator.nextAt {
		h.operator.act()
	}
	due := h.now >= h.product.requeueAt || h.operator.edited || h.now == h.operator.doneAt
	if h.operator.edited {
		h.operator.edited = false
		h.product.readFiles()
	}
	const maxPasses = 50
	for range maxPasses {
		h.settle()
		h.judge.afterSettling()
		if h.violation != "" || !due && !h.dirty {
			return
		}
		due, h.dirty = false, false
		h.product.pass()
		h.judge.afterPass()
		h.noteStates()
		if h.now == h.operator.doneAt {
			h.deleteBrokenPods()
		}
	}
	panic("the product and the cluster never come to rest")
}

// deleteBrokenPods is what OnDelete leaves to the operator once a manifest is fixed.
func (h *history) deleteBrokenPods() {
	for _, p := range h.pods {
		a := h.app(p.owner.app)
		outdated := p.owner.Name == a.workloadName(a.current) && p.hash != p.owner.controller.template.hash
		if a.onDelete && outdated && p.hasScheduler && (p.crashes || !p.started && !h.canStart(p)) {
			h.terminate(p)
		}
	}
}

// changeNodes spares the first node, so that a Deployment always has somewhere to run.
func (h *history) changeNodes() {
	h.weatherAt = h.now + seconds(5+h.weather.IntN(90))
	silent := slices.IndexFunc(h.nodes, func(n *node) bool { return n.silent })
	switch n := h.nodes[h.weather.IntN(len(h.nodes))]; {
	case silent >= 0:
		h.tell("%s reports again", h.nodes[silent].name)
		h.silence(h.nodes[silent], false)
	case h.operator.doneAt != never:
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
