package e2e

import (
	"context"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

const highPriority = "priorityClassName: system-node-critical"

// watchService follows every pod event from now on, and returns a function that gives the
// least that count has been. count gets the Ready pods.
func (w *world) watchService(count func(map[types.UID]*corev1.Pod) int) func() int {
	w.t.Helper()
	pods := w.cluster.Client.CoreV1().Pods(w.name)
	list, err := pods.List(w.t.Context(), metav1.ListOptions{})
	check(w.t, err)
	ready := map[types.UID]*corev1.Pod{}
	for _, pod := range list.Items {
		if isReady(&pod) {
			ready[pod.UID] = &pod
		}
	}
	events, err := watchtools.NewRetryWatcherWithContext(w.t.Context(), list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return pods.Watch(ctx, options)
		},
	})
	check(w.t, err)
	var mu sync.Mutex
	least, lost := count(ready), false
	go func() {
		for event := range events.ResultChan() {
			mu.Lock()
			if pod, isPod := event.Object.(*corev1.Pod); isPod {
				if delete(ready, pod.UID); event.Type != watch.Deleted && isReady(pod) {
					ready[pod.UID] = pod
				}
				least = min(least, count(ready))
			} else {
				lost = true
			}
			mu.Unlock()
		}
	}()
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		equal(w, "the watch of the pods broke", lost, false)
		return least
	}
}

func readyCount(ready map[types.UID]*corev1.Pod) int { return len(ready) }

func servedNodes(ready map[types.UID]*corev1.Pod) int {
	nodes := map[string]bool{}
	for _, pod := range ready {
		nodes[pod.Spec.NodeName] = true
	}
	return len(nodes)
}

// startHandover installs the DaemonSet "old", and returns the fewest nodes served since.
func (w *world) startHandover() func() int {
	w.t.Helper()
	w.write("proxy.yaml", daemonSet("old", withHostPort("app")))
	w.sync()
	return w.watchService(servedNodes)
}

func (w *world) asWritten(ref string) {
	w.t.Helper()
	w.has(ref, "/spec/updateStrategy/type", "RollingUpdate")
	w.has(ref, "/spec/template/spec/schedulerName", "default-scheduler")
	w.has(ref, "/metadata/annotations/addon-manager~1handover", "")
}

func TestHigherPriorityEvictsEveryPodWithoutAHandover(t *testing.T) {
	w := newWorld(t)
	least := w.startHandover()
	w.create(daemonSet("new", withHostPort(cluster.Unpullable), podSpec(highPriority)))
	w.eventually("no node is served", func() bool { return least() == 0 })
}

func TestHandover(t *testing.T) {
	for name, edits := range map[string][]string{
		"a host port":       {withHostPort("app")},
		"a higher priority": {withHostPort("app"), podSpec(highPriority)},
		"the host network":  {container("image: app, ports: [{containerPort: PORT}]"), podSpec("hostNetwork: true")},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			least := w.startHandover()
			w.remove("proxy.yaml")
			w.write("renamed.yaml", daemonSet("new", edits...))
			daemon := w.daemon("--prune-grace=1h")
			pods := w.awaitReady("new", nodeCount)
			daemon.awaitLog("the handover is over")
			w.present("DaemonSet/old")
			daemon.stop()
			w.sync()
			w.absent("DaemonSet/old")
			w.asWritten("DaemonSet/new")
			w.quiet()
			equal(w, "the pods", w.readyPods("new"), pods)
			equal(w, "the fewest nodes served", least(), nodeCount-1)
			w.mentions(strings.Join(w.events("Handover", "NS/new"), "\n"), "frees the host port on node-3")
		})
	}
}

func TestFailedHandoverCostsOneNode(t *testing.T) {
	for name, c := range map[string]struct{ priority, next, survivor string }{
		"put back":                    {"", daemonSet("old", withHostPort("app")), "old"},
		"put back, a higher priority": {highPriority, daemonSet("old", withHostPort("app")), "old"},
		"mended":                      {highPriority, daemonSet("new", withHostPort("mended"), podSpec(highPriority)), "new"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			least := w.startHandover()
			w.write("proxy.yaml", daemonSet("new", withHostPort(cluster.Unpullable), podSpec(c.priority)))
			daemon := w.daemon("--prune-grace=0")
			w.awaitStatus("still holds 4 of its nodes", "ImagePullBackOff")
			daemon.kill()
			w.syncFails("--health-timeout=2s")
			untouched := w.readyPods("old")
			equal(w, "the old pods", len(untouched), nodeCount-1)

			w.write("proxy.yaml", c.next)
			w.sync()
			pods := w.awaitReady(c.survivor, nodeCount)
			w.asWritten("DaemonSet/" + c.survivor)
			w.has("DaemonSet/", "/items/1", "")
			equal(w, "the fewest nodes served", least(), nodeCount-1)
			if c.survivor == "old" {
				w.mentions(strings.Join(pods, " "), untouched...)
			}
		})
	}
}

func TestHandoverSurvivesKill(t *testing.T) {
	w := newWorld(t)
	least := w.startHandover()
	w.write("proxy.yaml", daemonSet("new", withHostPort("app"), podSpec(highPriority)))
	w.behindProxy().killAfter(6, isPodDeletion, func() *process { return w.daemon("--prune-grace=0") })
	w.present("DaemonSet/old")
	w.sync()
	w.absent("DaemonSet/old")
	w.asWritten("DaemonSet/new")
	equal(w, "the fewest nodes served", least(), nodeCount-1)
}

func onNodes(names string) string {
	return podSpec("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: " +
		"[{key: kubernetes.io/hostname, operator: In, values: [" + names + "]}]}]}}}")
}

func TestHandoverFreesOnlyContestedNodes(t *testing.T) {
	for name, c := range map[string]struct {
		nodes   string
		oldLeft int
	}{"different nodes": {"node-4, node-5", 3}, "one node in common": {"node-3, node-4", 2}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.write("proxy.yaml", daemonSet("old", withHostPort("app"), onNodes("node-1, node-2, node-3")))
			w.sync()
			w.write("proxy.yaml", daemonSet("new", withHostPort("app"), onNodes(c.nodes)))
			w.daemon("--prune-grace=1h").awaitLog("the handover is over")
			w.awaitReady("new", 2)
			equal(w, "the old pods", len(w.readyPods("old")), c.oldLeft)
		})
	}
}

func TestNoHandoverUnlessTheOldMayBePruned(t *testing.T) {
	for name, c := range map[string]struct {
		hold  func(*world)
		flags []string
	}{
		"a malformed file":  {hold: func(w *world) { w.write("broken.yaml", "{") }},
		"a keep annotation": {hold: func(w *world) { w.patch("DaemonSet/old", annotated("helm.sh/resource-policy", "keep")) }},
		"--prune=false":     {hold: func(*world) {}, flags: []string{"--prune=false"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			least := w.startHandover()
			c.hold(w)
			w.write("proxy.yaml", daemonSet("new", withHostPort("app")))
			w.syncFails(append(c.flags, "--health-timeout=3s")...)
			w.asWritten("DaemonSet/old")
			equal(w, "the fewest nodes served", least(), nodeCount)

			w.remove("broken.yaml")
			w.patch("DaemonSet/old", `metadata: {annotations: {helm.sh/resource-policy: null}}`)
			w.sync()
			w.asWritten("DaemonSet/new")
			equal(w, "the fewest nodes served", least(), nodeCount-1)
		})
	}
}
