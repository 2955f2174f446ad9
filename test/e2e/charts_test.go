package e2e

import (
	"encoding/base64"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

func addonDocument(fields ...string) string {
	return "apiVersion: addon-manager/v1\nkind: Addon\n" + strings.Join(fields, "\n")
}

// writeChart writes the chart .charts/NAME, with one template.
func (w *world) writeChart(name string, documents ...string) {
	w.t.Helper()
	w.write(".charts/"+name+"/Chart.yaml", "{apiVersion: v2, version: 1.0.0, name: "+name+"}")
	w.write(".charts/"+name+"/templates/all.yaml", documents...)
}

func (w *world) useChart(name string, fields ...string) {
	w.t.Helper()
	w.write(name+".yaml", addonDocument(append(fields, "chart: .charts/"+name)...))
}

func (w *world) memories() []string {
	return strings.Fields(w.kubectl("-n", "kube-system", "get", "secrets", "-o", "name", "-l", memory.Label+"="+w.set))
}

// writeGeneratingChart has a password that it uses twice, a certificate that is nearly due, and pods that restart with either.
func (w *world) writeGeneratingChart() {
	w.write(".charts/app/templates/secret.yaml", `{{- $ca := genCA "authority" 3650 }}{{ $leaf := genSignedCert "leaf" nil nil 20 $ca }}
{{- $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: app}
data:
  password: {{ b64enc $password }}
  url: {{ printf "db://app:%s@%s" $password (.Values.host | default "db") | b64enc }}
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $leaf.Cert }}
  tls.key: {{ b64enc $leaf.Key }}`)
	w.writeChart("app",
		deployment("app", `spec: {template: {metadata: {annotations: {
			sum: '{{ include (print .Template.BasePath "/secret.yaml") . | sha256sum }}', at: '{{ now }}', revision: 'r{{ .Release.Revision }}'}}}}`),
		configMap("release", "upgrade={{ .Release.IsUpgrade }}"))
}

func (w *world) appSecret(key string) string {
	data, err := base64.StdEncoding.DecodeString(w.field("Secret/app", "/data/"+key))
	check(w.t, err)
	return string(data)
}

func TestAChartKeepsWhatItGenerated(t *testing.T) {
	w := newWorld(t)
	w.writeGeneratingChart()
	w.useChart("app")
	equal(w, "a plan's writes", len(w.writesDuring(func() { w.report(0, "plan") })), 0)

	// Two writers at once must end up agreeing.
	other := w.as("-other").start(syncArgs(nil)...)
	w.start(syncArgs(nil)...).wait()
	other.wait()
	w.shows(w.sync(), warning(inFile("app.yaml"), "leaf", "approve app --hold=certificate --set NS"))
	w.quiet()
	w.has("Deployment/app", "/metadata/generation", "1")
	w.has("ConfigMap/release", "/data/key", "upgrade=false")
	password, authority, leaf := w.appSecret("password"), w.appSecret("ca.crt"), w.appSecret("tls.crt")

	w.useChart("app", "values: {host: other}")
	daemon := w.daemon("--prune-grace=0", "--allow-empty", "--prune-limit=100%", "--prune-whitelist=all")
	w.awaitField("ConfigMap/release", "/data/key", "upgrade=true")
	w.eventually("the new host", func() bool { return w.appSecret("url") == "db://app:"+password+"@other" })
	equal(w, "the certificate", w.appSecret("tls.crt"), leaf)

	w.operate("approve", "app", "--hold=certificate")
	w.eventually("a new certificate", func() bool { return w.appSecret("tls.crt") != leaf })
	equal(w, "what was not due", []string{w.appSecret("password"), w.appSecret("ca.crt")}, []string{password, authority})

	w.patch("Secret/app", `{"metadata": {"annotations": {"addon-manager/prune": "false"}}}`)
	w.useChart("app", "enabled: false")
	w.awaitAbsent("Deployment/app")
	w.awaitAbsent("ConfigMap/release")
	equal(w, "the memories while an object is left", len(w.memories()), 1)
	w.delete("Secret/app")
	w.eventually("the memory goes", func() bool { return len(w.memories()) == 0 })
	w.omits(daemon.output(), password)
}

func TestAChartWhoseMemoryIsLostOrDamaged(t *testing.T) {
	w := newWorld(t)
	w.writeChart("app", manifest("v1", "Secret", "app", `stringData: {password: '{{ randAlpha 12 }}'}`))
	w.useChart("app")
	w.sync()
	password := w.appSecret("password")
	stored := "Secret/kube-system/" + strings.TrimPrefix(w.memories()[0], "secret/")

	w.patch(stored, `{"data": {"memory.json.gz": "AAAA"}}`)
	w.shows(w.syncFails(), failure(inFile("app.yaml"), stored, "damaged"))
	w.delete(stored)
	w.sync()
	equal(w, "the password", w.appSecret("password"), password)

	equal(w, "the memories", len(w.memories()), 1)
	w.exits(0, "delete", "--yes")
	equal(w, "the memories of a deleted set", len(w.memories()), 0)
}

func TestChartsWithMinimalRightsToSecrets(t *testing.T) {
	w := newWorld(t)
	w.create(manifest("rbac.authorization.k8s.io/v1", "Role", "app", `rules: [{apiGroups: ["", coordination.k8s.io], resources: [configmaps, events, leases], verbs: ["*"]}]`),
		manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "app", `{roleRef: {kind: Role, name: app}, subjects: [{kind: User, name: NS}]}`))
	check(t, cluster.WriteKubeconfig(w.kubeconfig, w.cluster.ConfigFor(w.name), w.name))
	w.writeChart("fixed", configMap("fixed", `n{{ lookup "v1" "ConfigMap" "NS" "none" | len }}`))
	w.writeChart("random", configMap("random", "r{{ randAlpha 12 }}"))
	w.useChart("fixed")
	w.useChart("random")
	flags := []string{"--prune-whitelist=ConfigMap", "--wait=false"}
	w.shows(w.syncFails(flags...), failure(inFile("random.yaml"), "cannot read", "Forbidden"), inState("fixed", report.Healthy))

	w.create(manifest("rbac.authorization.k8s.io/v1", "Role", "read", `rules: [{apiGroups: [""], resources: [secrets], verbs: [get, list]}]`),
		manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "read", `{roleRef: {kind: Role, name: read}, subjects: [{kind: User, name: NS}]}`))
	w.eventually("the write is what fails", func() bool {
		return len(w.missing(w.syncFails(flags...), []fact{failure(inFile("random.yaml"), "cannot store")})) == 0
	})
	w.absent("ConfigMap/random")
}

