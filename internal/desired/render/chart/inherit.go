package chart

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"

	commonutil "helm.sh/helm/v4/pkg/chart/common/util"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/generated"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/stored/packed"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// installation is what is in the cluster of a chart that has no memory yet.
type installation struct {
	revision int
	objects  map[object.Key]tree.Map
	// same is true when Helm made it from this very chart version and these values.
	same bool
}

// keyOf is the same whether or not a manifest names the release's namespace.
func (j *job) keyOf(m *manifest.Manifest) object.Key {
	return object.Key{Kind: m.Kind, Namespace: cmp.Or(m.Namespace, j.Release.Namespace), Name: m.Name}
}

// inherit fills a new memory from what is installed, so that taking it over changes nothing that was
// generated. first is the run with that memory as it is, which may have failed.
func (j *job) inherit(m *memory.Memory, first *execution, failure error) (*execution, error) {
	installed, err := j.liveInstallation(first.objects, j.appliedByUs)
	if installed == nil && err == nil {
		installed, err = j.helmInstallation()
	}
	if installed == nil && err == nil {
		installed, err = j.liveInstallation(first.objects, j.appliedByHelm)
	}
	if installed == nil {
		return first, cmp.Or(err, failure)
	}
	if j.installed = j.Installed || !j.KnowsRelease; j.installed {
		m.Revision, m.Upgrade = installed.revision, true
	}
	e, err := j.generate(m, change{})
	if err == nil {
		e, err = j.withTexts(m, e, j.installedTexts(e, installed))
	}
	if err != nil || !installed.same {
		return e, err
	}
	if m.Upgrade && m.Revision == 1 && j.usesRelease {
		e = j.upgradeUnlessPodsDiffer(m, e)
	}
	// What differs between two runs is generated.
	other, err := j.execute(&memory.Memory{Revision: m.Revision, Upgrade: m.Upgrade}, run{answer: drawAll, shift: generated.Shift})
	if err == nil {
		m.Pins = j.findPins(e.objects, other.objects, installed)
	}
	return e, err
}

// upgradeUnlessPodsDiffer goes on rendering Helm's install as one, if an upgrade would restart pods.
func (j *job) upgradeUnlessPodsDiffer(m *memory.Memory, upgrade *execution) *execution {
	asInstall := m.Clone()
	asInstall.Upgrade = false
	install, err := j.generate(asInstall, change{})
	if err != nil || reflect.DeepEqual(podTemplates(install.objects), podTemplates(upgrade.objects)) {
		return upgrade
	}
	*m, install.memory, install.lookups.memory = *asInstall, m, m
	return install
}

func podTemplates(rendered []*manifest.Manifest) map[object.Key]tree.Map {
	templates := map[object.Key]tree.Map{}
	for _, o := range rendered {
		if object.IsWorkload(o.Kind) && o.Kind != object.Job {
			templates[o.Key] = tree.MapAt(o.Tree(), "spec", "template")
		}
	}
	return templates
}

// appliedByUs is for a chart that needed no memory until now, or has lost it.
func (j *job) appliedByUs(live *object.Object) (tree.Map, bool) {
	return object.LastApplied(live.Tree()), live.Set() == j.Set
}

// appliedByHelm is for a release whose record was deleted too early, or is not in Secrets.
func (j *job) appliedByHelm(live *object.Object) (tree.Map, bool) {
	return live.Tree(), live.HelmRelease() == j.Release.String()
}

// liveInstallation is nil unless applied accepts one of the first few objects.
func (j *job) liveInstallation(rendered []*manifest.Manifest, applied func(*object.Object) (tree.Map, bool)) (*installation, error) {
	const probes = 3
	installed, ours, asked := &installation{revision: 2, objects: map[object.Key]tree.Map{}}, false, 0
	for _, m := range rendered {
		resource, served := j.Served.Find(m.Written)
		if _, isHook := m.Annotations[manifest.HookAnnotation]; !served || object.HoldsData(m.Kind) || isHook && !ours {
			continue
		}
		if asked++; !ours && asked > probes {
			break
		}
		key := j.keyOf(m)
		if !resource.Namespaced {
			key.Namespace = ""
		}
		live, err := j.get(Read{resource, key})
		if err != nil {
			return nil, err
		}
		if live == nil {
			continue
		}
		if fields, accepted := applied(live); accepted {
			ours, installed.objects[j.keyOf(m)] = true, fields
		}
	}
	if !ours {
		return nil, nil
	}
	return installed, nil
}

// helmRecord is the part that we read of what Helm stores for a revision.
type helmRecord struct {
	Version  int
	Config   tree.Map
	Manifest string
	Hooks    []struct{ Manifest string }
	Chart    struct {
		Metadata struct{ Name, Version string }
	}
}

func (j *job) helmInstallation() (*installation, error) {
	secrets, failure := j.fetch(question{Read{catalog.Secrets, object.Key{Namespace: j.Release.Namespace}}, "owner=helm,status=deployed,name=" + j.Release.Name})
	if failure != nil {
		return nil, j.failed("Helm's Secrets in "+j.Release.Namespace, failure)
	}
	if len(secrets) == 0 {
		return nil, nil
	}
	revision := func(o *object.Object) int {
		number, _ := strconv.Atoi(o.Labels["version"])
		return number
	}
	newest := slices.MaxFunc(secrets, func(a, b *object.Object) int { return revision(a) - revision(b) })
	var record helmRecord
	// Helm puts base64 of its own inside the Secret's.
	data, err := packed.Unpack([]byte(fromBase64(fromBase64(tree.String(newest.Tree(), "data", "release")))))
	if err != nil || json.Unmarshal(data, &record) != nil {
		return nil, j.failed("the Helm record "+newest.Key.String(), &Failure{"it is damaged, so what Helm generated is not known; delete it to go on without", Refused})
	}
	installed := &installation{revision: record.Version, objects: map[object.Key]tree.Map{}, same: j.sameAs(record)}
	texts := []string{record.Manifest}
	for _, hook := range record.Hooks {
		texts = append(texts, hook.Manifest)
	}
	for _, text := range texts {
		manifests, err := j.parse(newest.Key.String(), text)
		if err != nil {
			return nil, err
		}
		for _, m := range manifests {
			installed.objects[j.keyOf(m)] = m.Tree()
		}
	}
	return installed, nil
}

func (j *job) sameAs(record helmRecord) bool {
	theirs, err := commonutil.CoalesceValues(j.chart, record.Config)
	ours, _ := commonutil.CoalesceValues(j.chart, j.values())
	chart := record.Chart.Metadata
	return err == nil && chart.Name == j.chart.Name() && chart.Version == j.chart.Metadata.Version && bytes.Equal(tree.Encode(theirs), tree.Encode(ours))
}

// fromBase64 returns "" for a text that is not.
func fromBase64(text string) string {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return ""
	}
	return string(data)
}
