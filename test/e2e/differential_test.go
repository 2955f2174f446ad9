package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/tree"
)

var (
	pairCount = flag.Int("differential.pairs", 120, "how many pairs of manifests TestSameResultAsKubectl applies")
	pairSeed  = flag.Uint64("differential.seed", 1, "their seed")
)

// A variant is one way to write a field. "" leaves it out.
type variants []string

// generated has for each kind its builder and its fields.
var generated = []struct {
	kind   string
	build  func(name string, edits ...string) string
	fields []variants
}{
	{"Deployment", idle, []variants{
		{"", labelled("a", "one"), labelled("a", "two"), labelled("b", "one"), `metadata: {labels: {a: null}}`},
		{"", annotated("a", "one"), annotated("b", "two"), `metadata: {annotations: null}`},
		{"", `spec: {minReadySeconds: 5}`, `spec: {minReadySeconds: 0}`, `spec: {minReadySeconds: null}`},
		{"", `spec: {strategy: {type: Recreate}}`, `spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 2}}}`, `spec: {strategy: {type: Recreate, rollingUpdate: null}}`},
		{"", podSpec(`nodeSelector: {a: one}`), podSpec(`nodeSelector: {a: two, b: one}`), podSpec(`nodeSelector: null`)},
		{"", podSpec(`tolerations: [{key: a}]`), podSpec(`tolerations: [{key: b}, {key: a}]`), podSpec(`tolerations: []`)},
		{"", podSpec(`volumes: [{name: v, emptyDir: {}}]`), mounts("a"), podSpec(`volumes: [{name: w, emptyDir: {}}, {name: v, secret: {secretName: a}}]`)},
		{"", runsAs("a"), runsAs("b")},
		{"", container(`image: two, args: [a, b], env: [{name: A, value: one}, {name: B, value: two}]`), container(`image: app, args: null, env: [{name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: A, value: two}]`),
			container(`image: app, ports: [{containerPort: 80}], resources: {limits: {cpu: 0.5}}, livenessProbe: {exec: {command: [a]}}`), container(`image: app, ports: [{containerPort: 81}], resources: null, livenessProbe: {tcpSocket: {port: 81}}`),
			podSpec(`containers: [{name: side, image: app}, {name: main, image: app}]`)},
	}},
	{"Service", service, []variants{
		{"", labelled("a", "one"), `metadata: {labels: null}`},
		{"", `spec: {ports: [{name: web, port: 81}]}`, `spec: {ports: [{name: web, port: 80, targetPort: 90}, {name: other, port: 82}]}`},
		{"", `spec: {sessionAffinity: ClientIP}`, `spec: {sessionAffinity: None}`},
		{"", `spec: {selector: {more: one}}`, `spec: {selector: null}`},
	}},
	{"ConfigMap", func(name string, edits ...string) string { return configMap(name, "one", edits...) }, []variants{
		{"", `data: {a: one}`, `data: {a: two, b: ""}`, `data: {a: null}`, `data: null`},
		{"", `binaryData: {c: AAAA}`},
	}},
}

// byHand is what someone does to every Deployment between its two versions.
const byHand = `{metadata: {labels: {a: theirs, hand: one}}, spec: {template: {spec: {hostname: theirs, nodeSelector: {hand: one}}}}}`

func TestSameResultAsKubectl(t *testing.T) {
	ours := newWorld(t)
	theirs := worldOn(t, ours.cluster)
	random := rand.New(rand.NewPCG(*pairSeed, 0))
	var refs []string
	var versions [2][]string
	for i := range *pairCount {
		g, name := generated[max(0, i%6-3)], fmt.Sprint("n", i)
		refs = append(refs, g.kind+"/"+name)
		for version := range versions {
			var edits []string
			for _, field := range g.fields {
				edits = append(edits, field[random.IntN(len(field))])
			}
			versions[version] = append(versions[version], g.build(name, edits...))
		}
	}
	for version, documents := range versions {
		for _, w := range []*world{ours, theirs} {
			w.write("app.yaml", documents...)
			for i := 0; version > 0 && i < len(refs); i += 6 {
				w.patch(refs[i], byHand)
			}
		}
		ours.sync("--wait=applied")
		theirs.kubectl("apply", "-f", theirs.dir)
		// Before 1.31, kubectl creates a null in a map as "", and clears it only with the next apply.
		if version == 0 && serverMinor(t, theirs.cluster.Bin) < 31 {
			theirs.kubectl("apply", "-f", theirs.dir)
		}
		for i, ref := range refs {
			got, want := essence(ours.get(ref)), essence(theirs.get(ref))
			if version > 0 {
				addListedDifferences(want, versions[0][i], documents[i], i%6 == 0)
			}
			if a, b := string(tree.Encode(got)), string(tree.Encode(want)); a != b {
				t.Errorf("from\n%sto\n%swe give\n%s\nand kubectl\n%s", versions[0][i], documents[i], a, b)
			}
		}
	}
}

// addListedDifferences turns kubectl's result into the one that docs/manifests.md promises.
func addListedDifferences(result tree.Map, before, after string, edited bool) {
	pod := tree.MapAt(result, "spec", "template", "spec")
	// kubectl leaves a removed account in place, through its alias.
	if !strings.Contains(after, "serviceAccountName") {
		delete(pod, "serviceAccountName")
		delete(pod, "serviceAccount")
	}
	// It takes other people's keys along with a map that the manifest drops.
	if edited && strings.Contains(before, "nodeSelector: null") && !strings.Contains(after, "nodeSelector") {
		pod["nodeSelector"] = tree.Map{"hand": "one"}
	}
	// It clears a label again when the manifest drops its null.
	if edited && strings.Contains(before, "\n  labels:\n    a: null") && !strings.Contains(after, "\n  labels:\n    a: ") && tree.Get(result, "metadata", "labels") != nil {
		tree.Set(result, "theirs", "metadata", "labels", "a")
	}
	if edited && tree.Get(result, "metadata", "labels") == nil {
		tree.Set(result, "one", "metadata", "labels", "hand")
		if !strings.Contains(before, "\n  labels:\n    a: one") && !strings.Contains(before, "\n  labels:\n    a: two") {
			tree.Set(result, "theirs", "metadata", "labels", "a")
		}
	}
}

// essence leaves out our marks, and what the server or a controller gives to each object.
func essence(object tree.Map) tree.Map {
	metadata := tree.Map{}
	for _, section := range []string{"labels", "annotations"} {
		for key, value := range tree.MapAt(object, "metadata", section) {
			if !strings.HasPrefix(key, "addon-manager/") && !strings.Contains(key, ".kubernetes.io/") {
				tree.Set(metadata, value, section, key)
			}
		}
	}
	object["metadata"] = metadata
	for _, pointer := range []string{"/status", "/spec/clusterIP", "/spec/clusterIPs"} {
		tree.Set(object, nil, tree.Pointer(pointer)...)
	}
	return object
}
