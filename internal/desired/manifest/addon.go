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
	// Digest changes with the addon's objects, not with their order or their comments.
	Digest string
	// After lists the addons that must be healthy for this one to change.
	After []string
	// Fault is a wrong name in After, or a cycle.
	Fault *Problem
	// Unreadable is true when one of its files could not be read.
	Unreadable   bool
	HasBlankFile bool

	afterFrom Origin
}

// groupAddons reuses the digests of the previous result, which may be nil.
func (d *Desired) groupAddons(previous *Desired) {
	d.AddonByName = make(map[string]*Addon, len(d.Directory.Addons))
	for name := range d.Directory.Addons {
		d.AddonByName[name] = &Addon{Name: name}
	}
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
		addon.Digest = digestOf(addon, previous)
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

func digestOf(addon *Addon, previous *Desired) string {
	if previous != nil {
		if same := previous.AddonByName[addon.Name]; same != nil && slices.Equal(same.Entries, addon.Entries) {
			return same.Digest
		}
	}
	digests := make([]string, len(addon.Entries))
	for i, e := range addon.Entries {
		digests[i] = e.Digest
	}
	slices.Sort(digests)
	return object.Digest(digests...)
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
