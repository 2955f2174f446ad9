package chart

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/render/generated"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// This file takes random texts from the installed objects, where the memory cannot give them.

// installedTexts returns by call the installed text that differs from its result.
func (j *job) installedTexts(e *execution, installed *installation) map[int]string {
	var ours, theirs []tree.Map
	for _, o := range e.objects {
		if there := installed.objects[j.keyOf(o)]; there != nil {
			ours, theirs = append(ours, o.Tree()), append(theirs, there)
		}
	}
	found := generated.ReadBack(e.calls.made, ours, theirs, j.Release.Namespace, installed.same)
	// An installed hash may be of another password.
	maps.DeleteFunc(found, func(call int, _ string) bool {
		return !installed.same && slices.Contains([]string{"bcrypt", "htpasswd", "encryptAES"}, e.calls.made[call].Function)
	})
	return found
}

// withTexts makes some texts the results of their calls, and renders again. Unlike a pin, that holds wherever the chart uses them later.
func (j *job) withTexts(m *memory.Memory, e *execution, texts map[int]string) (*execution, error) {
	if len(texts) == 0 {
		return e, nil
	}
	for call, text := range texts {
		m.Results[call].Value = tree.Encode(text)
	}
	m.Objects = ""
	return j.generate(m, change{})
}

// keepLiveTexts is for a text that the last version had from lookup, or that a new chart makes in another way.
func (j *job) keepLiveTexts(m, stored *memory.Memory, e *execution, newChart bool) (*execution, error) {
	fields, callOf := sets.New[string](), map[string]string{}
	for _, r := range stored.Results {
		callOf[generated.TextOf(r)] = r.Call
		for _, place := range r.Places {
			if !r.Unused && place.Role != memory.Checksum && place.Role != memory.InPodAnnotation {
				fields.Insert(place.Field)
			}
		}
	}
	installed, wanted := &installation{objects: map[object.Key]tree.Map{}}, sets.New[int]()
	plain := sync.OnceValue(func() (texts []string) {
		for _, o := range e.objects {
			texts = append(texts, strings.ToLower(string(tree.Encode(generated.Plain(o.Tree())))))
		}
		return texts
	})
	for call, r := range e.calls.made {
		text := generated.TextOf(r)
		if text == "" || callOf[text] == r.Call || generated.RestartsPods(r) {
			continue
		}
		remade := newChart && (r.Function == "shuffle" || !generated.IsDerived(r.Function)) && slices.ContainsFunc(r.Places, func(p memory.Place) bool { return fields.Has(p.Field) })
		quoted := strings.ToLower(string(r.Value[1 : len(r.Value)-1]))
		for i, o := range e.objects {
			resource, served := j.Served.Find(o.Written)
			key := j.keyOf(o)
			if key.Namespace == j.Release.Namespace && j.Former.Namespace != "" {
				key.Namespace = j.Former.Namespace
			}
			if !served || !resource.Namespaced || !remade && (stored.Lookups[key.ID()] == nil || callOf[text] != "") || !strings.Contains(plain()[i], quoted) {
				continue
			}
			live, err := j.get(Read{resource, key})
			if err != nil {
				return e, err
			}
			if live != nil {
				installed.objects[j.keyOf(o)] = live.Tree()
				tree.Set(installed.objects[j.keyOf(o)], j.keyOf(o).Namespace, "metadata", "namespace")
				wanted.Insert(call)
			}
		}
	}
	texts := j.installedTexts(e, installed)
	maps.DeleteFunc(texts, func(call int, text string) bool {
		return !wanted.Has(call) || slices.ContainsFunc(e.calls.made, func(r memory.Result) bool { return generated.TextOf(r) == text })
	})
	return j.withTexts(m, e, texts)
}
