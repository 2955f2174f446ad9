package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

var (
	soakFaults = flag.Int("soak.faults", 25, "how many faults TestSoak injects")
	soakSeed   = flag.Uint64("soak.seed", 1, "the seed of TestSoak; 0 picks one")
)

const soakNodes = 3

// soak upgrades two addons again and again, by renaming them, while things go wrong.
type soak struct {
	*world
	random  *rand.Rand
	proxy   *proxy
	daemon  *process
	version int
	// fixed holds the UIDs of the objects that must never be deleted.
	fixed map[string]string
}

func (s *soak) startDaemon() {
	s.daemon = s.world.daemon("--prune-grace=0", "--prune-whitelist=all", "--listen=127.0.0.1:0", "--resync=20s")
}

func (s *soak) upgrade(image string) {
	s.version++
	web, agent := fmt.Sprint("web-", s.version), fmt.Sprint("agent-", s.version)
	s.write("web.yaml", configMap(web, "one"), deployment(web, container("image: "+image), podSpec("volumes: [{name: v, configMap: {name: "+web+"}}]")))
	s.write("agent.yaml", daemonSet(agent, withHostPort("app"), podSpec(highPriority)))
}

// converged is true when just the present version of each addon exists, and works.
func (s *soak) converged() bool {
	return s.field("Deployment/", "/items/2") == "" && s.field("DaemonSet/", "/items/1") == "" &&
		len(s.readyPods(fmt.Sprint("web-", s.version))) == 1 && len(s.readyPods(fmt.Sprint("agent-", s.version))) == soakNodes
}

// request applies a fault to some requests, and returns when one has met it.
func (s *soak) request(matches func(*http.Request) bool, f fault, provoke func()) {
	met := s.proxy.inject(1+s.random.Int32N(3), matches, f)
	provoke()
	s.eventually("a request meets the fault", func() bool { return met.Load() > 0 })
}

func (s *soak) nudge() { s.write("nudge.yaml", configMap("nudge", fmt.Sprint(s.random.Uint64()))) }

// broken replaces a file until the daemon has seen it.
func (s *soak) broken(text string, shows fact) {
	s.write("steady.yaml", text)
	s.awaitStatus(shows)
	s.write("steady.yaml", idle("steady"))
	s.awaitStatus(not(shows))
}

type namedFault struct {
	name   string
	weight int
	inject func()
}

func (s *soak) faults() []namedFault {
	cut := s.proxy.server.CloseClientConnections
	isList := func(r *http.Request) bool { return !isWatch(r) && r.URL.Query().Has("labelSelector") }
	restart := func(server string) func() {
		return func() { check(s.t, s.cluster.Restart(s.t.Context(), server)) }
	}
	return []namedFault{
		{"lost reply", 120, func() { s.request(isWrite, loseReply, s.nudge) }},
		{"409", 120, func() { s.request(isWrite, refuse(409), s.nudge) }},
		{"429", 60, func() { s.request(isWrite, refuse(429), s.nudge) }},
		{"500", 120, func() { s.request(isWrite, refuse(500), s.nudge) }},
		{"failed list", 60, func() { s.request(isList, refuse(500), cut) }},
		{"expired watch", 60, func() { s.request(isWatch, expireWatch, cut) }},
		{"lagging watch", 80, func() {
			defer s.proxy.lag()()
			s.request(isWrite, func(w http.ResponseWriter, r *http.Request, server http.Handler) { server.ServeHTTP(w, r) }, s.nudge)
		}},
		{"blank file", 30, func() { s.broken("", warning(inFile("steady.yaml"))) }},
		{"half-written file", 30, func() { s.broken(idle("steady")[:30], failure(inFile("steady.yaml"))) }},
		{"deleted ledger", 40, func() { s.delete(s.ledgerRef()) }},
		{"corrupt ledger", 30, func() {
			s.nudge()
			s.awaitPresent(s.ledgerRef())
			s.patch(s.ledgerRef(), `data: {ledger.json: "{"}`)
			s.awaitStatus(failure(anywhere, "addon-manager-NS-state"))
			s.delete(s.ledgerRef())
		}},
		{"second leader", 20, func() {
			other := s.world.daemon("--prune-grace=0", "--prune-whitelist=all", "--listen=127.0.0.1:0")
			other.awaitMetric(`addon_manager_leader{set="NS"} 1`)
			s.request(isWrite, loseReply, s.nudge)
			other.kill()
		}},
		{"kill -9", 30, func() { s.daemon.kill(); s.startDaemon() }},
		{"API server restart", 2, restart(cluster.APIServer)},
		{"etcd restart", 2, restart(cluster.Etcd)},
	}
}

