package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// endState is what must be the same however often the product was killed on the way.
func (w *world) endState() string {
	var state []string
	for _, kind := range []string{"Deployment/", "DaemonSet/", "ConfigMap/"} {
		for _, item := range tree.ListAt(w.get(kind), "items") {
			tree.Set(item, nil, "metadata", "annotations", "deprecated.daemonset.template.generation")
			tree.Set(item, nil, "metadata", "annotations", "kubernetes.io/description")
			state = append(state, string(tree.Encode(tree.List{
				tree.Get(item, "metadata", "name"), tree.Get(item, "metadata", "labels"), tree.Get(item, "metadata", "annotations"), tree.Get(item, "spec"),
			})))
		}
	}
	state = append(state, fmt.Sprint(len(w.readyPods("new"))), w.field(w.statusRef(), "/metadata/name"))
	return strings.NewReplacer(w.name, "NS", fmt.Sprint(w.port), "PORT").Replace(strings.Join(state, "\n"))
}

func TestKillAfterEveryWrite(t *testing.T) {
	t.Parallel()
	two := onNodes("node-1, node-2")
	for name, c := range map[string]struct {
		before, after []string
		// served is the fewest Ready pods that there may ever be.
		served int
	}{
		"a rename":   {[]string{deployment("old"), configMap("old", "one")}, []string{deployment("new"), configMap("new", "one")}, 1},
		"a handover": {[]string{daemonSet("old", withHostPort("app"), two)}, []string{daemonSet("new", withHostPort("app"), two, podSpec(highPriority))}, 1},
		"a recreate": {[]string{deployment("old", `metadata: {name: new}`)}, []string{deployment("new", annotated("addon-manager/recreate", "true"))}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// An Event is no state, and nothing is decided by it.
			matters := func(r *http.Request) bool { return isWrite(r) && !strings.HasSuffix(r.URL.Path, "/events") }
			upgrade := func(killAt int32) (state string, killed bool) {
				w := worldOn(t, shared(t))
				w.write("app.yaml", c.before...)
				w.sync()
				least := w.watchService(readyCount)
				w.write("app.yaml", c.after...)
				killed = w.behindProxy().killAfter(killAt, matters, func() *process { return w.start(syncArgs([]string{"--prune-whitelist=all"})...) })
				w.sync("--prune-whitelist=all")
				if fewest := least(); fewest < c.served {
					t.Fatalf("killed after write %d: only %d Ready pods for a moment", killAt, fewest)
				}
				return w.endState(), killed
			}
			undisturbed, _ := upgrade(always)
			for killAt, killed := int32(1), true; killed; killAt++ {
				var state string
				if state, killed = upgrade(killAt); state != undisturbed {
					t.Fatalf("killed after write %d, it ends at\n%s\ninstead of\n%s", killAt, state, undisturbed)
				}
				if !killed && killAt < 4 {
					t.Fatalf("the upgrade made only %d writes", killAt-1)
				}
			}
		})
	}
}

func TestFailingWrites(t *testing.T) {
	t.Parallel()
	for name, f := range map[string]fault{"a lost reply": loseReply, "409": refuse(409), "429": refuse(429), "500": refuse(500)} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.write("app.yaml", deployment("old"), configMap("app", "one"))
			w.sync()
			least := w.watchService(readyCount)
			w.write("app.yaml", deployment("new"), configMap("app", "two"))
			var faults atomic.Int32
			var tried sync.Map
			firstTry := func(r *http.Request) bool {
				_, again := tried.LoadOrStore(r.Method+r.URL.Path, true)
				return isWrite(r) && !again
			}
			w.behindProxy().inject(always, firstTry,
				func(out http.ResponseWriter, r *http.Request, server http.Handler) { faults.Add(1); f(out, r, server) })
			w.daemon("--prune-grace=0")
			w.awaitAbsent("Deployment/old")
			w.awaitField("ConfigMap/app", "/data/key", "two")
			w.awaitSettled(1)
			equal(w, "the fewest Ready pods", least(), 1)
			equal(w, "whether create, patch and delete each met the fault", faults.Load() >= 3, true)
		})
	}
}

func TestObjectsFollowANamespaceThatFailedAtFirst(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", manifest("v1", "Namespace", "NS-late"), configMap("inside", "one", inNamespace("NS-late")))
	w.behindProxy().inject(2, func(r *http.Request) bool { return isWrite(r) && r.URL.Path == "/api/v1/namespaces" }, refuse(500))
	w.sync()
	w.present("ConfigMap/NS-late/inside")
}

