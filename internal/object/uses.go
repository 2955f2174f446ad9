package object

import (
	corev1 "k8s.io/api/core/v1"
)

const resourceGroup = "resource.k8s.io"

// PodsMayUse reports whether a pod can refer to an object of the kind, perhaps through its account or a claim.
func PodsMayUse(kind Kind) bool {
	switch kind {
	case ConfigMap, Secret, ServiceAccount, PersistentVolumeClaim, PersistentVolume, priorityClass, runtimeClass:
		return true
	}
	return kind.Group == resourceGroup
}

var (
	priorityClass = Kind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}
	runtimeClass  = Kind{Group: "node.k8s.io", Kind: "RuntimeClass"}
)

func uses(namespace string, pod *corev1.PodSpec) []Key {
	var keys []Key
	use := func(kind Kind, name string) { keys = append(keys, Key{kind, namespace, name}) }
	for _, secret := range pod.ImagePullSecrets {
		use(Secret, secret.Name)
	}
	for _, volume := range pod.Volumes {
		volumeUses(volume, use)
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			environmentUses(&containers[i], use)
		}
	}
	for _, claim := range pod.ResourceClaims {
		if claim.ResourceClaimName != nil {
			use(Kind{Group: resourceGroup, Kind: "ResourceClaim"}, *claim.ResourceClaimName)
		}
		if claim.ResourceClaimTemplateName != nil {
			use(Kind{Group: resourceGroup, Kind: "ResourceClaimTemplate"}, *claim.ResourceClaimTemplateName)
		}
	}
	if pod.PriorityClassName != "" {
		keys = append(keys, Key{Kind: priorityClass, Name: pod.PriorityClassName})
	}
	if pod.RuntimeClassName != nil {
		keys = append(keys, Key{Kind: runtimeClass, Name: *pod.RuntimeClassName})
	}
	return keys
}

func volumeUses(volume corev1.Volume, use func(Kind, string)) {
	switch {
	case volume.ConfigMap != nil:
		use(ConfigMap, volume.ConfigMap.Name)
	case volume.Secret != nil:
		use(Secret, volume.Secret.SecretName)
	case volume.PersistentVolumeClaim != nil:
		use(PersistentVolumeClaim, volume.PersistentVolumeClaim.ClaimName)
	case volume.CSI != nil && volume.CSI.NodePublishSecretRef != nil:
		use(Secret, volume.CSI.NodePublishSecretRef.Name)
	case volume.FlexVolume != nil && volume.FlexVolume.SecretRef != nil:
		use(Secret, volume.FlexVolume.SecretRef.Name)
	case volume.ISCSI != nil && volume.ISCSI.SecretRef != nil:
		use(Secret, volume.ISCSI.SecretRef.Name)
	case volume.AzureFile != nil:
		use(Secret, volume.AzureFile.SecretName)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				use(ConfigMap, source.ConfigMap.Name)
			}
			if source.Secret != nil {
				use(Secret, source.Secret.Name)
			}
		}
	}
}

func environmentUses(container *corev1.Container, use func(Kind, string)) {
	for _, from := range container.EnvFrom {
		if from.ConfigMapRef != nil {
			use(ConfigMap, from.ConfigMapRef.Name)
		}
		if from.SecretRef != nil {
			use(Secret, from.SecretRef.Name)
		}
	}
	for _, env := range container.Env {
		if env.ValueFrom != nil && env.ValueFrom.ConfigMapKeyRef != nil {
			use(ConfigMap, env.ValueFrom.ConfigMapKeyRef.Name)
		}
		if env.ValueFrom != nil && env.ValueFrom.SecretKeyRef != nil {
			use(Secret, env.ValueFrom.SecretKeyRef.Name)
		}
	}
}
