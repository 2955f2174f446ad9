package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

const objectsPerAddon = 10

// addonTemplate has NAME for the addon's name, and VALUE for what the latency runs edit.
var addonTemplate = `apiVersion: v1
kind: ServiceAccount
metadata: METADATA
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: CLUSTERWIDE
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: CLUSTERWIDE
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NAME}
subjects:
  - {kind: ServiceAccount, name: NAME, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: METADATA
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: METADATA
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: NAME}
subjects:
  - {kind: ServiceAccount, name: NAME, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: METADATA
data:
  key: VALUE
---
apiVersion: v1
kind: ConfigMap
metadata: {name: NAME-config, namespace: kube-system, labels: LABELS}
data:
  config: |
` + strings.Repeat("    a line of settings, of 32 bytes\n", 64) + `---
apiVersion: v1
kind: Service
metadata: METADATA
spec:
  selector: {k8s-app: NAME}
  ports:
    - {name: http, port: 80, targetPort: 8080}
` + workloadTemplate("Deployment", "NAME", "  replicas: 2\n") + workloadTemplate("DaemonSet", "NAME-agent", "")

func workloadTemplate(kind, app, extra string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: %s
metadata: METADATA
spec:
%s  selector:
    matchLabels: {k8s-app: %[3]s}
  template:
    metadata:
      labels: {k8s-app: %[3]s}
    spec:
      serviceAccountName: NAME
      containers:
        - name: main
          image: NAME:1.0
          args: [--config=/etc/app/config]
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/app}
      volumes:
        - name: config
          configMap: {name: NAME-config}
`, kind, extra, app)
}

func addonName(i int) string { return fmt.Sprintf("addon-%04d", i) }

func addonText(i int, value string) string {
	text := strings.NewReplacer(
		"METADATA", "{name: NAME, namespace: kube-system, labels: LABELS}", "CLUSTERWIDE", "{name: NAME, labels: LABELS}",
	).Replace(addonTemplate)
	text = strings.ReplaceAll(text, "LABELS", "{k8s-app: NAME, addonmanager.kubernetes.io/mode: Reconcile}")
	return strings.NewReplacer("NAME", addonName(i), "VALUE", value).Replace(text)
}

func writeAddon(dir string, i int, value string) error {
	return os.WriteFile(filepath.Join(dir, addonName(i)+".yaml"), []byte(addonText(i, value)), 0o644)
}

// post is a request that is ready to send.
type post struct {
	Path string
	Body json.RawMessage
}

// writeWorkload writes the addons to a folder, and the same objects as posts to a file beside it.
func writeWorkload(dir string, objects int) {
	must(os.MkdirAll(dir, 0o755))
	var posts []post
	for i := range objects / objectsPerAddon {
		must(writeAddon(dir, i, "first"))
		for document := range strings.SplitSeq(addonText(i, "first"), "---\n") {
			var head struct {
				APIVersion, Kind string
				Metadata         struct{ Namespace string }
			}
			body := got(yaml.YAMLToJSON([]byte(document)))
			must(json.Unmarshal(body, &head))
			path := "/apis/" + head.APIVersion
			if head.APIVersion == "v1" {
				path = "/api/v1"
			}
			if head.Metadata.Namespace != "" {
				path += "/namespaces/" + head.Metadata.Namespace
			}
			posts = append(posts, post{path + "/" + strings.ToLower(head.Kind) + "s", body})
		}
	}
	must(os.WriteFile(dir+".json", got(json.Marshal(posts)), 0o644))
}

// bystanders are other people's ConfigMaps and pods, half of each, in the addons' own namespace.
func bystanders(count int) []post {
	const prefix = "/api/v1/namespaces/kube-system/"
	posts := []post{}
	for i := range count / 2 {
		metadata := fmt.Sprintf(`"metadata":{"name":"other-%d","labels":{"app":"other"}}`, i)
		posts = append(posts,
			post{prefix + "configmaps", fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap",%s,"data":{"key":%q}}`, metadata, strings.Repeat("x", 500))},
			post{prefix + "pods", fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Pod",%s,"spec":{"containers":[{"name":"a","image":"a"}]}}`, metadata)})
	}
	return posts
}