func TestListThatFailsOnItsSecondPage(t *testing.T) {
	w := newWorld(t)
	w.write("many.yaml", idle("a"), idle("b"), idle("c"), idle("d"))
	w.write("app.yaml", idle("e"))
	w.sync()
	w.remove("many.yaml")
	p := w.behindProxy()
	paged := func(second fault) fault {
		return func(out http.ResponseWriter, r *http.Request, server http.Handler) {
			query := r.URL.Query()
			query.Set("limit", "2")
			if r.URL.RawQuery = query.Encode(); query.Has("continue") && second != nil {
				second(out, r, server)
			} else {
				server.ServeHTTP(out, r)
			}
		}
	}
	for _, code := range []int{410, 500} {
		p.inject(always, requestTo("GET", "/apis/apps/v1/deployments"), paged(refuse(code)))
		for _, write := range w.writesDuring(func() { w.shows(w.syncFails("--wait=false"), failure(anywhere, "Deployment", faultMessage)) }) {
			w.omits(write.URI, "deployments")
		}
	}
	p.inject(always, requestTo("GET", "/apis/apps/v1/deployments"), paged(nil))
	outcome := w.syncFails()
	for _, name := range []string{"a", "b", "c", "d"} {
		w.shows(outcome, heldFor("Deployment/"+name, report.CauseMassDeletion))
	}
	w.shows(outcome, inState("app", report.Healthy))
	equal(w, "the changes once every page is read", outcome.Changes, []report.Change{})
}

func TestBrokenWatches(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("app", "one"))
	p := w.behindProxy()
	w.daemon("--resync=24h")
	w.awaitSettled(1)
	for _, f := range []fault{expireWatch, refuse(500), func(http.ResponseWriter, *http.Request, http.Handler) {}} {
		met := p.inject(8, isWatch, f)
		p.server.CloseClientConnections()
		w.eventually("the fault is met", func() bool { return met.Load() > 0 })
		w.patch("ConfigMap/app", `data: {key: tampered}`)
		w.awaitField("ConfigMap/app", "/data/key", "one")
	}
}

func TestLaggingWatch(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", deployment("new"), deployment("old"), configMap("app", "one"))
	w.write("paused.yaml", configMap("paused", "one"))
	p := w.behindProxy()
	w.daemon("--prune-grace=0")
	w.awaitSettled(2)

	catchUp := p.lag()
	w.exits(0, "pause", "paused")
	w.write("paused.yaml", configMap("paused", "two"))
	writes := w.writesDuring(func() {
		for _, value := range []string{"two", "three"} {
			w.write("app.yaml", deployment("new"), deployment("old"), configMap("app", value))
			w.awaitField("ConfigMap/app", "/data/key", value)
		}
	})
	equal(w, "writes of the ConfigMap", strings.Count(fmt.Sprint(writes), "/configmaps/app?"), 2)
	w.has("ConfigMap/paused", "/data/key", "one")

	// The daemon's cache still shows a healthy successor.
	w.patch("Deployment/new", `{metadata: {annotations: {addon-manager/paused: "true"}}, spec: {replicas: 0}}`)
	w.awaitField("Deployment/new", "/status/readyReplicas", "")
	w.write("app.yaml", deployment("new"), configMap("app", "three"))
	w.awaitStatus(held("Deployment/old", report.RuleSuccessors))
	catchUp()
	w.present("Deployment/old")
}

func TestPartialDiscovery(t *testing.T) {
	w := newWorld(t)
	w.write("crd.yaml", widgetDefinition(""))
	w.write("widgets.yaml", widget("named"), widget("stale"))
	w.write("old.yaml", idle("old"))
	w.sync()
	w.write("widgets.yaml", widget("named"))
	w.remove("old.yaml")
	p := w.behindProxy()
	p.inject(always, func(r *http.Request) bool { return r.URL.Path == "/apis" }, func(out http.ResponseWriter, r *http.Request, server http.Handler) {
		r.Header.Del("Accept-Encoding")
		answer := httptest.NewRecorder()
		server.ServeHTTP(answer, r)
		groups, _ := tree.Decode(answer.Body.Bytes())
		for _, group := range tree.ListAt(groups, "items") {
			if tree.String(group, "metadata", "name") == w.name+".example.com" {
				tree.Set(group, "Stale", "versions", "0", "freshness")
			}
		}
		out.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		_, _ = out.Write(tree.Encode(groups))
	})
	w.shows(w.syncFails("--prune-whitelist=all"), failure(about("Widget/named"), "NS.example.com/v1"))
	w.present("Widget/named", "Widget/stale")
	w.absent("Deployment/old")
	p.heal()
	w.sync("--prune-whitelist=all")
	w.absent("Widget/stale")
}

func TestObjectChangesBetweenPlanAndDelete(t *testing.T) {
	t.Parallel()
	for name, interfere := range map[string]func(*world){
		"made again by someone else": func(w *world) { w.delete("Deployment/old"); w.create(idle("old")) },
		"given a keep annotation":    func(w *world) { w.patch("Deployment/old", annotated("addon-manager/prune", "false")) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.write("app.yaml", configMap("stays", "one"), idle("old"))
			w.sync()
			w.write("app.yaml", configMap("stays", "one"))
			met := w.behindProxy().inject(1, requestTo("DELETE", "/deployments/old"), func(out http.ResponseWriter, r *http.Request, server http.Handler) {
				interfere(w)
				server.ServeHTTP(out, r)
			})
			equal(w, "the changes", w.sync().Changes, []report.Change{})
			equal(w, "tries to delete", met.Load(), 1)
			w.present("Deployment/old")
		})
	}
}

