package validate

import (
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// blockedNamespace returns a namespace of the directory in which a webhook of this entry
// refuses pods while it is down, or "".
func blockedNamespace(e *manifest.Entry, desired *manifest.Desired) string {
	if e.Kind != object.ValidatingWebhooks && e.Kind != object.MutatingWebhooks {
		return ""
	}
	// The two kinds agree in the fields that matter here.
	var configuration admissionv1.ValidatingWebhookConfiguration
	document := e.Tree()
	for _, webhook := range tree.ListAt(document, "webhooks") {
		tree.Set(webhook, nil, "clientConfig", "caBundle")
	}
	_ = object.Unmarshal(tree.Encode(tree.Map{"webhooks": document["webhooks"]}), &configuration)
	for _, webhook := range configuration.Webhooks {
		if webhook.FailurePolicy != nil && *webhook.FailurePolicy == admissionv1.Ignore || !slices.ContainsFunc(webhook.Rules, coversPodCreation) {
			continue
		}
		for _, namespace := range slices.Sorted(maps.Keys(desired.Namespaces)) {
			if selects(webhook.NamespaceSelector, namespaceLabels(namespace, desired)) && selectsSomePod(webhook.ObjectSelector, namespace, desired) {
				return namespace
			}
		}
	}
	return ""
}

func coversPodCreation(rule admissionv1.RuleWithOperations) bool {
	has := func(list []string, wanted ...string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return item == "*" || slices.Contains(wanted, item) })
	}
	return has(rule.APIGroups, "") && has(rule.Resources, "pods", "*/*") &&
		(slices.Contains(rule.Operations, admissionv1.Create) || slices.Contains(rule.Operations, admissionv1.OperationAll)) &&
		(rule.Scope == nil || *rule.Scope != admissionv1.ClusterScope)
}

func selects(written *metav1.LabelSelector, set labels.Set) bool {
	selector, err := metav1.LabelSelectorAsSelector(written)
	return written == nil || err == nil && selector.Matches(set)
}

func namespaceLabels(name string, desired *manifest.Desired) labels.Set {
	set := labels.Set{corev1.LabelMetadataName: name}
	if e := desired.ByKey[object.Key{Kind: object.Namespace, Name: name}]; e != nil {
		maps.Copy(set, e.Labels)
	}
	return set
}

func selectsSomePod(selector *metav1.LabelSelector, namespace string, desired *manifest.Desired) bool {
	if selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return true
	}
	return slices.ContainsFunc(desired.Entries, func(e *manifest.Entry) bool {
		if e.Namespace != namespace || e.Workload == nil {
			return false
		}
		var set labels.Set
		_ = object.Unmarshal(tree.Encode(tree.Get(e.Tree(), "spec", "template", "metadata", "labels")), &set)
		return selects(selector, set)
	})
}
