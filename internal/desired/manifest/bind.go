package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Entry is a manifest bound to a server. Whatever is wrong with it, it names its object.
type Entry struct {
	key string
	*Manifest
	// Resource is set unless Unserved.
	Resource catalog.Resource
	// Mode is Reconcile or EnsureExists unless Skipped.
	Mode     object.Mode
	Unserved bool
	// Skipped says why its labels keep it from being applied.
	Skipped string
	// Fault says why it cannot be applied.
	Fault *Problem

	after []string
	// defaults are those of its Addon document when it was bound.
	defaults defaults
}

// defaults are what an Addon document gives to manifests that do not say.
type defaults struct {
	namespace string
	mode      object.Mode
}

func defaultsOf(declared *AddonDocument) defaults {
	if declared == nil {
		return defaults{}
	}
	return defaults{declared.Namespace, declared.Mode}
}

// Usable reports whether the entry can be applied.
func (e *Entry) Usable() bool { return e.Skipped == "" && e.Fault == nil }

// Edited returns the entry as if its manifest had been written otherwise. edit must keep its identity.
func (e *Entry) Edited(edit func(document tree.Map)) *Entry {
	edited := *e
	edited.Manifest = e.Manifest.Edited(edit)
	return &edited
}

// Desired is everything that the directory asks of one cluster. It is not changed once it is returned.
type Desired struct {
	Directory *Directory
	Entries   []*Entry
	ByKey     map[object.Key]*Entry
	// Hooks holds the entries of the hooks that may run. They are not among the Entries.
	Hooks map[object.Key]*Entry
	// Addons are in the order of a serial rollout: by name, each after those that it names.
	Addons      []*Addon
	AddonByName map[string]*Addon
	// Defined holds the CRD entry of each kind that the directory defines.
	Defined map[object.Kind]*Entry
	// IncompleteFiles says why a file may name more than could be read from it.
	IncompleteFiles map[string]string
	// Kinds lists those of the usable entries.
	Kinds []object.Kind
	// Namespaces holds those that the manifests are in or define.
	Namespaces map[string]bool

	// DefaultNamespace is the one that some manifest was given for naming none, or "".
	DefaultNamespace string

	// Keyed is true when the digests of its Secrets are sealed.
	Keyed bool
	// Untouched holds the objects that a rollback leaves as they are. They have no entry, and are not stale.
	Untouched map[object.Key]bool

	// Outdated is true for the stand-in of files that the set has moved on from. It names no object.
	Outdated bool

	served *catalog.Catalog
	// shared holds the objects that several addons define.
	shared sets.Set[object.Key]
	// unserved holds the kind and name of the entries whose group and scope are not certain.
	unserved     sets.Set[kindAndName]
	hasConflicts bool
}

type kindAndName struct{ kind, name string }

func kindAndNameOf(key object.Key) kindAndName {
	return kindAndName{strings.ToLower(key.Kind.Kind), key.Name}
}

// Names reports whether any manifest may mean this object.
func (d *Desired) Names(key object.Key) bool {
	return d.ByKey[key] != nil || d.Hooks[key] != nil || d.Untouched[key] || len(d.unserved) > 0 && d.unserved.Has(kindAndNameOf(key))
}

// WithHooks returns the Entries and the Hooks.
func (d *Desired) WithHooks() []*Entry {
	return slices.AppendSeq(slices.Clip(d.Entries), maps.Values(d.Hooks))
}

// Binder binds a directory again and again, reusing the entries that have not changed.
type Binder struct {
	// Namespace is given to manifests that have none.
	Namespace string
	Set       string
	// Key seals the digests of Secrets, unless it is "".
	Key string

	keyedWith string
	catalog   *catalog.Catalog
	boundTo   string
	entries   map[*Manifest]*Entry
	implied   map[impliedNamespace]*Entry
	last      *Desired
}