func (s *soak) gauge(name string) float64 {
	_, metrics := s.daemon.fetch("/metrics")
	value, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (\S+)`).FindStringSubmatch(metrics)[1], 64)
	check(s.t, err)
	return value
}

// footprint holds a sample from the end of each upgrade.
type footprint struct{ goroutines, mebibytes []float64 }

func TestSoak(t *testing.T) {
	t.Parallel()
	seed := *soakSeed
	if seed == 0 {
		seed = uint64(time.Now().UnixNano())
	}
	t.Logf("seed %d", seed)
	w := worldOn(t, private(t, cluster.Options{Controllers: true, Nodes: soakNodes}))
	s := &soak{world: w, random: rand.New(rand.NewPCG(seed, 0)), proxy: w.behindProxy(), fixed: map[string]string{}}
	w.create(configMap("theirs", "one"))
	w.write("steady.yaml", idle("steady"))
	w.write("kept.yaml", configMap("kept", "one", annotated("addon-manager/prune", "false")))
	s.upgrade("app")
	w.sync()
	w.remove("kept.yaml")
	for _, ref := range []string{"ConfigMap/theirs", "ConfigMap/kept", "Deployment/steady"} {
		s.fixed[ref] = w.uid(ref)
	}
	readyOf := func(prefix string) func(map[types.UID]*corev1.Pod) int {
		return func(ready map[types.UID]*corev1.Pod) (count int) {
			for _, pod := range ready {
				if strings.HasPrefix(pod.Name, prefix) {
					count++
				}
			}
			return count
		}
	}
	s.startDaemon()

	var deck []namedFault
	for _, f := range s.faults() {
		deck = append(deck, slices.Repeat([]namedFault{f}, f.weight)...)
	}
	var late footprint
	counts := map[string]int{}
	for injected := 0; injected < *soakFaults; {
		leastWeb, leastAgents := w.watchService(readyOf("web-")), w.watchService(readyOf("agent-"))
		// One process must last through the second half, for its memory to mean anything.
		secondHalf := injected >= *soakFaults/2
		fixLater := s.random.IntN(4) == 0
		s.upgrade(map[bool]string{true: cluster.Unpullable, false: "app"}[fixLater])
		var restart *namedFault
		for range 5 {
			f := deck[s.random.IntN(len(deck))]
			switch {
			case secondHalf && f.name == "kill -9":
				continue
			case strings.HasSuffix(f.name, "restart") && restart == nil:
				restart = &f
			default:
				f.inject()
			}
			injected++
			counts[f.name]++
		}
		if restart != nil {
			restart.inject()
		}
		if fixLater {
			s.write("web.yaml", deployment(fmt.Sprint("web-", s.version)))
		}
		w.eventually(fmt.Sprintf("version %d stands alone", s.version), s.converged)
		s.proxy.heal()
		if web, agents := leastWeb(), leastAgents(); web < 1 || agents < soakNodes-1 {
			t.Fatalf("on the way to version %d there were only %d web pods and %d agents", s.version, web, agents)
		}
		for ref, uid := range s.fixed {
			equal(w, "the UID of "+ref, w.uid(ref), uid)
		}
		if secondHalf {
			late.goroutines = append(late.goroutines, s.gauge("go_goroutines"))
			late.mebibytes = append(late.mebibytes, s.gauge("go_memstats_next_gc_bytes")/(1<<20))
		}
	}
	t.Logf("%d upgrades under faults: %v", s.version-1, counts)
	for name, samples := range map[string][]float64{"goroutines": late.goroutines, "MiB of heap goal": late.mebibytes} {
		third := max(1, len(samples)/3)
		first, last := slices.Max(samples[:third]), slices.Min(samples[len(samples)-third:])
		t.Logf("%s in the second half: at most %.0f in its first third, from %.0f to %.0f in its last", name, first, last, slices.Max(samples[len(samples)-third:]))
		if last > 1.25*first+10 {
			t.Errorf("%s grew from %.0f to %.0f", name, first, last)
		}
	}
}
