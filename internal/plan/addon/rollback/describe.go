package rollback

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Describe says in a few words how a version differs from the one before, which may be empty.
func Describe(before, after history.Content) string {
	if len(before.Objects) == 0 {
		var images []string
		for _, image := range sets.List(imagesOf(after.Objects...)) {
			name, tag := splitImage(image)
			images = append(images, name+" "+tag)
		}
		return strings.TrimPrefix(text.ListSome(images)+", "+text.Count(len(after.Objects), "object"), ", ")
	}
	dropped := map[string]history.Object{}
	for _, o := range before.Objects {
		dropped[o.ID] = o
	}
	var added, changed []string
	for _, o := range after.Objects {
		old, existed := dropped[o.ID]
		delete(dropped, o.ID)
		if !existed {
			added = append(added, shortName(o))
		} else if !old.Same(o) && imagesOf(old).Equal(imagesOf(o)) {
			changed = append(changed, shortName(o))
		}
	}
	parts := []string{text.ListSome(imageChanges(imagesOf(before.Objects...), imagesOf(after.Objects...)))}
	if len(changed) == 1 {
		parts = append(parts, changed[0]+" changed")
	} else if len(changed) > 1 {
		parts = append(parts, text.Count(len(changed), "object")+" changed")
	}
	if replaced := min(len(added), len(dropped)); replaced > 0 {
		parts = append(parts, text.Count(replaced, "object")+" replaced")
	}
	if more := len(added) - len(dropped); more > 0 {
		parts = append(parts, text.Count(more, "more object"))
	} else if more < 0 {
		parts = append(parts, text.Count(-more, "fewer object"))
	}
	if words := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", "); words != "" || before.SameObjects(after) {
		return text.Shorten(cmp.Or(words, "no change"), MaxCause)
	}
	return "images changed"
}

func shortName(o history.Object) string { return o.Key().Kind.Kind + "/" + o.Key().Name }

func imagesOf(objects ...history.Object) sets.Set[string] {
	images := sets.New[string]()
	for _, o := range objects {
		if !object.IsWorkload(o.Key().Kind) {
			continue
		}
		fields, _ := tree.Decode(o.Manifest)
		for _, pod := range [][]string{{"spec"}, {"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}} {
			spec := tree.MapAt(fields, pod...)
			for _, container := range slices.Concat(tree.ListAt(spec, "initContainers"), tree.ListAt(spec, "containers")) {
				images.Insert(tree.String(container, "image"))
			}
		}
	}
	return images.Delete("")
}

// splitImage returns the last part of the name, and the tag or the start of the digest.
func splitImage(image string) (name, tag string) {
	name, digest, _ := strings.Cut(path.Base(image), "@")
	name, tag, _ = strings.Cut(name, ":")
	return name, cmp.Or(tag, digest[:min(len(digest), len("sha256:")+12)], "latest")
}

// imageChanges pairs the images that went and came: by name, and then in order.
func imageChanges(before, after sets.Set[string]) (changes []string) {
	went, came := sets.List(before.Difference(after)), sets.List(after.Difference(before))
	went = slices.DeleteFunc(went, func(old string) bool {
		name, oldTag := splitImage(old)
		for i, image := range came {
			if other, tag := splitImage(image); other == name && tag != oldTag {
				changes, came = append(changes, fmt.Sprintf("%s %s -> %s", name, oldTag, tag)), slices.Delete(came, i, i+1)
				return true
			}
		}
		return false
	})
	for i := range min(len(went), len(came)) {
		changes = append(changes, went[i]+" -> "+came[i])
	}
	for _, image := range came[min(len(went), len(came)):] {
		changes = append(changes, "new image "+path.Base(image))
	}
	for _, image := range went[min(len(went), len(came)):] {
		changes = append(changes, "no "+path.Base(image))
	}
	return changes
}
