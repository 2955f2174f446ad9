package chart

import (
	"bytes"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/render/generated"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// This file gives each call of a volatile function the result that belongs to its places.

// change says how a render differs from the one that the memory is of.
type change struct {
	chart, values bool
	// version is false for a rotated secret, and for an edit that may change no object.
	version bool
}

// generate runs the templates, and brings the memory's results up to date.
func (j *job) generate(m *memory.Memory, c change) (*execution, error) {
	if slices.ContainsFunc(m.Results, lacksPlaces) {
		if j.markSites(); m.Traced == "" && !slices.ContainsFunc(m.Results, func(r memory.Result) bool { return !lacksPlaces(r) }) {
			if err := j.migrate(m, c); err != nil {
				return j.last, err
			}
		}
	}
	e, err := j.execute(m, run{answer: inOrder(m.Results)})
	if err != nil || len(e.calls.made)+len(m.Results) == 0 || !j.hasCluster() && !j.KeepsResults {
		return e, err
	}
	// Most renders leave every value where it is, and then the order is right.
	restarts := c.version && slices.ContainsFunc(e.calls.made, generated.RestartsPods)
	if used := usedOf(m.Results); !restarts && sameResults(used, e.calls.made) && m.Traced != "" && (j.digestOf(e) == m.Objects || j.fingerprint(e) == m.Traced) {
		return e, nil
	}
	j.trace(e)
	matching := generated.Match(m.Results, e.calls.made, c.chart)
	chosen := choose(m.Results, e.calls, matching, c.version)
	if !sameResults(chosen, e.calls.made) {
		if e, err = j.execute(m, run{answer: orAsDrawn(e.calls, bySite(m.Results, byIndex(chosen)))}); err != nil {
			return e, err
		}
	}
	for i := range min(len(chosen), len(e.calls.made)) {
		e.calls.made[i].Places, e.calls.drawn[i] = chosen[i].Places, matching.Results[i] < 0 || e.calls.drawn[i]
	}
	m.Results, m.Traced = slices.Concat(e.calls.made, bounded(withoutSitesOf(matching.Left, e.calls.made))), j.fingerprint(e)
	// A site may now lead to another place.
	for i, r := range m.Results {
		if !r.Unused && (c.chart || c.values) {
			m.Results[i].Site = ""
		}
	}
	return e, nil
}

// choose returns a result for each call, with its places. It has no value if one must be drawn.
func choose(results []memory.Result, traced *calls, matching generated.Matching, newVersion bool) []memory.Result {
	chosen := slices.Clone(traced.made)
	for i, call := range traced.made {
		switch at := matching.Results[i]; {
		case at >= 0 && (!newVersion || !generated.RestartsPods(call)):
			chosen[i] = results[at]
			// The chart may have found the value by lookup. It is needed again if that finds nothing.
			if len(call.Places) > 0 {
				chosen[i].Places = call.Places
			}
		case !traced.drawn[i] || slices.ContainsFunc(results, lacksPlaces):
			chosen[i].Value = nil
		}
	}
	return chosen
}

func usedOf(results []memory.Result) []memory.Result {
	return slices.DeleteFunc(slices.Clone(results), func(r memory.Result) bool { return r.Unused })
}

func sameResults(a, b []memory.Result) bool {
	return slices.EqualFunc(a, b, func(a, b memory.Result) bool { return a.Call == b.Call && bytes.Equal(a.Value, b.Value) })
}

// inOrder repeats the last render, as far as the same calls are made.
func inOrder(results []memory.Result) answerer {
	queues := map[string][]memory.Result{}
	for _, r := range usedOf(results) {
		queues[r.Call] = append(queues[r.Call], r)
	}
	return func(_ int, call memory.Result) (memory.Result, bool) {
		queue := queues[call.Call]
		if len(queue) == 0 {
			return memory.Result{}, false
		}
		queues[call.Call] = queue[1:]
		return queue[0], true
	}
}

// byIndex draws a hash, a ciphertext or a certificate again if its arguments have changed.
func byIndex(chosen []memory.Result) answerer {
	return func(index int, call memory.Result) (memory.Result, bool) {
		if index >= len(chosen) || chosen[index].Value == nil {
			return memory.Result{}, false
		}
		return chosen[index], generated.Fits(chosen[index], call)
	}
}

// orAsDrawn does not draw twice for one call, since a key takes long.
func orAsDrawn(traced *calls, first answerer) answerer {
	return func(index int, call memory.Result) (memory.Result, bool) {
		if r, found := first(index, call); found || index >= len(traced.made) {
			return r, found
		}
		return traced.made[index], traced.drawn[index] && traced.made[index].Call == call.Call
	}
}

// bounded keeps the newest of the unused results, and passwords before certificates, which are large.
func bounded(unused []memory.Result) (kept []memory.Result) {
	room := 256 << 10
	for _, large := range []bool{false, true} {
		for _, r := range unused {
			if size := len(tree.Encode(r)); memory.IsPEM(string(r.Value)) == large && size <= room {
				kept, room = append(kept, r), room-size
			}
		}
	}
	return kept
}
