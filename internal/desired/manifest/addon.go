package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
)

// Addon is one top-level file or folder.
type Addon struct {
	Name    string
	Entries []*Entry
	// Release is nil unless the addon has a chart.
	Release *Release
	// Hooks are its chart's, in the order in which Helm runs them, and those of its plain files that never run.
	Hooks []*Hook
	// Prune holds whitelist entries that are added for this addon's objects.
	Prune []string
	// Chart is zero unless the addon has one.
	Chart ChartSource
	// Version does not change with the order of the objects, or with comments.
	Version Version
	// UnsealedDigest is "" unless the addon has a Secret. It must never be stored.
	UnsealedDigest string
	// Secrets holds the values of the secret variables that it uses, by name.
	Secrets map[string]string
	// After lists the addons that must be healthy for this one to change.
	After []string
	// Fault is a wrong name in After, or a cycle.
	Fault *Problem
	// Unreadable is true when one of its files could not be read.
	Unreadable   bool
	HasBlankFile bool
	// Rollback, unless it is nil, overrides the set's choice. Restarts is restartOnConfigChange.
	Rollback *bool
	Restarts bool
	// Restored is nil unless the addon is rolled back.
	Restored *Restoration

	files     *Addon
	afterFrom Origin
	// digested are the entries that count in Version.
	digested []*Entry
}

// Whole is false while one of its files may lack something.
func (a *Addon) Whole() bool { return !a.Unreadable && !a.HasBlankFile }

// newAddon has all but the entries. bind is for its hooks.
func (b *Binder) newAddon(name string, dir *Directory, bind func(*Manifest) *Entry) *Addon {
	addon := &Addon{Name: name, Chart: dir.ChartSources[name]}
	document := dir.Documents[name]
	if document == nil {
		return addon
	}
	addon.Prune = document.Prune
	addon.After, addon.afterFrom = slices.Clone(document.After), document.From
	addon.Rollback, addon.Restarts = document.Rollback, document.Restarts
	if document.Chart.Name != "" {
		addon.Release = new(addon.Chart.Release)
	}
	if chart := dir.Charts[name]; chart != nil {
		for _, m := range chart.Hooks {
			addon.Hooks = append(addon.Hooks, hookOf(bind(m)))
		}
		sortHooks(addon.Hooks)
	}
	return addon
}

// groupAddons reuses the digests of the previous result, which may be nil.
func (d *Desired) groupAddons(previous *Desired, key string) {
	for _, problem := range d.Directory.Problems {
		if addon := d.AddonByName[problem.Addon]; addon != nil {
			addon.Unreadable = true
		}
	}
	for _, blank := range d.Directory.Blank {
		d.AddonByName[blank.Addon].HasBlankFile = true
	}
	for _, e := range d.Entries {
		addon := d.AddonByName[e.From.Addon]
		addon.Entries = append(addon.Entries, e)
		if len(e.after) > 0 {
			addon.After, addon.afterFrom = append(addon.After, e.after...), e.From
		}
	}
	for _, addon := range d.AddonByName {
		if same := previous.unchanged(addon); same != nil {
			addon.Version, addon.Secrets = same.Version, same.Secrets
			addon.UnsealedDigest = same.UnsealedDigest
		} else {
			addon.setVersion(key)
		}
		addon.digested = slices.Clip(addon.Entries)
		slices.Sort(addon.After)
		addon.After = slices.Compact(addon.After)
	}
	placed := sets.New[string]()
	if controls := d.AddonByName[object.AdmissionAddon]; controls != nil {
		d.place(controls, nil, placed)
	}
	for _, name := range slices.Sorted(maps.Keys(d.AddonByName)) {
		d.place(d.AddonByName[name], nil, placed)
	}
}

// unchanged returns the earlier addon of that name if it has the same entries and no chart, or nil. The receiver may be nil.
func (d *Desired) unchanged(addon *Addon) *Addon {
	if d == nil {
		return nil
	}
	if same := d.AddonByName[addon.Name]; same != nil && same.Release == nil && addon.Release == nil && len(same.Hooks)+len(addon.Hooks) == 0 && slices.Equal(same.digested, addon.Entries) {
		return same
	}
	return nil
}

// place appends an addon after those that it names. trail holds the addons that wait for it.
func (d *Desired) place(addon *Addon, trail []string, placed sets.Set[string]) {
	if at := slices.Index(trail, addon.Name); at >= 0 {
		cycle := strings.Join(slices.Concat(trail[at:], []string{addon.Name}), " → ")
		for _, name := range trail[at:] {
			member := d.AddonByName[name]
			member.Fault = &Problem{member.afterFrom, fmt.Sprintf("%s makes a cycle: %s", object.AfterAnnotation, cycle)}
		}
		return
	}
	if placed.Has(addon.Name) {
		return
	}
	for _, name := range addon.After {
		if other := d.AddonByName[name]; other != nil {
			d.place(other, append(trail, addon.Name), placed)
		} else {
			addon.Fault = &Problem{addon.afterFrom, fmt.Sprintf("%s names %q, which is no addon of this directory", object.AfterAnnotation, name)}
		}
	}
	placed.Insert(addon.Name)
	d.Addons = append(d.Addons, addon)
}
