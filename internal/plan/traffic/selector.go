package traffic

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// maxRoutes bounds what the ledger keeps of one Service.
const maxRoutes = 5

// decideSelector keeps a Service on old pods that are Ready while its new selector has none. The
// earlier routes are remembered, since the new version may fail after its first Ready pod.
func decideSelector(w *model.World, it *model.Item, old *oldVersions) decision {
	wanted, live := it.Service.Selector, it.Live.Service.Selector
	changing := len(live) > 0 && !maps.Equal(wanted, live)
	if len(wanted) == 0 || !changing && len(w.Ledger.Changes) == 0 {
		return decision{}
	}
	routes := slices.Clone(w.Ledger.ChangeOf(it.Entry).Routes)
	isLive := func(route ledger.Route) bool { return maps.Equal(route.Selector, live) }
	if changing && !slices.ContainsFunc(routes, isLive) {
		routes = slices.Insert(routes, 0, ledger.Route{Selector: live, Ports: tree.Encode(tree.ListAt(applied(it.Live), "spec", "ports"))})
	}
	if len(routes) == 0 {
		return decision{}
	}
	pods, err := old.behind(it, it.Namespace)
	if err != nil {
		// While it is not known who serves, the Service stays as it is.
		d := decision{routes: routes[:min(len(routes), maxRoutes)], keptFor: keptFor(w, it)}
		if i := slices.IndexFunc(routes, isLive); changing {
			d.edit = func(document tree.Map) { useRoute(document, routes[i]) }
			d.reason = fmt.Sprintf("it keeps its selector while a list fails: %v", err)
		}
		return d
	}
	routes = slices.DeleteFunc(routes, func(route ledger.Route) bool {
		return maps.Equal(route.Selector, wanted) || !slices.ContainsFunc(pods, func(pod oldPod) bool { return object.Selector(route.Selector).Selects(pod.Object) })
	})
	d := decision{routes: routes[:min(len(routes), maxRoutes)]}
	if len(routes) == 0 {
		return d
	}
	served, steadyAt, err := hasReadyPod(w, &old.reader, it)
	if served && (!changing || steadyAt.IsZero()) || err != nil && !changing {
		return d
	}
	// The live route comes first, so that the Service moves as seldom as it can.
	for _, route := range slices.Concat(slices.DeleteFunc(slices.Clone(routes), func(r ledger.Route) bool { return !isLive(r) }), routes) {
		i := slices.IndexFunc(pods, func(pod oldPod) bool {
			return pod.ready && object.Selector(route.Selector).Selects(pod.Object)
		})
		if i >= 0 {
			d.edit, d.keptFor = func(document tree.Map) { useRoute(document, route) }, []string{pods[i].of.ID()}
			d.reason = fmt.Sprintf("it still selects the pods of %s, since its new selector (%s) has no Ready pod", pods[i].of, wanted)
			if served {
				d.reason = fmt.Sprintf("it still selects the pods of %s, until a pod of its new selector (%s) has stayed Ready", pods[i].of, wanted)
				d.until = steadyAt
			}
			break
		}
	}
	return d
}

// hasReadyPod looks for anyone's pods. Where they may not be listed, it goes by the set's templates.
// steadyAt is zero unless all of them have only just become Ready.
func hasReadyPod(w *model.World, reader *model.Reader, service *model.Item) (has bool, steadyAt time.Time, err error) {
	answer := reader.ReadyPods(service.Object)
	if !answer.Forbidden {
		var times []time.Time
		for _, pod := range answer.Objects {
			times = append(times, w.SteadyAt(pod))
		}
		if len(times) == 0 {
			return false, time.Time{}, answer.Err
		}
		return true, slices.MinFunc(times, time.Time.Compare), answer.Err
	}
	for _, o := range w.Live {
		if o.Namespace == service.Namespace && o.Health.Ready > 0 && (o.Health.RolledOut || o.Health.Healthy) && service.Service.Selector.Selects(o) {
			return true, time.Time{}, nil
		}
	}
	return false, time.Time{}, nil
}

// useRoute keeps the old ports with the old selector, since a new target port would reach nothing.
// Ports that are only added come at once.
func useRoute(document tree.Map, route ledger.Route) {
	selector := tree.Map{}
	for key, value := range route.Selector {
		selector[key] = value
	}
	tree.Set(document, selector, "spec", "selector")

	wrapped, _ := tree.Decode(slices.Concat([]byte(`{"ports":`), route.Ports, []byte("}")))
	old := tree.ListAt(wrapped, "ports")
	if len(old) == 0 {
		return
	}
	ports := old
	for _, port := range tree.ListAt(document, "spec", "ports") {
		clashes := func(other tree.Value) bool {
			name, otherName := tree.String(port, "name"), tree.String(other, "name")
			nodePort := tree.Get(port, "nodePort")
			return name == "" || otherName == "" || name == otherName || tree.Get(port, "port") == tree.Get(other, "port") ||
				nodePort != nil && nodePort == tree.Get(other, "nodePort")
		}
		if !slices.ContainsFunc(old, clashes) {
			ports = append(ports, port)
		}
	}
	tree.Set(document, ports, "spec", "ports")
}
