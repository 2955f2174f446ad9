package chart

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/render/generated"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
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
	j.trace(e)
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
		j.placeAsInstalled(m.Results, installed, functions)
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

// randomText matches a password that cannot be in an object by chance.
var randomText = regexp.MustCompile(`^"[\w-]{6,}"$`)

// placeAsInstalled gives each random text the places in which the installed objects show it. functions is by the digest of a call.
func (j *job) placeAsInstalled(results []memory.Result, installed *installation, functions map[string]string) {
	var objects []tree.Map
	for _, o := range installed.objects {
		objects = append(objects, generated.Plain(o))
	}
	var probes []generated.Probe
	for i, r := range results {
		var text string
		if !randomText.Match(r.Value) || json.Unmarshal(r.Value, &text) != nil {
			continue
		}
		probe := generated.Probe{Altered: []int{i}, Objects: make([]tree.Map, len(objects))}
		for k, o := range objects {
			if plain := string(tree.Encode(o)); strings.Contains(plain, text) {
				altered := generated.AlterResult(r.Function, r.Value, false)
				probe.Objects[k], _ = tree.Decode([]byte(strings.ReplaceAll(plain, text, string(altered[1:len(altered)-1]))))
			}
		}
		probes = append(probes, probe)
	}
	found, shown := generated.Places(results, generated.Locate(objects, j.Release.Namespace, probes)), sets.New[string]()
	for _, place := range slices.Concat(found...) {
		shown.Insert(place.Field)
	}
	for i, r := range results {
		if len(found[i]) > 0 {
			results[i].Function, results[i].Places, results[i].Unused = cmp.Or(r.Function, functions[r.Call], "randAlphaNum"), found[i], false
		} else if randomText.Match(r.Value) {
			results[i].Places = slices.DeleteFunc(r.Places, func(p memory.Place) bool { return shown.Has(p.Field) && !p.Role.IsWeak() })
		}
	}
}
