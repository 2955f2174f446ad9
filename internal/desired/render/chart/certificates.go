package chart

import (
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/certificate"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// heldCertificates takes the objects as they are applied.
func (j *job) heldCertificates(m *memory.Memory, objects []*manifest.Manifest) *certificate.Held {
	if !j.generatesCertificates {
		return &certificate.Held{}
	}
	var found tree.List
	for _, o := range j.objects {
		found = append(found, shown(o))
	}
	return certificate.Find(m, objects, j.values(), found)
}

// renewCertificates renders again if any was due.
func (j *job) renewCertificates(m *memory.Memory, e *execution) (*execution, error) {
	// What lookup saw of the chart's own objects can be renewed only in the memory.
	e.lookups.settle(slices.Concat(j.definitions, e.objects))
	renewed, err := j.heldCertificates(m, applyPins(e.objects, m.Pins)).Renew(m, j.Now)
	if err != nil || !renewed {
		return e, err
	}
	m.Objects = ""
	return j.generate(m, change{})
}
