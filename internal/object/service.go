package object

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// ServiceSpec holds the facts of a Service.
type ServiceSpec struct {
	Selector Selector
	// Addresses are its cluster IPs and node ports, which no other Service can have.
	Addresses []string
}

// Selector is a Service's choice of pods. An empty one chooses none.
type Selector map[string]string

// Selects reports whether it chooses a pod, or the pods of a workload, in the Service's namespace.
func (s Selector) Selects(o *Object) bool {
	return len(s) > 0 && o.Workload != nil && labels.ValidatedSetSelector(s).Matches(labels.Set(o.Workload.PodLabels))
}

func (s Selector) String() string { return labels.Set(s).String() }

// SharesAddress reports whether two Services ask for the same cluster IP or node port. Either may be nil.
func (s *ServiceSpec) SharesAddress(other *ServiceSpec) bool {
	return s != nil && other != nil && slices.ContainsFunc(s.Addresses, func(address string) bool { return slices.Contains(other.Addresses, address) })
}

func readService(rawSpec []byte) *ServiceSpec {
	var spec corev1.ServiceSpec
	_ = Unmarshal(rawSpec, &spec)
	addresses := append(spec.ClusterIPs, spec.ClusterIP, strconv.Itoa(int(spec.HealthCheckNodePort)))
	for _, port := range spec.Ports {
		addresses = append(addresses, strconv.Itoa(int(port.NodePort)))
	}
	return &ServiceSpec{
		Selector:  spec.Selector,
		Addresses: slices.DeleteFunc(addresses, func(address string) bool { return address == "" || address == "0" || address == corev1.ClusterIPNone }),
	}
}
