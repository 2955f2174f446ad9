package chart

import (
	"slices"
	"strconv"

	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

// APIVersions returns what .Capabilities.APIVersions holds on a server, sorted.
func APIVersions(served *catalog.Catalog) []string {
	names := namesOf(served.Versions())
	// An API whose server is down is still there.
	for _, failed := range served.Failed {
		names = append(names, failed.String())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// DefaultAPIVersions returns those of a new cluster of Kubernetes 1.minor.
func DefaultAPIVersions(minor int) []string {
	return APIVersions(catalog.New(slices.DeleteFunc(catalog.BuiltIn(minor, nil).Versions(), func(r catalog.Resource) bool {
		return !catalog.OnByDefault(r.GVK(), minor)
	}), nil))
}

func namesOf(resources []catalog.Resource) (names []string) {
	for _, r := range resources {
		version := r.GVK().GroupVersion().String()
		names = append(names, version, version+"/"+r.Kind.Kind)
	}
	return names
}

// findCapabilities counts the chart's crds folder as served, since Helm installs that before it renders.
func (j *job) findCapabilities(definitions []*manifest.Manifest) (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(j.KubeVersion)
	if err != nil {
		return nil, err
	}
	var names []string
	if !j.hasCluster() {
		minor, _ := strconv.Atoi(version.Minor)
		names = DefaultAPIVersions(minor)
	} else {
		names = APIVersions(j.Served)
	}
	for _, m := range definitions {
		for _, version := range m.DefinesVersions {
			if m.Kind == object.CRD {
				names = append(names, namesOf([]catalog.Resource{{Kind: m.Defines, Version: version}})...)
			}
		}
	}
	slices.Sort(names)
	return &common.Capabilities{KubeVersion: *version, APIVersions: slices.Compact(names), HelmVersion: common.DefaultCapabilities.HelmVersion}, nil
}
