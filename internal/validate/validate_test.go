package validate

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/plan/model"
)

func TestCheck(t *testing.T) {
	webhook := func(extra string) string {
		return `{apiVersion: v1, kind: Namespace, metadata: {name: app, labels: {exempt: "yes"}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: a}, webhooks: [
  {name: a, rules: [{apiGroups: [""], resources: [pods], operations: [CREATE]}], ` + extra + `}]}`
	}
	const cronJob = "{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: a}}"
	for _, c := range []struct {
		text, set string
		minor     int
		want      string
	}{
		{"{apiVersion: v1, kind: Secret, metadata: {name: a}}", "default", 34, "warning a.yaml:1: Secret/default/a: skipped: add the label"},
		{"{apiVersion: v1, kind: Secret, metadata: {name: a, annotations: {addon-manager/prnue: x}}}", "s", 34, "warning a.yaml:1: Secret/default/a: unknown annotation addon-manager/prnue"},
		{"{apiVersion: v1, kind: Secret, metadata: {name: a, annotations: {addon-manager/ignore: data}}}", "s", 34, "error a.yaml:1: Secret/default/a: addon-manager/ignore"},
		{cronJob, "s", 24, ""},
		{cronJob, "s", 25, "warning a.yaml:1: CronJob/default/a: Kubernetes 1.25 removed CronJob from batch/v1beta1; use batch/v1"},
		{"{apiVersion: extensions/v1beta1, kind: DaemonSet, metadata: {name: a}}", "s", 34, "warning a.yaml:1: DaemonSet/default/a: Kubernetes 1.16 removed DaemonSet from extensions/v1beta1; use apps/v1"},
		{"{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: a}}", "s", 34, "warning a.yaml:1: PodSecurityPolicy/a: Kubernetes 1.25 removed"},
		{"{apiVersion: apps/v1, kind: Deploymnet, metadata: {name: a}}", "s", 34, "error a.yaml:1: Deploymnet/a: the server does not serve"},
		{"{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, anything: 1}", "s", 34, ""},
		{webhook(""), "s", 34, "warning a.yaml:3: MutatingWebhookConfiguration/a: a fail-closed webhook for pods covers app"},
		{webhook("failurePolicy: Ignore"), "s", 34, ""},
		{webhook("namespaceSelector: {matchExpressions: [{key: exempt, operator: DoesNotExist}]}"), "s", 34, ""},
		{webhook("objectSelector: {matchLabels: {inject: 'yes'}}"), "s", 34, ""},
	} {
		file := filepath.Join(t.TempDir(), "a.yaml")
		if err := os.WriteFile(file, []byte(c.text), 0o644); err != nil {
			t.Fatal(err)
		}
		result, got := Check(t.Context(), Options{Options: model.Options{Set: c.set}, Directory: file, Namespace: "default", KubeMinor: c.minor}), ""
		for _, problem := range result.Failures {
			got += fmt.Sprintln("error", problem)
		}
		for _, problem := range result.Warnings {
			got += fmt.Sprintln("warning", problem)
		}
		if !strings.HasPrefix(got, c.want) || c.want == "" && got != "" || strings.Count(got, "\n") > 1 {
			t.Errorf("%s:\n got %s\nwant %s", c.text, got, c.want)
		}
	}
}