// Bind returns the very same Desired as before when neither argument nor the namespace has changed.
func (b *Binder) Bind(dir *Directory, served *catalog.Catalog) *Desired {
	if b.catalog != served || b.boundTo != b.Namespace || b.keyedWith != b.Key {
		*b = Binder{Namespace: b.Namespace, Set: b.Set, Key: b.Key, catalog: served, boundTo: b.Namespace, keyedWith: b.Key, last: b.last}
	} else if b.last.Directory == dir {
		return b.last
	}
	d := &Desired{
		Directory: dir, ByKey: make(map[object.Key]*Entry, len(dir.Manifests)), Defined: map[object.Kind]*Entry{},
		IncompleteFiles: map[string]string{}, Namespaces: map[string]bool{}, unserved: sets.New[kindAndName](),
		AddonByName: make(map[string]*Addon, len(dir.Addons)), shared: sets.New[object.Key](), Keyed: b.Key != "", served: served,
	}
	for _, blank := range dir.Blank {
		d.IncompleteFiles[blank.File] = "is blank"
	}
	scopes := definedScopes(dir)
	entries := make(map[*Manifest]*Entry, len(dir.Manifests))
	bind := func(m *Manifest) *Entry {
		entry, declared := b.entries[m], dir.Documents[m.From.Addon]
		if entry == nil || entry.Unserved || entry.defaults != defaultsOf(declared) {
			entry = b.bind(m, declared, scopes)
			entry.key = b.Key
		}
		// A chart is told the namespace, and may write it into its objects.
		given := m.Namespace == "" && entry.Namespace != "" || declared != nil && declared.Chart.Name != ""
		if given && entry.defaults.namespace == "" && m.From.Addon != object.AdmissionAddon {
			d.DefaultNamespace = b.Namespace
		}
		entries[m] = entry
		return entry
	}
	for _, m := range dir.Manifests {
		d.add(bind(m))
	}
	for name := range dir.Addons {
		d.AddonByName[name] = b.newAddon(name, dir, bind)
	}
	for _, m := range dir.Hooks {
		addon := d.AddonByName[m.From.Addon]
		addon.Hooks = append(addon.Hooks, hookOf(bind(m)))
	}
	for i, entry := range d.Entries {
		if d.hasConflicts {
			d.Entries[i] = d.ByKey[entry.Key]
		}
		if d.Entries[i].Usable() && !slices.Contains(d.Kinds, entry.Kind) {
			d.Kinds = append(d.Kinds, entry.Kind)
		}
		if entry.Kind == object.CRD {
			d.Defined[entry.Defines] = d.Entries[i]
		}
	}
	d.groupAddons(b.last, b.Key)
	b.addNamespaces(d)
	d.addHooks()
	b.entries, b.last = entries, d
	return d
}

// definedScopes tells for each kind that the directory defines whether it is namespaced.
func definedScopes(dir *Directory) map[object.Kind]bool {
	scopes := map[object.Kind]bool{}
	for _, m := range dir.Manifests {
		if m.Kind == object.CRD {
			scopes[m.Defines] = m.DefinesNamespaced
		}
	}
	return scopes
}

func (b *Binder) bind(m *Manifest, declared *AddonDocument, scopes map[object.Kind]bool) *Entry {
	given := defaultsOf(declared)
	// Only the label can protect the object once its files are gone.
	if given.mode == object.EnsureExists && m.Mode() == object.NoMode {
		m = m.Edited(func(document tree.Map) {
			tree.Set(document, string(given.mode), "metadata", "labels", object.ModeLabel)
		})
	}
	resource, served := b.catalog.Find(m.Written)
	namespaced := resource.Namespaced
	if !served {
		namespaced = b.likelyNamespaced(m, scopes)
	}
	switch {
	case !namespaced:
		m = m.inNamespace("")
	case m.From.Addon == object.AdmissionAddon:
		m = m.inNamespace(cmp.Or(m.Namespace, "default"))
	default:
		m = m.inNamespace(cmp.Or(m.Namespace, given.namespace, b.Namespace))
	}
	e := &Entry{Manifest: m, Resource: resource, Unserved: !served, Fault: m.Invalid, after: m.List(object.AfterAnnotation), defaults: given}
	switch {
	case !served:
		e.Fault = &Problem{m.From, b.catalog.WhyUnserved(m.Written)}
	case !resource.Stored:
		e.Fault = &Problem{m.From, "objects of this kind are not stored, so they cannot be managed"}
	case e.Fault == nil:
		e.Fault = checkAnnotations(m)
	}
	e.Mode, e.Skipped = b.mode(cmp.Or(m.Mode(), given.mode))
	return e
}

