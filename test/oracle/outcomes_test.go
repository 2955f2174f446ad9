package oracle

import (
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// outcome names what is wrong when a good is lost.
type outcome string

const (
	appStops      outcome = "an application has no working version"
	appUnserved   outcome = "no Service of an application has a Ready pod"
	addressEmpty  outcome = "a fixed address has no Ready pod"
	serviceEmpty  outcome = "a Service has no Ready pod"
	agentLost     outcome = "a node has no agent"
	handoverCosts outcome = "a handover costs a second node"
	needlessRoll  outcome = "a pod is replaced though its manifest is the same"
	configLost    outcome = "a running pod's ConfigMap is gone"
	accountLost   outcome = "a running pod's account is gone"
	rightsLost    outcome = "a serving pod has lost its rights"
	hookDangles   outcome = "a webhook's Service is gone"
	hookUnserved  outcome = "a webhook has no Ready pod"
	finalizerLeft outcome = "a finalizer has nobody to clear it"
	staysDown     outcome = "a broken update is not undone in time"
	notOneVersion outcome = "good files do not end in one working version"
)

// good is something that works now, and that the product must not take away.
type good struct {
	loss outcome
	app  string
	// subject is the Service, node or pod that has it, if any.
	subject string
}

// goods reads the cluster alone.
func (c *cluster) goods() (goods []good) {
	for _, p := range c.pods {
		goods = c.appendGoodsOfPod(goods, p)
	}
	for _, r := range c.resources {
		switch r.Kind {
		case widgetKind:
			if c.widgetWorks(r) {
				goods = append(goods, good{appStops, r.app, ""})
			}
		case gadgetKind:
			if slices.ContainsFunc(c.pods, func(p *pod) bool { return p.owner.app == r.app && p.serves() }) {
				goods = append(goods, good{finalizerLeft, r.app, r.Name})
			}
		case object.Service:
			switch {
			case !c.answers(r):
			case strings.HasPrefix(r.address(), fixedRange):
				goods = append(goods, good{addressEmpty, r.app, r.address()})
			default:
				goods = append(goods, good{appUnserved, r.app, ""}, good{serviceEmpty, r.app, r.Name})
			}
		case object.ValidatingWebhooks:
			if service := c.find(object.Service, calledService(r)); service != nil {
				goods = append(goods, good{hookDangles, r.app, service.Name})
				if c.answers(service) {
					goods = append(goods, good{hookUnserved, r.app, service.Name})
				}
			}
		}
	}
	return goods
}

func calledService(webhook *resource) string {
	return tree.String(webhook.body, "webhooks", "0", "clientConfig", "service", "name")
}

func (c *cluster) appendGoodsOfPod(goods []good, p *pod) []good {
	if !p.started || p.ending() {
		return goods
	}
	app := p.owner.app
	if c.find(object.ConfigMap, p.config) != nil {
		goods = append(goods, good{configLost, app, p.name})
	}
	if c.find(object.ServiceAccount, p.account) != nil {
		goods = append(goods, good{accountLost, app, p.name})
	}
	if !p.serves() {
		return goods
	}
	if c.hasRights(p.account) {
		goods = append(goods, good{rightsLost, app, p.name})
	}
	if p.owner.Kind == object.DaemonSet {
		return append(goods, good{agentLost, app, p.node.name})
	}
	return append(goods, good{appStops, app, ""})
}

func (c *cluster) hasRights(account string) bool {
	return slices.ContainsFunc(c.resources, func(r *resource) bool {
		return r.Kind == object.RoleBinding &&
			slices.ContainsFunc(tree.ListAt(r.body, "subjects"), func(subject tree.Value) bool { return tree.String(subject, "name") == account })
	})
}

func (c *cluster) answers(service *resource) bool {
	selector := tree.MapAt(service.body, "spec", "selector")
	return slices.ContainsFunc(c.pods, func(p *pod) bool {
		for key, value := range selector {
			if p.labels[key] != value {
				return false
			}
		}
		return len(selector) > 0 && p.serves()
	})
}
