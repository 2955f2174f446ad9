package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"

	"github.com/addonmanager/addon-manager/pkg/report"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

// changedValues gives for each measured chart a value that ends up in the pod template of one workload.
var changedValues = map[string]string{
	"aws-ebs-csi-driver":     "controller: {podAnnotations: {changed: %s}}",
	"coredns":                "podAnnotations: {changed: %s}",
	"external-dns":           "podAnnotations: {changed: %s}",
	"flannel":                "flannel: {nodeSelector: {changed: %s}}",
	"metallb":                "controller: {podAnnotations: {changed: %s}}",
	"node-feature-discovery": "master: {annotations: {changed: %s}}",
	"traefik":                "deployment: {podAnnotations: {changed: %s}}",
}

// restingValues switch off what needs a real pod: an operator's own CRDs, and webhooks that fail closed on other charts' objects.
var restingValues = map[string]string{
	"tigera-operator":              "{installation: {enabled: false}, apiServer: {enabled: false}, goldmane: {enabled: false}, whisker: {enabled: false}}",
	"aws-load-balancer-controller": "{enableServiceMutatorWebhook: false}",
	"gatekeeper":                   "{validatingWebhookCheckIgnoreFailurePolicy: Ignore}",
}

func saveChartAddon(dir, chart, values string) {
	name := filepath.Base(chart)
	document := fmt.Sprintf("apiVersion: addon-manager/v1\nkind: Addon\nchart: %s\nnamespace: %s\nvalues:\n  %s\n", chart, name, values)
	if _, err := os.Stat(chart + ".values.yaml"); err == nil {
		document += "valuesFiles: [" + chart + ".values.yaml]\n"
	}
	must(os.MkdirAll(dir, 0o755))
	must(os.WriteFile(filepath.Join(dir, name+".yaml"), got(yaml.YAMLToJSON([]byte(document))), 0o644))
}

// untilWorkloadHas returns the milliseconds from the start of a change until a workload has the text.
func (s server) untilWorkloadHas(text string, change func()) float64 {
	time.Sleep(time.Second)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	apps := s.Client.AppsV1()
	from := metav1.ListOptions{ResourceVersion: got(apps.Deployments("").List(ctx, metav1.ListOptions{})).ResourceVersion}
	deployments, daemonSets := got(apps.Deployments("").Watch(ctx, from)), got(apps.DaemonSets("").Watch(ctx, from))
	started := time.Now()
	change()
	for {
		var event watch.Event
		select {
		case event = <-deployments.ResultChan():
		case event = <-daemonSets.ResultChan():
		}
		took := time.Since(started)
		if must(ctx.Err()); strings.Contains(fmt.Sprint(event.Object), text) {
			return took.Seconds() * 1000
		}
	}
}

// changedValue times a daemon that has all the measured charts, and helm upgrade, up to the same moment.
func (b *bench) changedValue(corpus string) {
	const samples = 7
	ours, theirs, whole := map[string][]float64{}, map[string][]float64{}, map[string][]float64{}
	mine, helms := b.newServer(0), b.newServer(0)
	defer mine.Stop()
	defer helms.Stop()
	dir, helm := filepath.Join(mine.Dir, "addons"), got(cluster.HelmProgram())
	for _, name := range measuredCharts {
		saveChartAddon(dir, filepath.Join(corpus, name), "{}")
		must(helms.command([]string{helm, "install", "--create-namespace", name, filepath.Join(corpus, name), "--namespace", name}).Run())
	}
	defer b.settled(mine, dir).stop()
	for sample := range samples {
		for _, name := range measuredCharts {
			chart, text := filepath.Join(corpus, name), fmt.Sprintf("%s-sample-%d", name, sample)
			values, valuesFile := fmt.Sprintf(changedValues[name], text), filepath.Join(helms.Dir, "values.yaml")
			ours[name] = append(ours[name], mine.untilWorkloadHas(text, func() { saveChartAddon(dir, chart, values) }))

			must(os.WriteFile(valuesFile, []byte(values), 0o644))
			upgrade := helms.command([]string{helm, "upgrade", name, chart, "--namespace", name, "--values", valuesFile})
			var started time.Time
			theirs[name] = append(theirs[name], helms.untilWorkloadHas(text, func() {
				started = time.Now()
				must(upgrade.Start())
			}))
			must(upgrade.Wait())
			whole[name] = append(whole[name], time.Since(started).Seconds()*1000)
		}
	}
	fmt.Print("\n| a changed value | the daemon | `helm upgrade` | ratio | until Helm exits |\n|---|---|---|---|---|\n")
	printRow := func(name string, ms [3]float64) {
		fmt.Printf("| %s | %.0f ms | %.0f ms | %.1f× | %.0f ms |\n", name, ms[0], ms[1], ms[1]/ms[0], ms[2])
	}
	var sum [3]float64
	for _, name := range measuredCharts {
		medians := [3]float64{median(ours[name]), median(theirs[name]), median(whole[name])}
		for i := range sum {
			sum[i] += medians[i]
		}
		printRow(name, medians)
	}
	printRow("the sum", sum)
}

// chartsAtRest has controllers and nodes, since hooks must finish.
func (b *bench) chartsAtRest(corpus string) {
	s := startServer(cluster.Options{Controllers: true, Nodes: 2})
	defer s.Stop()
	dir, charts := filepath.Join(s.Dir, "addons"), got(filepath.Glob(filepath.Join(corpus, "*", "Chart.yaml")))
	for _, file := range charts {
		chart := filepath.Dir(file)
		saveChartAddon(dir, chart, cmp.Or(restingValues[filepath.Base(chart)], "{}"))
	}
	d := b.watch(s, dir, "--log-level=debug")
	defer d.stop()
	pid := d.process.Process.Pid
	childrenPeak := watchPeak(func() float64 { return childrenMiB(pid) })
	s.awaitStatus(`"publisher"`)
	await("the charts to be installed", func() bool {
		before := s.stored("")
		time.Sleep(15 * time.Second)
		return s.stored("") == before
	})
	var status report.Report
	must(json.Unmarshal([]byte(s.stored("")), &status))
	objects := 0
	for _, addon := range status.Addons {
		objects += addon.Objects
	}
	for _, warning := range status.Warnings {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
	passes := d.logged("pass started")
	mostForChildren := childrenPeak()
	r := s.atRest(pid, b.rest)
	fmt.Print("\n| at rest | failures | reads a minute | writes a minute | passes | CPU a minute | MiB at rest | peak MiB | children at rest | their peak |\n|---|---|---|---|---|---|---|---|---|---|\n")
	fmt.Printf("| %d charts, %d objects | %d | %.1f | %.1f | %d | %.3f s | %.0f | %.0f | %.0f | %.0f |\n",
		len(charts), objects, len(status.Failures), r.Requests, r.Writes, d.logged("pass started")-passes, r.CPUSeconds, r.MiB, d.peakMiB(), childrenMiB(pid), mostForChildren)
}