func TestLookup(t *testing.T) {
	w := newWorld(t)
	w.create(configMap("theirs", "one"))
	value := func(name string) string {
		return `(dig "data" "key" "" (lookup "v1" "ConfigMap" "NS" "` + name + `"))`
	}
	w.writeChart("app",
		configMap("copy", `{{ `+value("theirs")+` }}`),
		configMap("growing", `x{{ `+value("growing")+` }}`),
		configMap("count", `n{{ range (lookup "v1" "ConfigMap" "NS" "").items }}{{ if ne .metadata.name "kube-root-ca.crt" }}+{{ end }}{{ end }}`),
		`{{ if not (lookup "v1" "ConfigMap" "NS" "once") }}`+"\n"+configMap("once", "v")+"\n{{ end }}")
	w.useChart("app")
	w.sync("--prune-whitelist=all")
	w.has("ConfigMap/copy", "/data/key", "one")
	w.quiet("--prune-whitelist=all")

	w.daemon("--prune-whitelist=all", "--prune-grace=0")
	w.awaitSettled(1)
	w.patch("ConfigMap/theirs", `{"data": {"key": "two"}}`)
	w.awaitField("ConfigMap/copy", "/data/key", "two")
	w.has("ConfigMap/growing", "/data/key", "x")
	w.has("ConfigMap/count", "/data/key", "n+")
	w.present("ConfigMap/once")

	// Passes that something else causes ask nothing on the chart's behalf.
	before := len(w.requests())
	w.write("other.yaml", serviceAccount("other"))
	w.awaitSettled(2)
	equal(w, "requests for the chart", slices.DeleteFunc(w.requests()[before:], func(r cluster.Request) bool {
		return r.Verb == "watch" || !strings.Contains(r.URI, "theirs") && !strings.Contains(r.URI, "-memory-") && !strings.HasPrefix(r.URI, "/version")
	}), []cluster.Request{})
}

