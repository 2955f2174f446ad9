package e2e

import (
	"fmt"

	"sigs.k8s.io/yaml"

	"github.com/addonmanager/addon-manager/internal/tree"
)

// Edits for the builders below. Each is a merge patch in YAML.
const (
	reconciled   = `metadata: {labels: {addonmanager.kubernetes.io/mode: Reconcile}}`
	ensureExists = `metadata: {labels: {addonmanager.kubernetes.io/mode: EnsureExists}}`
	legacy       = `metadata: {labels: {kubernetes.io/cluster-service: "true"}}`
	onDelete     = `spec: {updateStrategy: {type: OnDelete}}`
	selfDeleting = `spec: {ttlSecondsAfterFinished: 0, backoffLimit: 0}`
	// starting keeps pods Pending, with nothing to say that they fail.
	starting = `spec: {template: {spec: {schedulerName: nobody}}}`
)

func annotated(key, value string) string {
	return fmt.Sprintf(`metadata: {annotations: {%s: %q}}`, key, value)
}

func labelled(key, value string) string {
	return fmt.Sprintf(`metadata: {labels: {%s: %q}}`, key, value)
}
func inNamespace(name string) string { return fmt.Sprintf(`metadata: {namespace: %s}`, name) }
func replicas(count int) string      { return fmt.Sprintf(`spec: {replicas: %d}`, count) }
func podSpec(fields string) string   { return fmt.Sprintf(`spec: {template: {spec: {%s}}}`, fields) }

func container(fields string) string {
	return podSpec(fmt.Sprintf(`containers: [{name: main, %s}]`, fields))
}

func image(name string) string { return container("image: " + name) }

func withHostPort(image string) string {
	return container("image: " + image + ", ports: [{containerPort: 80, hostPort: PORT}]")
}

func manifest(apiVersion, kind, name string, edits ...string) string {
	document := tree.Map{"apiVersion": apiVersion, "kind": kind, "metadata": tree.Map{"name": name}}
	for _, edit := range edits {
		var fields tree.Map
		if err := yaml.Unmarshal([]byte(edit), &fields); err != nil {
			panic(fmt.Sprintf("%v in %s", err, edit))
		}
		overlay(document, fields)
	}
	text, _ := yaml.Marshal(document)
	return string(text)
}

func edited(document string, edits ...string) string {
	return manifest("", "", "", append([]string{document}, edits...)...)
}

func overlay(base, edit tree.Map) {
	for key, value := range edit {
		if inner := tree.MapAt(base, key); inner != nil && tree.MapAt(value) != nil {
			overlay(inner, tree.MapAt(value))
		} else {
			base[key] = value
		}
	}
}

func template(name string) string {
	return fmt.Sprintf(`spec: {template: {metadata: {labels: {of: %s}}, spec: {containers: [{name: main, image: app}]}}}`, name)
}

func controller(kind, name string, edits []string) string {
	selector := fmt.Sprintf(`spec: {selector: {matchLabels: {of: %s}}}`, name)
	return manifest("apps/v1", kind, name, append([]string{template(name), selector}, edits...)...)
}

func deployment(name string, edits ...string) string { return controller("Deployment", name, edits) }
func daemonSet(name string, edits ...string) string  { return controller("DaemonSet", name, edits) }

// idle is a Deployment with no pods, for tests that need none.
func idle(name string, edits ...string) string {
	return deployment(name, append([]string{replicas(0)}, edits...)...)
}

func replicationController(name string, edits ...string) string {
	return manifest("v1", "ReplicationController", name, append([]string{template(name)}, edits...)...)
}

func job(name string, edits ...string) string {
	return manifest("batch/v1", "Job", name, append([]string{template(name), podSpec("restartPolicy: Never")}, edits...)...)
}

func configMap(name, value string, edits ...string) string {
	return manifest("v1", "ConfigMap", name, append([]string{fmt.Sprintf(`data: {key: %q}`, value)}, edits...)...)
}

func service(name string, edits ...string) string {
	return manifest("v1", "Service", name, append([]string{`spec: {selector: {of: nothing}, ports: [{name: web, port: 80}]}`}, edits...)...)
}

func dataClaim(edits ...string) string {
	return manifest("v1", "PersistentVolumeClaim", "data", append([]string{`spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`}, edits...)...)
}

func widgetDefinition(specProperties string) string {
	return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.NS.example.com", fmt.Sprintf(`
spec:
  group: NS.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}`, specProperties))
}

func widget(name string, edits ...string) string {
	return manifest("NS.example.com/v1", "Widget", name, edits...)
}

func roleBinding(name, role, account string, edits ...string) string {
	return manifest("rbac.authorization.k8s.io/v1", "RoleBinding", name, append([]string{fmt.Sprintf(
		`{roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s}, subjects: [{kind: ServiceAccount, name: %s, namespace: NS}]}`, role, account)}, edits...)...)
}

func statefulSet(name string, edits ...string) string { return controller("StatefulSet", name, edits) }

func serviceAccount(name string) string { return manifest("v1", "ServiceAccount", name) }

func replaces(refs string) string    { return annotated("addon-manager/replaces", refs) }
func runsAs(account string) string   { return podSpec("serviceAccountName: " + account) }
func selects(workload string) string { return fmt.Sprintf(`spec: {selector: {of: %s}}`, workload) }

func mounts(configMap string) string {
	return podSpec(fmt.Sprintf(`volumes: [{name: v, configMap: {name: %s}}]`, configMap))
}

func podLabelled(key, value string) string {
	return fmt.Sprintf(`spec: {template: {metadata: {labels: {%s: %q}}}}`, key, value)
}

// reportingDefinition defines Widgets that are born with one condition False, as if their operator had just seen them.
func reportingDefinition(condition string) string {
	return edited(widgetDefinition(""), fmt.Sprintf(`
spec:
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {status:
      {type: object, x-kubernetes-preserve-unknown-fields: true, default: {conditions: [{type: %s, status: "False", reason: Broken}]}}}}}}`, condition))
}

// webhook fails closed, and takes the ConfigMaps with the label hooked=NS alone. Its kind is Validating or Mutating.
func webhook(kind, service string) string {
	return manifest("admissionregistration.k8s.io/v1", kind+"WebhookConfiguration", "NS", fmt.Sprintf(`
webhooks:
- {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: %s, namespace: NS}},
   objectSelector: {matchLabels: {hooked: NS}}, rules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [configmaps]}]}`, service))
}

// apiService is never available, since simulated pods have no address. That spoils discovery for the whole cluster.
func apiService(service string) string {
	return manifest("apiregistration.k8s.io/v1", "APIService", "v1.NS.example.org", fmt.Sprintf(
		`spec: {group: NS.example.org, version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {name: %s, namespace: NS}}`, service))
}
