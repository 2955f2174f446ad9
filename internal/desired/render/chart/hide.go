package chart

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/generated"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// This file finds what depends on a secret: a secret variable, a generated value, or a Secret that lookup found.

// secretAlterations replaces each secret variable. The longest come first, since one may be a part of another.
func (j *job) secretAlterations() *strings.Replacer {
	var pairs []string
	for _, value := range slices.SortedFunc(slices.Values(j.Secrets), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, value, generated.AlterSecret(value))
	}
	return strings.NewReplacer(pairs...)
}

func (j *job) alterSecrets(functions template.FuncMap, values tree.Map) {
	alterations := j.secretAlterations()
	for path, text := range tree.Texts(values) {
		tree.Set(values, alterations.Replace(text), path...)
	}
	lookup := functions["lookup"].(func(apiVersion, kind, namespace, name string) (tree.Map, error))
	functions["lookup"] = func(apiVersion, kind, namespace, name string) (tree.Map, error) {
		found, err := lookup(apiVersion, kind, namespace, name)
		for _, o := range append(tree.List{found}, tree.ListAt(found, "items")...) {
			for key, value := range tree.MapAt(o, "data") {
				if plain := fromBase64(tree.String(value)); kind == "Secret" && plain != "" && !isPublic(plain) {
					tree.Set(o, base64.StdEncoding.EncodeToString([]byte(generated.AlterSecret(plain))), "data", key)
				}
			}
		}
		return found, err
	}
}

func isPublic(text string) bool {
	return strings.HasPrefix(text, "-----BEGIN CERTIFICATE-----") && !strings.Contains(text, "PRIVATE KEY")
}

// probeSecrets returns nil if a run has seen none. With no cluster, what is generated is never used, and so no secret.
func (j *job) probeSecrets(e *execution, strict bool) (*execution, error) {
	made := e.calls.made
	isSecret := func(r memory.Result) bool { return j.hasCluster() && generated.IsSecret(r) }
	if len(j.Secrets) == 0 && !e.lookups.foundSecret && !slices.ContainsFunc(made, isSecret) {
		return nil, nil
	}
	answer := answerAltered(made, func(index int) bool { return isSecret(made[index]) }, true)
	return j.runTemplates(e.memory, run{answer: answer, isProbe: true, altersSecrets: true, strict: strict})
}

// findDerived takes the objects as they are applied, in the order of e.objects. Of an object that the probe does not give, all is hidden.
func (j *job) findDerived(e *execution, objects []*manifest.Manifest) (derived secret.Derived, _ error) {
	// A live object may still have one that this version does not.
	for _, r := range e.memory.Results {
		if text := generated.TextOf(r); j.hasCluster() && generated.IsSecret(r) && generated.IsFindable(text) {
			derived.AddText(text)
		}
	}
	probe, err := j.probeSecrets(e, false)
	if probe == nil {
		return derived, nil
	}
	altered, unknown := j.compare(e, probe)
	literal := j.secretAlterations()
	for i, o := range objects {
		switch {
		case err != nil || slices.Contains(unknown, i):
			derived.Add(o.Tree(), nil, nil, literal)
		case altered[i] != nil && j.isNamedAfterSecret(o, altered[i]):
			return derived, fmt.Errorf("the name of a %s is made from a secret variable, and names are shown to everyone", o.Kind.Kind)
		case altered[i] != nil:
			derived.Add(o.Tree(), e.objects[i].Tree(), altered[i], literal)
		}
	}
	return derived, nil
}

// isNamedAfterSecret lets a hash pass, and a secret so short that a name may have it by chance.
func (j *job) isNamedAfterSecret(o *manifest.Manifest, altered tree.Map) bool {
	const unmistakable = 12
	name := o.Namespace + "/" + o.Name
	return name != tree.String(altered, "metadata", "namespace")+"/"+tree.String(altered, "metadata", "name") && slices.ContainsFunc(j.Secrets, func(value string) bool {
		return len(value) >= unmistakable && strings.Contains(strings.ToLower(name), strings.ToLower(value))
	})
}

// withoutSecrets hides the words of a template's error that differ with other secrets.
func (j *job) withoutSecrets(err error) error {
	if j.last == nil || j.last.parsed != nil {
		return err
	}
	_, other := j.probeSecrets(j.last, true)
	if other == nil {
		return err
	}
	words, theirs := strings.Fields(err.Error()), strings.Fields(other.Error())
	for i, word := range words {
		if !slices.Contains(theirs, word) && (len(words) == len(theirs) || i > 0 && words[0] == theirs[0]) {
			words[i] = secret.Hidden
		}
	}
	return errors.New(strings.Join(slices.CompactFunc(words, func(a, b string) bool { return a == secret.Hidden && b == a }), " "))
}