func TestABadChartHoldsUpNoOther(t *testing.T) {
	w := newWorld(t)
	w.writeChart("app", deployment("app"), configMap("version", "{{ .Capabilities.KubeVersion.Major }}.x"))
	w.useChart("app", "namespace: NS-new")
	w.write("other.yaml", configMap("other", "one"))
	w.daemon("--prune-grace=0", "--prune-limit=100%")
	w.awaitField("ConfigMap/NS-new/version", "/data/key", "1.x")

	w.writeChart("app", `{{ range 100000 }}{{ $_ := derivePassword 1 "long" "a" "b" "c" }}{{ end }}`)
	w.awaitStatus(failure(inFile("app.yaml"), "still being rendered"))
	w.write("other.yaml", configMap("other", "two"))
	w.awaitField("ConfigMap/other", "/data/key", "two")

	for cause, template := range map[string]string{
		"stack":  `{{ $map := dict }}{{ $_ := set $map "self" $map }}{{ $map }}`,
		"memory": `{{ $text := "x" }}{{ range 40 }}{{ $text = print $text $text }}{{ end }}`,
	} {
		w.writeChart("app", template)
		w.awaitStatus(failure(inFile("app.yaml"), cause))
		w.delete("ConfigMap/NS-new/version")
		w.awaitField("ConfigMap/NS-new/version", "/data/key", "1.x")
	}

	w.writeChart("app", configMap("half", "v"), `{{ fail "no way" }}`)
	w.awaitStatus(failure(inFile("app.yaml"), "app/templates/all.yaml:", "no way"), held("Deployment/NS-new/app", report.RuleComplete))
	w.absent("ConfigMap/NS-new/half")
}

func (w *world) helmInstallApp(flags ...string) {
	w.t.Helper()
	install := exec.Command(cluster.Helm(w.t), append([]string{"install", "app", filepath.Join(w.dir, ".charts", "app"), "--kubeconfig", w.kubeconfig}, flags...)...)
	install.Env = []string{"HOME=" + w.t.TempDir()}
	if printed, err := install.CombinedOutput(); err != nil {
		w.t.Fatalf("%v: %s", err, printed)
	}
}

func TestTakingOverAChartThatLooksUpItsPassword(t *testing.T) {
	w := newWorld(t)
	w.write(".charts/app/templates/secret.yaml", `apiVersion: v1
kind: Secret
metadata: {name: app}
data:
  password: {{ with lookup "v1" "Secret" "NS" "app" }}{{ .data.password }}{{ else }}{{ randAlpha 9 | b64enc }}{{ end }}`)
	w.writeChart("app", deployment("app", container(`image: app, args: ['first={{ .Release.IsInstall }}']`),
		`spec: {template: {metadata: {annotations: {sum: '{{ include (print .Template.BasePath "/secret.yaml") . | sha256sum }}'}}}}`))
	w.helmInstallApp()
	template, password := tree.Get(w.get("Deployment/app"), "spec", "template"), w.appSecret("password")
	w.useChart("app")
	w.sync("--adopt")
	w.quiet()
	equal(w, "the pod template", tree.Get(w.get("Deployment/app"), "spec", "template"), template)
	equal(w, "the password", w.appSecret("password"), password)
}

func TestPasswordsSurviveATakeoverWithoutHelmsRecord(t *testing.T) {
	w := newWorld(t)
	w.write(".charts/app/templates/secret.yaml", `apiVersion: v1
kind: Secret
metadata: {name: app}
data: {password: {{ randAlphaNum 20 | b64enc }}}
stringData: {token: "t-{{ uuidv4 }}"}`)
	w.writeChart("app", configMap("cookie", "c{{ randAlpha 12 }}"))
	w.helmInstallApp()
	secret, cookie := w.get("Secret/app")["data"], w.get("ConfigMap/cookie")["data"]
	w.kubectl("delete", "secret", "-l", "owner=helm,name=app")

	w.useChart("app")
	w.sync("--adopt")
	w.quiet()
	equal(w, "the Secret", w.get("Secret/app")["data"], secret)
	equal(w, "the ConfigMap", w.get("ConfigMap/cookie")["data"], cookie)
}

func TestTakingOverFromHelmRestartsNoPod(t *testing.T) {
	w := newWorld(t)
	w.writeGeneratingChart()
	w.helmInstallApp("--set", "host=first")
	pods, data, password := w.awaitReady("app", 1), w.get("Secret/app")["data"], w.appSecret("password")

	w.useChart("app", "values: {host: first}")
	w.shows(w.sync("--adopt"), warning(inFile("app.yaml"), "leaf"))
	w.quiet()
	equal(w, "the pods", w.readyPods("app"), pods)
	equal(w, "the Secret", w.get("Secret/app")["data"], data)
	w.has("ConfigMap/release", "/data/key", "upgrade=true")

	leaf, authority := w.appSecret("tls.crt"), w.appSecret("ca.crt")
	w.useChart("app", "values: {host: second}")
	w.sync()
	equal(w, "the URL", w.appSecret("url"), "db://app:"+password+"@second")
	equal(w, "the certificate", w.appSecret("tls.crt"), leaf)

	w.operate("approve", "--hold=certificate")
	w.sync()
	equal(w, "whether both are new", w.appSecret("tls.crt") != leaf && w.appSecret("ca.crt") != authority, true)
	equal(w, "the password", w.appSecret("password"), password)
}
