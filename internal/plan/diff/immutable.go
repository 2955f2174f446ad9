package diff

import (
	"reflect"
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// immutableFields serves forecasts only. Nothing is recreated but on the server's own word.
var immutableFields = map[string]string{
	"Deployment":            "spec.selector",
	"DaemonSet":             "spec.selector",
	"ReplicaSet":            "spec.selector",
	"StatefulSet":           "spec.selector spec.serviceName spec.volumeClaimTemplates spec.podManagementPolicy",
	"Job":                   "spec.selector spec.template spec.completionMode spec.podFailurePolicy",
	"Pod":                   "spec.volumes spec.serviceAccountName spec.hostNetwork",
	"Service":               "spec.clusterIP",
	"Secret":                "type",
	"RoleBinding":           "roleRef",
	"ClusterRoleBinding":    "roleRef",
	"PersistentVolumeClaim": "spec.accessModes spec.storageClassName spec.volumeMode spec.selector",
	"StorageClass":          "provisioner parameters reclaimPolicy volumeBindingMode",
	"PriorityClass":         "value preemptionPolicy",
	"RuntimeClass":          "handler",
	"IngressClass":          "spec.controller",
	"CSIDriver":             "spec.attachRequired spec.volumeLifecycleModes",

	"CustomResourceDefinition": "spec.scope spec.names.kind",
}

// ImmutableChanges lists the well-known immutable fields that differ between two versions of a manifest.
func ImmutableChanges(kind object.Kind, before, after tree.Map) []string {
	fields := strings.Fields(immutableFields[kind.Kind])
	if before["immutable"] == true {
		fields = append(fields, "immutable", "data", "binaryData", "stringData")
	}
	var changed []string
	for _, field := range fields {
		path := strings.Split(field, ".")
		a, b := tree.Get(before, path...), tree.Get(after, path...)
		if !reflect.DeepEqual(a, b) && (!tree.IsZero(a) || !tree.IsZero(b)) {
			changed = append(changed, field)
		}
	}
	return changed
}
