package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

const user = "measured"

// A benchmark that cannot go on has nothing to report, so errors end it. Deferred calls still run.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func got[T any](value T, err error) T {
	must(err)
	return value
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// server is a fresh control plane, with a user whose requests are counted.
type server struct {
	*cluster.Cluster
	kubeconfig string
}

func startServer(options cluster.Options) server {
	options.Untuned = true
	s := server{Cluster: got(cluster.Start(context.Background(), options))}
	s.kubeconfig = filepath.Join(s.Dir, user)
	must(cluster.WriteKubeconfig(s.kubeconfig, s.ConfigFor(user, cluster.Masters, cluster.Audited), ""))
	return s
}

// newServer has no controllers.
func (b *bench) newServer(bystanderCount int) server {
	s := startServer(cluster.Options{})
	if bystanderCount > 0 {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
		got(s.Client.CoreV1().ServiceAccounts("kube-system").Create(context.Background(), account, metav1.CreateOptions{}))
		file := filepath.Join(s.Dir, "bystanders.json")
		must(os.WriteFile(file, got(json.Marshal(bystanders(bystanderCount))), 0o600))
		fill := exec.Command(b.tool("floor"), file)
		fill.Env, fill.Stderr = []string{"KUBECONFIG=" + s.Kubeconfig}, os.Stderr
		must(fill.Run())
	}
	// The server goes on with its own start for a moment after it is ready.
	time.Sleep(2 * time.Second)
	return s
}

func (s server) command(args []string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.SysProcAttr = []string{"KUBECONFIG=" + s.kubeconfig, "HOME=" + s.Dir}, cluster.Detached()
	return cmd
}

// run is what one process cost.
type run struct {
	Seconds, MiB     float64
	Requests, Writes int
	Failed           bool
}

// timed measures a whole process.
func (s server) timed(args []string) run {
	before := len(got(s.Requests(user)))
	cmd := s.command(args)
	var out, complaints bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &complaints
	started := time.Now()
	must(cmd.Start())
	// Its rusage will not do: that starts at its parent's.
	stopWatching := watchPeak(func() float64 { return memory(cmd.Process.Pid, "VmHWM") })
	err := cmd.Wait()
	r := run{Seconds: time.Since(started).Seconds(), Failed: err != nil, MiB: stopWatching()}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v: %.300s\n", filepath.Base(args[0]), err, &complaints)
	}
	if filepath.Base(args[0]) == "floor" {
		r.Seconds = got(strconv.ParseFloat(strings.TrimSpace(out.String()), 64))
	}
	for _, request := range got(s.Requests(user))[before:] {
		if r.Requests++; request.IsWrite() {
			r.Writes++
		}
	}
	return r
}

// watchPeak keeps the highest of its samples.
func watchPeak(sample func() float64) (stop func() float64) {
	stopped, peak := make(chan struct{}), make(chan float64)
	go func() {
		most := 0.0
		for ticks := time.Tick(10 * time.Millisecond); ; {
			select {
			case <-ticks:
				most = max(most, sample())
			case <-stopped:
				peak <- most
				return
			}
		}
	}()
	return func() float64 {
		close(stopped)
		return <-peak
	}
}

// memory returns a line of a process's status in MiB, or 0 once it has ended.
func memory(pid int, name string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), name+":")
	var kibibytes float64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes / 1024
}

// childrenMiB leaves out the pages of the binary, which the children share with their parent.
func childrenMiB(pid int) (sum float64) {
	for _, path := range got(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))) {
		list, _ := os.ReadFile(path)
		for child := range strings.FieldsSeq(string(list)) {
			sum += memory(got(strconv.Atoi(child)), "RssAnon")
		}
	}
	return sum
}

func cpuSeconds(pid int) (seconds float64) {
	for _, path := range got(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
		var nanoseconds float64
		got(fmt.Sscan(string(got(os.ReadFile(path))), &nanoseconds))
		seconds += nanoseconds / 1e9
	}
	return seconds
}

// syncs holds the medians of a tool's first run and its run again.
type syncs struct {
	Name         string
	First, Again run
}

func medianRun(runs []run) (m run) {
	var seconds, mebibytes []float64
	var requests, writes []int
	for _, r := range runs {
		seconds, mebibytes = append(seconds, r.Seconds), append(mebibytes, r.MiB)
		requests, writes, m.Failed = append(requests, r.Requests), append(writes, r.Writes), m.Failed || r.Failed
	}
	m.Seconds, m.MiB, m.Requests, m.Writes = median(seconds), median(mebibytes), median(requests), median(writes)
	return m
}

// contender is a tool on a workload.
type contender struct {
	name       string
	args       []string
	once       bool
	bystanders int
}

// race runs the contenders in turn, each time on a fresh server.
func (b *bench) race(contenders ...contender) []syncs {
	first, again := make([][]run, len(contenders)), make([][]run, len(contenders))
	for round := range b.rounds {
		for i, c := range contenders {
			func() {
				s := b.newServer(c.bystanders)
				defer s.Stop()
				first[i], again[i] = append(first[i], s.timed(c.args)), append(again[i], run{})
				if !c.once {
					time.Sleep(time.Second)
					again[i][round] = s.timed(c.args)
				}
				fmt.Fprintf(os.Stderr, "%s: %+v, again %+v\n", c.name, first[i][round], again[i][round])
			}()
		}
	}
	results := make([]syncs, len(contenders))
	for i, c := range contenders {
		results[i] = syncs{c.name, medianRun(first[i]), medianRun(again[i])}
	}
	return results
}
