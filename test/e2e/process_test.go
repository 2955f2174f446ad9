package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/addonmanager/addon-manager/pkg/reconcile"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// process is one run of the command.
type process struct {
	w              *world
	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
	exited         chan struct{}
}

// command prepares a run that knows no kubeconfig and no directory but the world's.
func (w *world) command(args ...string) *process {
	p := &process{w: w, exited: make(chan struct{})}
	if w.set != "" && w.set != reconcile.DefaultSet {
		args = slices.Insert(slices.Clone(args), min(1, len(args)), "--set="+w.set)
	}
	p.cmd = exec.Command(binary, args...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = filepath.Dir(w.dir), &p.stdout, &p.stderr, cluster.Detached()
	p.cmd.Env = append([]string{"KUBECONFIG=" + w.kubeconfig, "ADDON_PATH=" + w.dir, "HOME=" + p.cmd.Dir}, w.env...)
	return p
}

func (p *process) start() *process {
	t := p.w.t
	t.Helper()
	check(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			output := p.output()
			t.Logf("%v:\n%s", p.cmd.Args[1:], output[max(0, len(output)-5000):])
		}
	})
	return p
}

func (w *world) start(args ...string) *process {
	w.t.Helper()
	return w.command(args...).start()
}

// daemon needs no election unless the flags ask for one, so that a restart does not wait for a Lease.
func (w *world) daemon(flags ...string) *process {
	w.t.Helper()
	return w.start(append([]string{"run", "--leader-elect=off"}, flags...)...)
}

func (p *process) output() string { return p.stdout.String() + p.stderr.String() }

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func (p *process) wait() int {
	p.w.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(2 * patience):
		p.w.t.Fatalf("%v does not end", p.cmd.Args)
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) expect(code int) *process {
	p.w.t.Helper()
	equal(p.w, "the exit code of "+strings.Join(p.cmd.Args[1:], " "), p.wait(), code)
	return p
}

func (p *process) stop() {
	p.w.t.Helper()
	check(p.w.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.expect(0)
}

func (p *process) awaitLog(text string) {
	p.w.t.Helper()
	p.w.eventually("the log has "+text, func() bool { return strings.Contains(p.output(), p.w.expand(text)) })
}

var listening = regexp.MustCompile(`listening \[address (\S+)\]`)

// fetch asks a daemon that was started with --listen.
func (p *process) fetch(path string) (int, string) {
	p.w.t.Helper()
	p.awaitLog("listening")
	response, err := http.Get("http://" + listening.FindStringSubmatch(p.output())[1] + path)
	check(p.w.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	check(p.w.t, err)
	return response.StatusCode, string(body)
}

func (p *process) awaitMetric(line string) {
	p.w.t.Helper()
	p.w.eventually("the metrics have "+line, func() bool {
		_, metrics := p.fetch("/metrics")
		return strings.Contains(metrics, p.w.expand(line))
	})
}

// exits runs a command to its end, and returns all that it printed.
func (w *world) exits(code int, args ...string) string {
	w.t.Helper()
	return w.start(args...).expect(code).output()
}

func syncArgs(flags []string) []string {
	return append([]string{"sync", "--prune-grace=0", "--health-timeout=" + patience.String()}, flags...)
}

// sync must succeed. It has no grace unless the flags give one.
func (w *world) sync(flags ...string) string {
	w.t.Helper()
	return w.exits(0, syncArgs(flags)...)
}

func (w *world) syncFails(flags ...string) string {
	w.t.Helper()
	return w.exits(1, syncArgs(flags)...)
}

func (w *world) report(code int, args ...string) (r reconcile.Report) {
	w.t.Helper()
	check(w.t, json.Unmarshal([]byte(w.start(append(args, "-o", "json")...).expect(code).stdout.String()), &r))
	return r
}
