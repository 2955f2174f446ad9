package execute

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// leaveOutAddresses drops the cluster IPs and node ports that an old Service holds. The server
// stops at the first that is taken, and would hide any other objection.
func leaveOutAddresses(body tree.Map, held []string) {
	isHeld := func(value tree.Value) bool { return slices.Contains(held, fmt.Sprint(value)) }
	for _, port := range tree.ListAt(body, "spec", "ports") {
		if isHeld(tree.Get(port, "nodePort")) {
			tree.Set(port, nil, "nodePort")
		}
	}
	if isHeld(tree.Get(body, "spec", "healthCheckNodePort")) {
		tree.Set(body, nil, "spec", "healthCheckNodePort")
	}
	if isHeld(tree.Get(body, "spec", "clusterIP")) || slices.ContainsFunc(tree.ListAt(body, "spec", "clusterIPs"), isHeld) {
		tree.Set(body, nil, "spec", "clusterIP")
		tree.Set(body, nil, "spec", "clusterIPs")
	}
}

// lookPastBlockers asks by a dry run whether a Service would be taken once its blockers are gone.
// If not, it returns the objection that the refusal hid.
func (x Executor) lookPastBlockers(ctx context.Context, a *model.Action, refusal error) (onlyBlocked bool, err error) {
	var held []string
	for _, blocker := range a.Blockers {
		held = append(held, blocker.Service.Addresses...)
	}
	// A dry run does not look at cluster IPs, so this very refusal must be about a blocker's.
	taken := slices.ContainsFunc(causes(refusal), func(cause metav1.StatusCause) bool {
		return strings.Contains(cause.Message, "already allocated") && slices.ContainsFunc(held, func(address string) bool {
			return strings.Contains(cause.Message, " "+address+": ")
		})
	})
	if !taken {
		return false, refusal
	}
	trial := *a
	trial.Intent.Manifest = a.Entry.Edited(func(document tree.Map) { leaveOutAddresses(document, held) }).Manifest
	if a.Live != nil {
		_, err = x.tryUpdate(ctx, &trial)
	} else {
		dry := kube.WriteOptions{DryRun: true, Strict: options(a).Strict}
		_, err = x.Client.Create(ctx, a.Entry.Resource, a.Key.Namespace, tree.Encode(trial.Intent.Body()), dry)
	}
	return err == nil, cmp.Or(err, refusal)
}
