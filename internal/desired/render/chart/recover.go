package chart

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/addonmanager/addon-manager/internal/desired/render/generated"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// This file reads random texts back from objects that were made without the memory.

// recoverTexts replaces each random text that an object shows with the one that is installed in its place, and renders again.
// Unlike a pin, that holds wherever the chart uses it later. With onlyNew, it leaves those that came from the memory.
func (j *job) recoverTexts(m *memory.Memory, e *execution, installed *installation, onlyNew bool) (*execution, error) {
	found := j.installedTexts(e, installed)
	maps.DeleteFunc(found, func(call int, text string) bool {
		isTaken := slices.ContainsFunc(m.Results, func(r memory.Result) bool { return string(r.Value) == string(tree.Encode(text)) })
		// An installed hash may be of another password.
		mayBeOutdated := !installed.same && slices.Contains([]string{"bcrypt", "htpasswd", "encryptAES"}, e.calls.made[call].Function)
		return mayBeOutdated || onlyNew && (!e.calls.drawn[call] || isTaken || generated.RestartsPods(e.calls.made[call]))
	})
	if len(found) == 0 {
		return e, nil
	}
	for call, text := range found {
		m.Results[call].Value = tree.Encode(text)
	}
	m.Objects = ""
	return j.generate(m, change{})
}

// installedTexts returns by call the installed text that differs from its result.
func (j *job) installedTexts(e *execution, installed *installation) map[int]string {
	var ours, theirs []string
	for _, o := range e.objects {
		if installed.objects[j.keyOf(o)] == nil {
			continue
		}
		rendered, there := textsByField(o.Tree()), textsByField(installed.objects[j.keyOf(o)])
		for _, field := range slices.Sorted(maps.Keys(rendered)) {
			if there[field] != "" && there[field] != rendered[field] {
				ours, theirs = append(ours, rendered[field]), append(theirs, there[field])
			}
		}
	}
	found := map[int]string{}
	for i, result := range e.calls.made {
		var text string
		if json.Unmarshal(result.Value, &text) != nil || text == "" || result.Function == "now" {
			continue
		}
		for at := range ours {
			if there := counterpart(text, ours[at], theirs[at]); there != "" && utf8.ValidString(there) {
				if there != text {
					found[i] = there
				}
				break
			}
		}
	}
	return found
}

// textsByField names the elements of a list where they have names, since other values shift their indexes.
// A Secret's texts are in base64, however they were written.
func textsByField(o tree.Map) map[string]string {
	texts := map[string]string{}
	for path, text := range tree.Texts(o) {
		steps := slices.Clone(path)
		for i, step := range path {
			if _, err := strconv.Atoi(step); err == nil {
				steps[i] = cmp.Or(tree.String(tree.Get(o, path[:i+1]...), "name"), step)
			}
		}
		if o["kind"] == object.Secret.Kind && steps[0] == "stringData" {
			steps[0], text = "data", base64.StdEncoding.EncodeToString([]byte(text))
		}
		texts[strings.Join(steps, "/")] = text
	}
	return texts
}

// counterpart returns what theirs holds where ours holds the random text, or "".
func counterpart(random, ours, theirs string) string {
	// A shorter one may be in a longer text by chance.
	const unmistakable = 6
	for ; ours != "" && theirs != ""; ours, theirs = fromBase64(ours), fromBase64(theirs) {
		at := strings.Index(ours, random)
		end := at + len(random)
		switch {
		case ours == random:
			return theirs
		case at >= 0 && len(random) >= unmistakable && end <= len(theirs) && (len(ours) == len(theirs) || at > 0 && ours[:at] == theirs[:at]):
			return theirs[at:end]
		}
	}
	return ""
}

// recoverLookedUp is for a text that the last version had from lookup, and that this one generates.
func (j *job) recoverLookedUp(m, stored *memory.Memory, e *execution) (*execution, error) {
	installed := &installation{objects: map[object.Key]tree.Map{}}
	for id, seen := range stored.Lookups {
		key, _ := object.ParseID(id)
		resource, served := j.Served.Find(key.Kind.WithVersion(path.Base(tree.String(seen, "apiVersion"))))
		if !served || !slices.Contains(e.calls.drawn, true) {
			continue
		}
		live, err := j.get(Read{resource, key})
		if err != nil {
			return e, err
		}
		if key.Namespace == "" || key.Namespace == j.Former.Namespace {
			key.Namespace = j.Release.Namespace
		}
		if live != nil {
			installed.objects[key] = live.Tree()
		}
	}
	return j.recoverTexts(m, e, installed, true)
}
