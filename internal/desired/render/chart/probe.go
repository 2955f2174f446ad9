package chart

import (
	"cmp"
	"encoding/base64"
	"errors"
	"reflect"
	"slices"
	"text/template"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/generated"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// This file runs the templates again with some inputs altered, to see what depends on them.

// answerAltered gives the results of the real run, altered where alter says so, or where the arguments are.
func answerAltered(real []memory.Result, alter func(index int) bool, onlyKeys bool) answerer {
	return func(index int, call memory.Result) (memory.Result, bool) {
		if index >= len(real) || real[index].Function != call.Function {
			panic(errors.New("the probe makes other calls"))
		}
		r := real[index]
		if differs := r.Call != call.Call; differs || alter(index) {
			r.Call, r.Value = call.Call, generated.AlterResult(r.Function, r.Value, onlyKeys && !differs)
		}
		return r, true
	}
}

// beLenient lets a probe pass the checks that a real value would.
func beLenient(functions template.FuncMap) {
	functions["fail"] = func(string) string { return "" }
	build := sprigFunctions()["buildCustomCert"]
	functions["buildCustomCert"] = around(build, func(args []reflect.Value, _ func() []reflect.Value) []reflect.Value {
		certificate, _ := base64.StdEncoding.DecodeString(args[0].String())
		key, _ := base64.StdEncoding.DecodeString(args[1].String())
		return decodeResult(reflect.TypeOf(build), tree.Encode(tree.Map{"Cert": string(certificate), "Key": string(key)}))
	})
}

// compare returns the probe's version of each object that differs, in the order of e.objects. unknown holds
// the indexes of those that it has none of.
func (j *job) compare(e, probe *execution) (objects []tree.Map, unknown []int) {
	objects = make([]tree.Map, len(e.objects))
	for name, output := range e.outputs {
		if probe.outputs[name] == output {
			continue
		}
		ours := e.parsed[name]
		theirs, err := j.parse(name, probe.outputs[name])
		for i, o := range ours {
			at := slices.Index(e.objects, o)
			if len(theirs) != len(ours) {
				i = slices.IndexFunc(theirs, func(m *manifest.Manifest) bool { return m.Key == o.Key })
			}
			if err != nil || i < 0 {
				unknown = append(unknown, at)
			} else if theirs[i].Digest != o.Digest {
				objects[at] = theirs[i].Tree()
			}
		}
	}
	return objects, unknown
}

// probe alters each group of calls in turn. A probe that fails says nothing.
func (j *job) probe(e *execution, groups [][]int) (probes []generated.Probe) {
	for _, group := range groups {
		altered := sets.New(group...)
		probe, err := j.runTemplates(e.memory, run{answer: answerAltered(e.calls.made, altered.Has, false), isProbe: true})
		if err == nil {
			objects, _ := j.compare(e, probe)
			probes = append(probes, generated.Probe{Altered: group, Objects: objects, Checksums: !slices.Equal(probe.calls.checksums, e.calls.checksums)})
		}
	}
	return probes
}

func (j *job) locate(e *execution, probes []generated.Probe) []generated.Landing {
	objects := make([]tree.Map, len(e.objects))
	for i, o := range e.objects {
		if slices.ContainsFunc(probes, func(p generated.Probe) bool { return p.Objects[i] != nil }) {
			objects[i] = o.Tree()
		}
	}
	return generated.Locate(objects, j.Release.Namespace, probes)
}

// trace gives each call its places, and returns what it found.
func (j *job) trace(e *execution) []generated.Landing {
	probes := j.probe(e, generated.Groups(len(e.calls.made)))
	landings := j.locate(e, probes)
	if doubts := generated.Doubts(len(e.calls.made), landings); len(doubts) > 0 {
		landings = j.locate(e, append(probes, j.probe(e, doubts)...))
	}
	for i, places := range generated.Places(e.calls.made, landings) {
		e.calls.made[i].Places = places
	}
	return landings
}

// fingerprint takes one probe, in which every result is altered.
func (j *job) fingerprint(e *execution) string {
	if e.fingerprint == "" && len(e.calls.made) > 0 {
		all := make([]int, len(e.calls.made))
		for i := range all {
			all[i] = i
		}
		landings := j.locate(e, j.probe(e, [][]int{all}))
		// With no evidence, any change of the objects may have moved a value.
		if e.fingerprint = generated.Fingerprint(e.calls.made, landings); len(landings) == 0 {
			e.fingerprint = j.digestOf(e)
		}
	}
	return cmp.Or(e.fingerprint, "none")
}
