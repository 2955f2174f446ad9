package rollback

import (
	"cmp"
	"encoding/base64"
	"iter"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// This file keeps an earlier version from bringing back a secret that has been rotated since.

// Rotated is a version with today's values of its secret variables.
type Rotated struct {
	Content history.Content
	// Changed is true when a manifest has, and NewValues when a variable has.
	Changed, NewValues bool
}

// Revoked lists the objects that may have held an earlier value, in a form that could not be replaced.
func Revoked(content history.Content) (keys []object.Key) {
	for _, o := range content.Objects {
		if o.Revoked {
			keys = append(keys, o.Key())
		}
	}
	return keys
}

// rotation gives today's value for each earlier one. That is "" if the variable has none now.
type rotation struct {
	values map[string]string
	// earlier finds the earlier values in more forms than can be replaced.
	earlier secret.Mask
}

// forms are those in which a value can be replaced.
var forms = []func(string) string{
	func(value string) string { return value },
	func(value string) string { return base64.StdEncoding.EncodeToString([]byte(value)) },
	url.QueryEscape,
}

// Rotate takes the addon as its files have it today. Those tell where a value is a secret, and where a text only happens to hold it.
// Only a chart can derive a hash or a ciphertext from a secret.
func Rotate(content history.Content, files *manifest.Desired, addon *manifest.Addon, hasChart bool) Rotated {
	result := Rotated{Content: content}
	r := &rotation{values: rotatedValues(content, files, addon)}
	if len(r.values) == 0 {
		return result
	}
	for value := range r.values {
		r.earlier.Add(value)
	}
	result.Content.Objects, result.Content.Variables = slices.Clone(content.Objects), maps.Clone(content.Variables)
	for name, value := range content.Variables {
		if now := r.values[value]; now != "" && files.Directory.Secrets[name] == now {
			result.Content.Variables[name], result.NewValues = now, true
		}
	}
	for i, o := range content.Objects {
		document, err := tree.Decode(o.Manifest)
		if err != nil {
			continue
		}
		changed, clean := r.rewrite(document, textsByField(files.ByKey[o.Key()]), hasChart)
		if !clean {
			result.Content.Objects[i] = history.Object{ID: o.ID, File: o.File, Revoked: true}
		} else if changed {
			result.Changed = true
			result.Content.Objects[i].Manifest, result.Content.Objects[i].Digest = tree.Encode(document), ""
		}
	}
	if len(Revoked(result.Content)) > 0 {
		// Those objects may still have the earlier values. No variable can have such a name, so they stay revoked.
		for name, value := range content.Variables {
			if result.Content.Variables[name] != value {
				result.Content.Variables[name+" "+object.Digest(value)] = value
			}
		}
	}
	return result
}

func rotatedValues(content history.Content, files *manifest.Desired, addon *manifest.Addon) map[string]string {
	values, today := map[string]string{}, files.Directory.Secrets
	for name, value := range content.Variables {
		if today[name] != value {
			values[value] = cmp.Or(today[name], values[value])
		}
	}
	if content.Variables != nil {
		return values
	}
	// Without their names, the earlier values are known by the places that today's have.
	current := slices.Collect(maps.Values(today))
	for _, value := range content.Secrets {
		if plain := decoded(value); !slices.Contains(current, value) && !slices.Contains(current, plain) {
			values[value] = ""
		}
	}
	for _, o := range content.Objects {
		if len(values) == 0 {
			break
		}
		document, _ := tree.Decode(o.Manifest)
		now := textsByField(files.ByKey[o.Key()])
		for path, text := range plainTexts(document) {
			for _, value := range addon.Secrets {
				prefix, suffix, found := strings.Cut(now[fieldOf(path)], value)
				prefix = prefix[strings.LastIndex(prefix, separator)+1:]
				suffix, _, _ = strings.Cut(suffix, separator)
				former := strings.TrimSuffix(strings.TrimPrefix(text, prefix), suffix)
				if found && former != value && (slices.Contains(content.Secrets, former) || slices.Contains(content.Secrets, forms[1](former))) {
					values[former] = value
				}
			}
		}
	}
	return values
}

// rewrite puts today's values into a manifest. clean is false if an earlier one may be left in it.
func (r *rotation) rewrite(document tree.Map, today map[string]string, mayDerive bool) (changed, clean bool) {
	isSecret := secret.IsSecret(tree.String(document, "kind"))
	for path, text := range plainTexts(document) {
		field := fieldOf(path)
		isData := isSecret && strings.HasPrefix(field, "data/")
		next := r.replace(text, today[field], isData)
		if r.count(next) > r.count(today[field]) || isData && mayDerive && next == text && text != today[field] {
			return false, false
		}
		if next != text {
			if isData && path[0] == "data" {
				next = forms[1](next)
			}
			tree.Set(document, next, path...)
			changed = true
		}
	}
	return changed, true
}

// replace leaves a value alone where today's text has it too, as the image postgres has the password postgres.
func (r *rotation) replace(text, today string, isData bool) string {
	var pairs []string
	for _, earlier := range slices.Sorted(maps.Keys(r.values)) {
		for _, form := range forms {
			value := form(r.values[earlier])
			if rest := strings.ReplaceAll(today, value, ""); value != "" && (isData || rest != today) && !strings.Contains(rest, form(earlier)) {
				pairs = append(pairs, form(earlier), value)
			}
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// count returns how many earlier values a text holds, outside today's.
func (r *rotation) count(text string) int {
	for _, value := range r.values {
		for _, form := range forms {
			text = strings.ReplaceAll(text, form(value), "")
		}
	}
	return len(r.earlier.Within([]byte(text)))
}

// plainTexts yields the texts that may hold a secret, with a Secret's data decoded.
func plainTexts(document tree.Map) iter.Seq2[[]string, string] {
	isSecret := secret.IsSecret(tree.String(document, "kind"))
	return func(yield func([]string, string) bool) {
		for path, text := range tree.Texts(document) {
			if isSecret && path[0] == "data" {
				text = decoded(text)
			}
			names := len(path) == 1 || len(path) == 2 && path[0] == "metadata"
			if !names && !yield(path, text) {
				return
			}
		}
	}
}

func decoded(text string) string {
	data, _ := base64.StdEncoding.DecodeString(text)
	return string(data)
}

// fieldOf leaves out the indexes of lists, which shift between versions.
func fieldOf(path []string) string {
	steps := slices.DeleteFunc(slices.Clone(path), func(step string) bool { return strings.Trim(step, "0123456789") == "" })
	return strings.Replace(strings.Join(steps, "/"), "stringData/", "data/", 1)
}

const separator = "\x00"

// textsByField joins the texts of a list's elements. The entry may be nil.
func textsByField(e *manifest.Entry) map[string]string {
	texts := map[string]string{}
	if e == nil {
		return texts
	}
	for path, text := range plainTexts(e.Tree()) {
		if field := fieldOf(path); texts[field] == "" {
			texts[field] = text
		} else {
			texts[field] += separator + text
		}
	}
	return texts
}