// likelyNamespaced is for a manifest whose kind is not served in its version.
func (b *Binder) likelyNamespaced(m *Manifest, scopes map[object.Kind]bool) bool {
	if other, found := b.catalog.Preferred(m.Kind); found {
		return other.Namespaced
	}
	if namespaced, defined := scopes[m.Kind]; defined {
		return namespaced
	}
	return m.Namespace != ""
}

func (b *Binder) mode(mode object.Mode) (_ object.Mode, skipped string) {
	switch {
	case mode == object.Reconcile || mode == object.EnsureExists:
		return mode, ""
	case mode != object.NoMode:
		return mode, fmt.Sprintf("skipped: unknown mode %q; set the label %s to Reconcile or EnsureExists", mode, object.ModeLabel)
	case b.Set == object.DefaultSet:
		return mode, fmt.Sprintf("skipped: add the label %s: Reconcile (or use --set NAME)", object.ModeLabel)
	}
	return object.Reconcile, ""
}

func checkAnnotations(m *Manifest) *Problem {
	for _, item := range m.List(object.ReplacesAnnotation) {
		if parts := strings.Split(item, "/"); len(parts) < 2 || len(parts) > 3 {
			return &Problem{m.From, fmt.Sprintf("%s: %q is not Kind/name or Kind/namespace/name", object.ReplacesAnnotation, item)}
		}
	}
	for _, item := range m.List(object.IgnoreAnnotation) {
		path := tree.Pointer(item)
		identity := path[0] == "apiVersion" || path[0] == "kind" ||
			path[0] == "metadata" && (len(path) == 1 || path[1] == "name" || path[1] == "namespace")
		if !strings.HasPrefix(item, "/") || identity {
			return &Problem{m.From, fmt.Sprintf("%s: %q is not a JSON pointer to a field, such as /spec/replicas", object.IgnoreAnnotation, item)}
		}
	}
	return nil
}

func (d *Desired) add(e *Entry) {
	switch {
	case e.Unserved:
		d.IncompleteFiles[e.From.File] = fmt.Sprintf("holds a %s in %s, which the server does not serve", e.Written.Kind, e.Written.GroupVersion())
		d.unserved.Insert(kindAndNameOf(e.Key))
	case e.UnknownField != nil && strings.HasPrefix(e.UnknownField.Message, `unknown field "metadata.`):
		// A misspelt "namespace" makes the manifest name another object.
		d.IncompleteFiles[e.From.File] = "has an " + e.UnknownField.Message
	}
	if e.Kind == object.Namespace {
		d.Namespaces[e.Name] = true
	} else if e.Namespace != "" && e.From.Addon != object.AdmissionAddon {
		d.Namespaces[e.Namespace] = true
	}
	first := d.ByKey[e.Key]
	if first != nil && first.From.Addon != e.From.Addon {
		d.shared.Insert(e.Key)
	}
	switch {
	case first == nil:
		d.ByKey[e.Key] = e
		d.Entries = append(d.Entries, e)
	case first.Digest != e.Digest:
		conflicting := *first
		conflicting.Skipped = ""
		conflicting.Fault = &Problem{first.From, fmt.Sprintf("defined differently in %s and %s; it is left as it is", first.From, e.From)}
		d.ByKey[e.Key], d.hasConflicts = &conflicting, true
	}
}
