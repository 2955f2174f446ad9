package object

import (
	"testing"

	"sigs.k8s.io/yaml"
)

func TestSharedHostPort(t *testing.T) {
	workload := func(pod string) *Workload {
		data, _ := yaml.YAMLToJSON([]byte("spec: {template: {spec: {" + pod + "}}}"))
		o, _, err := Parse(DaemonSet.WithVersion("v1"), data)
		if err != nil {
			t.Fatal(err)
		}
		return o.Workload
	}
	holder := workload("containers: [{ports: [{hostPort: 53, hostIP: 10.0.0.1}]}]")
	for pod, want := range map[string]bool{
		"containers: [{ports: [{hostPort: 53, protocol: TCP}]}]":                               true,
		"containers: [{ports: [{hostPort: 53, protocol: UDP}]}]":                               false,
		"containers: [{ports: [{hostPort: 53, hostIP: 0.0.0.0}]}]":                             true,
		"containers: [{ports: [{hostPort: 53, hostIP: 10.0.0.2}]}]":                            false,
		"containers: [{ports: [{containerPort: 53}]}]":                                         false,
		"containers: [{ports: [{containerPort: 53}]}], hostNetwork: true":                      true,
		"containers: [{}], initContainers: [{ports: [{hostPort: 53}]}]":                        false,
		"containers: [{}], initContainers: [{restartPolicy: Always, ports: [{hostPort: 53}]}]": true,
	} {
		if _, got := holder.SharedHostPort(workload(pod)); got != want {
			t.Errorf("%s: got %t", pod, got)
		}
	}
}
