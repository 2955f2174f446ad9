package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

const raceHeading = "WARNING: DATA RACE"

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
	if w.set != "" && w.set != object.DefaultSet {
		args = slices.Insert(slices.Clone(args), min(1, len(args)), "--set="+w.set)
	}
	p.cmd = exec.Command(w.binary, args...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = filepath.Dir(w.dir), &p.stdout, &p.stderr, cluster.Detached()
	p.cmd.Env = append([]string{"KUBECONFIG=" + w.kubeconfig, "ADDON_PATH=" + w.dir, "HOME=" + p.cmd.Dir, "GORACE=atexit_sleep_ms=0"}, w.env...)
	return p
}

// unprivileged makes it run as another user if we are root, who may read anything and owns the files.
func (p *process) unprivileged() *process {
	if os.Geteuid() == 0 {
		const nobody = 65534
		p.cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		for _, path := range []string{p.w.kubeconfig, p.cmd.Dir, filepath.Dir(p.cmd.Dir), filepath.Dir(binary)} {
			check(p.w.t, os.Chmod(path, 0o755))
		}
	}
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
		// A process that is killed, or is expected to fail, cannot tell of a race by its exit code.
		if _, race, found := strings.Cut(p.output(), raceHeading); found {
			t.Errorf("%v:\n%s%s", p.cmd.Args[1:], raceHeading, race)
		} else if t.Failed() {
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

// exits runs a command to its end, and returns all that it printed.
func (w *world) exits(code int, args ...string) string {
	w.t.Helper()
	return w.start(args...).expect(code).output()
}
