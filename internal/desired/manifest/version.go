package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Version is what an addon's files and variables say, after parsing, with secret variables counted by
// name. A rotated secret, a new API in the cluster or a new key may change its objects, but not its version.
type Version struct {
	// Objects is the digest of the objects and hooks that the files gave.
	Objects string
	// Sealed is the digest of files that may hold secrets, under the set's key, and after a slash that of the release.
	// It is "" for other files, or with no key.
	Sealed Sealed
	// Open is made without the key, so it leaves out the values of Secrets. It is "" if it equals Objects.
	Open string
}

// IsZero is true for no version.
func (v Version) IsZero() bool { return v == Version{} }

// Same reports whether two readings are of one version. An edit that changes no object makes no new one.
func (v Version) Same(other Version) bool {
	switch {
	case v.Objects == other.Objects:
		return true
	case v.Sealed != "" && v.Sealed.Comparable(other.Sealed):
		return v.Sealed == other.Sealed
	}
	return cmp.Or(v.Open, v.Objects) == cmp.Or(other.Open, other.Objects)
}

// SameButForRelease reports whether two charts have the same files and values, whatever their releases are called.
func (v Version) SameButForRelease(other Version) bool {
	mine, _, _ := strings.Cut(string(v.Sealed), "/")
	return mine != "" && strings.HasPrefix(string(other.Sealed), mine+"/")
}

// Written describes a part of an addon's files as it was before the secret variables were put in.
type Written struct {
	Digest string
	// Secrets holds the values of the secret variables that it uses, by name.
	Secrets map[string]string
}

// describe must be called before the references in the value are replaced. The receiver may be nil.
func (v *Variables) describe(value tree.Value) (w Written) {
	text := string(tree.Encode(value))
	parts := []string{text}
	for _, match := range reference.FindAllStringSubmatch(text, -1) {
		if v == nil || strings.HasPrefix(match[0], "$$") {
			continue
		}
		if variable := v.ByName[match[1]]; variable.File == "" {
			parts = append(parts, object.Digest(variable.Text, fmt.Sprintf("%T", variable.Value)))
		} else {
			w.addSecrets(map[string]string{match[1]: variable.Text})
		}
	}
	w.Digest = object.Digest(parts...)
	return w
}

// Add makes the description cover one more part.
func (w *Written) Add(part Written) {
	w.Digest = object.Digest(w.Digest, part.Digest)
	w.addSecrets(part.Secrets)
}

func (w *Written) addSecrets(secrets map[string]string) {
	if w.Secrets == nil && len(secrets) > 0 {
		w.Secrets = map[string]string{}
	}
	maps.Copy(w.Secrets, secrets)
}

// setVersion takes the set's key, which may be "".
func (a *Addon) setVersion(key string) {
	all := slices.Clone(a.Entries)
	for _, hook := range a.Hooks {
		all = append(all, hook.Entry)
	}
	digestBy := func(of func(*Entry) string) string {
		digests := make([]string, len(all))
		for i, e := range all {
			digests[i] = of(e)
		}
		digests = slices.DeleteFunc(digests, func(digest string) bool { return digest == "" })
		slices.Sort(digests)
		return object.Digest(digests...)
	}
	secrets := Written{}
	secrets.addSecrets(a.Chart.Secrets)
	for _, e := range all {
		secrets.addSecrets(e.written.Secrets)
	}
	a.Secrets = secrets.Secrets
	a.Version = Version{Objects: digestBy(func(e *Entry) string { return e.sealed(key) })}
	hasSecret := slices.ContainsFunc(all, func(e *Entry) bool { return e.IsSecret() })
	if hasSecret {
		a.UnsealedDigest = digestBy(func(e *Entry) string { return e.Digest })
	}
	if hasSecret || len(a.Secrets) > 0 {
		if open := digestBy((*Entry).openDigest); open != a.Version.Objects {
			a.Version.Open = open
		}
	}
	if key != "" && (hasSecret || a.Release != nil) {
		a.Version.Sealed = SealWith(key, object.Digest(a.Chart.Digest, digestBy((*Entry).writtenDigest))) + Sealed("/"+object.Digest(a.Release.String())[:6])
	}
}

// writtenDigest is "" for what a chart gave, since the chart and its values count in its place.
func (e *Entry) writtenDigest() string {
	switch {
	case e.Part != Plain:
		return ""
	case len(e.written.Secrets) > 0:
		return object.Digest(e.ID(), string(e.Mode), e.written.Digest)
	}
	return e.Digest
}

// openDigest counts a Secret by its name. A chart's values may be secret too, so its objects count instead.
func (e *Entry) openDigest() string {
	if e.IsSecret() || e.Part != Plain {
		return e.sealed("")
	}
	return e.writtenDigest()
}