func TestObjectStuckOnAFinalizer(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("stays", "one"), idle("old", `metadata: {finalizers: [example.com/stuck]}`))
	w.sync()
	w.write("app.yaml", configMap("stays", "one"))
	writes := w.writesDuring(func() {
		for range 2 {
			w.shows(w.syncFails("--health-timeout=1s"), failure(about("Deployment/old"), "example.com/stuck"))
		}
	})
	equal(w, "deletes", strings.Count(fmt.Sprint(writes), "delete /apis/apps/"), 1)

	w.write("app.yaml", configMap("stays", "one"), idle("old"))
	stuck := w.uid("Deployment/old")
	w.daemon()
	w.patch("Deployment/old", `metadata: {finalizers: null}`)
	w.eventually("it is made again", func() bool { uid := w.uid("Deployment/old"); return uid != "" && uid != stuck })
}

func TestHalfWrittenFile(t *testing.T) {
	w := newWorld(t)
	first, second := idle("first")+"---\n", idle("second")
	w.write("app.yaml", first+second)
	w.daemon()
	w.awaitSettled(1)
	uid := w.uid("Deployment/second")
	// Each part is written by an open and a close of its own, so nothing tells that more is to come.
	written := ""
	add := func(text string) {
		written += text
		check(t, os.WriteFile(filepath.Join(w.dir, "app.yaml"), []byte(written), 0o644))
	}
	for _, part := range []struct {
		text  string
		shows fact
	}{
		{"", heldFor("Deployment/second", report.CauseEmptyDirectory)},
		{first, held("Deployment/second", report.RuleGrace)},
		{second[:30], held("Deployment/second", report.RuleComplete)},
	} {
		add(part.text)
		w.awaitStatus(part.shows)
	}
	add(second[30:])
	w.awaitSettled(1)
	equal(w, "the UID", w.uid("Deployment/second"), uid)
}

func TestFolderThatTurnsUnreadable(t *testing.T) {
	w := newWorld(t)
	w.write("stays.yaml", configMap("stays", "one"))
	w.write("app/app.yaml", idle("app"))
	daemon := w.command("run", "--prune-grace=0")
	daemon.unprivileged().start()
	w.awaitSettled(2)
	check(t, os.Chmod(filepath.Join(w.dir, "app"), 0))
	w.awaitStatus(failure(anywhere, "permission denied"), heldFor("Deployment/app", report.CauseUnreadableFile))
	w.present("Deployment/app")
	check(t, os.Chmod(filepath.Join(w.dir, "app"), 0o755))
	w.awaitSettled(2)
}

func TestTwoLeadersForAMoment(t *testing.T) {
	w := newWorld(t)
	least := w.startHandover()
	w.write("proxy.yaml", daemonSet("new", withHostPort("app"), podSpec(highPriority)))
	w.daemon("--prune-grace=0")
	w.daemon("--prune-grace=0")
	w.awaitAbsent("DaemonSet/old")
	w.asWritten("DaemonSet/new")
	equal(w, "the fewest nodes served", least(), nodeCount-1)
}

func TestDamagedClocks(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("stays", "one"), idle("old"))
	w.daemon("--prune-grace=1h")
	w.awaitSettled(1)
	w.write("app.yaml", configMap("stays", "one"))
	w.awaitGrace("Deployment/old")
	future := fmt.Sprintf(`data: {ledger.json: '{"version":1,"stale":{%q:{"since":"2999-01-01T00:00:00Z"}}}'}`, w.uid("Deployment/old"))
	for _, damage := range []func(){func() { w.patch(w.ledgerRef(), future) }, func() { w.delete(w.ledgerRef()) }} {
		due := w.status().Stale[0].PruneAt
		damage()
		w.eventually("the grace starts again", func() bool { return w.status().Stale[0].PruneAt.After(due) })
		equal(w, "whether the grace is the usual one", time.Until(w.status().Stale[0].PruneAt) <= time.Hour, true)
		w.present("Deployment/old", w.ledgerRef())
	}
	const later = `{"version":2,"pauses":{"*":{"by":"someone","since":"2026-01-01T00:00:00Z"}}}`
	w.patch(w.ledgerRef(), "data: {ledger.json: '"+later+"'}")
	w.awaitStatus(failure(anywhere, "addon-manager-NS-state"), heldFor("Deployment/old", report.CauseLedgerUnavailable), inState("app", report.Paused))
	w.mentions(w.exits(1, "resume"), "addon-manager-NS-state")
	w.has(w.ledgerRef(), "/data/ledger.json", later)
}
