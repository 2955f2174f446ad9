package chart

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/render/generated"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
)

// This file gives places to the results in a memory of version 1.

func lacksPlaces(r memory.Result) bool { return r.Function == "" }

// bySite also answers for a result that was unused when the others got their places, once its line is reached again.
func bySite(results []memory.Result, first answerer) answerer {
	known := map[string]memory.Result{}
	for _, r := range results {
		if lacksPlaces(r) {
			known[r.Site] = r
		}
	}
	return func(index int, call memory.Result) (memory.Result, bool) {
		if r, found := first(index, call); found {
			return r, true
		}
		r, found := known[call.Site]
		return r, found
	}
}

// migrate traces the results where their sites lead. If the files have changed too, a site may mislead, so the live objects are asked.
func (j *job) migrate(m *memory.Memory, c change) error {
	e, err := j.executeBySite(m, c.chart)
	if err != nil {
		return err
	}
	landings := j.trace(e)
	var results []memory.Result
	used, functions := sets.New[string](), map[string]string{}
	for i, r := range e.calls.made {
		if functions[r.Call] = r.Function; !e.calls.drawn[i] || !c.chart && !c.values {
			results = append(results, r)
			used.Insert(r.Site)
		}
	}
	for _, r := range m.Results {
		if r.Unused = true; !used.Has(r.Site) {
			results = append(results, r)
		}
	}
	if m.Results = results; !c.chart && !c.values {
		m.Traced = j.fingerprint(e)
	} else if j.hasCluster() {
		installed, err := j.liveInstallation(e.objects, j.appliedByUs)
		if installed == nil {
			return err
		}
		j.placeAsInstalled(m.Results, j.formsOf(m, e, landings), installed, functions)
	}
	return nil
}

// executeBySite gives a call whose line is new the result of the same call on a line that is gone.
func (j *job) executeBySite(m *memory.Memory, linesMayMove bool) (*execution, error) {
	// A call may take the result of another, as a certificate takes its authority.
	const deepestChain = 4
	moved := map[int]memory.Result{}
	for round := 0; ; round++ {
		e, err := j.execute(m, run{answer: bySite(m.Results, func(index int, call memory.Result) (memory.Result, bool) {
			return moved[index], moved[index].Call == call.Call
		})})
		if err != nil || !linesMayMove || round == deepestChain {
			return e, err
		}
		spare, found := withoutSitesOf(m.Results, e.calls.made), false
		for i, call := range e.calls.made {
			if at := slices.IndexFunc(spare, func(r memory.Result) bool { return r.Call == call.Call }); at >= 0 && e.calls.drawn[i] {
				moved[i], found = spare[at], true
				spare = slices.Delete(spare, at, at+1)
			}
		}
		if !found {
			return e, nil
		}
	}
}

func withoutSitesOf(results, taken []memory.Result) []memory.Result {
	sites := sets.New[string]()
	for _, r := range taken {
		sites.Insert(r.Site)
	}
	return slices.DeleteFunc(slices.Clone(results), func(r memory.Result) bool { return r.Site != "" && sites.Has(r.Site) })
}

// formsOf gives by site the words in which a result shows, such as its hash. One that is now unused takes the turn of a call like its own.
func (j *job) formsOf(m *memory.Memory, e *execution, landings []generated.Landing) map[string][]string {
	const mostTurns = 8
	forms, left := map[string][]string{}, withoutSitesOf(m.Results, e.calls.made)
	for turn := 0; ; turn++ {
		for _, l := range landings {
			if len(l.Calls) == 1 && l.Calls[0] < len(e.calls.made) {
				site := e.calls.made[l.Calls[0]].Site
				forms[site] = append(forms[site], l.Word)
			}
		}
		answers, before := slices.Clone(e.calls.made), len(left)
		for i, call := range answers {
			if at := slices.IndexFunc(left, func(r memory.Result) bool { return r.Call == call.Call }); at >= 0 && !generated.IsDerived(call.Function) {
				answers[i] = left[at]
				left = slices.Delete(left, at, at+1)
			}
		}
		if len(left) == before || turn == mostTurns {
			return forms
		}
		var err error
		if e, err = j.execute(m, run{answer: byIndex(answers)}); err != nil {
			return forms
		}
		landings = j.trace(e)
	}
}

// placeAsInstalled gives each random text the places in which the installed objects show it. functions is by the digest of a call.
func (j *job) placeAsInstalled(results []memory.Result, bySite map[string][]string, installed *installation, functions map[string]string) {
	forms := make([][]string, len(results))
	for i, r := range results {
		if text := generated.TextOf(r); generated.IsFindable(text) {
			forms[i] = append(bySite[r.Site], text)
		}
	}
	found, shown := generated.PlaceTexts(results, forms, slices.Collect(maps.Values(installed.objects)), j.Release.Namespace), sets.New[string]()
	for _, place := range slices.Concat(found...) {
		shown.Insert(place.Field)
	}
	for i, r := range results {
		if len(found[i]) > 0 {
			results[i].Function, results[i].Places, results[i].Unused = cmp.Or(r.Function, functions[r.Call], "randAlphaNum"), found[i], false
		} else if forms[i] != nil {
			results[i].Places = slices.DeleteFunc(r.Places, func(p memory.Place) bool { return shown.Has(p.Field) && !p.Role.IsWeak() })
		}
	}
}
