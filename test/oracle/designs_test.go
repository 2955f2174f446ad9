package oracle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/addonmanager/addon-manager/internal/object"
)

// fixedRange starts the addresses that manifests ask for. The server gives out others.
const fixedRange = "10.96.0."

var whitelists = [][]string{
	{"ReplicationController", "Deployment", "DaemonSet"},
	{"ReplicationController", "Deployment", "DaemonSet"},
	{"Deployment", "DaemonSet", "Service", "ConfigMap"},
	{"Deployment", "DaemonSet", "ConfigMap", "ServiceAccount", "RoleBinding", "Gadget"},
	{"all"},
	{"all"},
}

func (h *history) prunes(kind object.Kind) bool {
	return slices.Contains(h.whitelist, "all") || slices.Contains(h.whitelist, kind.Kind)
}

// chooseDesigns returns the applications of one history. The first gets most of the edits.
func chooseDesigns(random *rand.Rand) []design {
	if chance(random, 7) {
		fleet := make([]design, 6)
		for i := range fleet {
			fleet[i] = design{name: fmt.Sprintf("member%c", 'a'+i), kind: object.Deployment, replicas: 1, shared: "fleet"}
		}
		return fleet
	}
	designs := []design{chooseDesign(random, "dns", 53)}
	if chance(random, 10) {
		designs = append(designs, chooseDesign(random, "proxy", 80))
	}
	return designs
}

func chooseDesign(random *rand.Rand, name string, port int) design {
	d := design{
		name: name, kind: object.Deployment, replicas: pick(random, 1, 1, 2),
		folder: chance(random, 25), appLabel: chance(random, 35), idleNeighbour: chance(random, 15),
		config: chance(random, 35), account: chance(random, 25),
	}
	d.ownBinding = d.account && chance(random, 30)
	switch roll := random.IntN(100); {
	case roll < 35:
		d.kind, d.onDelete = object.DaemonSet, chance(random, 35)
		if chance(random, 50) {
			d.hostPort = port
		}
	case roll < 45:
		d.mayBecomeWidget, d.account, d.ownBinding = true, false, false
	case roll < 55:
		d.gadget = true
	default:
		d.service, d.movingSelector = true, chance(random, 50)
		if chance(random, 45) {
			d.address = fixedRange + strconv.Itoa(port)
		} else {
			d.webhook = chance(random, 50)
		}
	}
	return d
}
