package worker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

func TestMain(m *testing.M) {
	Main()
	m.Run()
}

// testJob returns its process, and what its errand gave.
var testJob = NewJob("test", func(errand string, ask func(int) string) (out outcome) {
	out.Process = os.Getpid()
	switch errand {
	case "environment":
		out.Text = strings.Join(os.Environ(), " ")
	case "file":
		_, err := os.ReadFile(os.DevNull)
		out.Text = fmt.Sprint(err)
	case "socket":
		_, err := net.Dial("tcp", ask(out.Process))
		out.Text = fmt.Sprint(err)
	case "one huge value":
		out.Text = fmt.Sprint(len(strings.Repeat("x", 2*memoryLimit)))
	case "loop":
		for ask(out.Process); ; {
			runtime.Gosched()
		}
	}
	return out
})

type outcome struct {
	Process int
	Text    string
}

func TestAChildReachesNothing(t *testing.T) {
	t.Setenv("TZ", "UTC")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	var pool Pool
	defer pool.Close()
	processes := map[int]bool{}
	for errand, want := range map[string]string{"environment": "^TZ=UTC$", "file": "too many open files", "socket": "too many open files"} {
		out, err := testJob.Do(t.Context(), &pool, errand, func(context.Context, int) string { return listener.Addr().String() })
		if err != nil || !regexp.MustCompile(want).MatchString(out.Text) {
			t.Errorf("%s: got %q and %v, want %s", errand, out.Text, err, want)
		}
		processes[out.Process] = true
	}
	if len(processes) != 1 || processes[os.Getpid()] {
		t.Errorf("a burst ran in the processes %v", processes)
	}
}

func TestAnEndlessJobIsEnded(t *testing.T) {
	var pool Pool
	defer pool.Close()
	for want, end := range map[error]func(process int, cancel func()){
		context.Canceled: func(_ int, cancel func()) { cancel() },
		ErrLost:          func(process int, _ func()) { _ = syscall.Kill(process, syscall.SIGKILL) },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		var child int
		_, err := testJob.Do(ctx, &pool, "loop", func(_ context.Context, process int) string {
			child = process
			end(process, cancel)
			return ""
		})
		if cancel(); !errors.Is(err, want) || syscall.Kill(child, 0) == nil {
			t.Errorf("got %v, want %v and the child gone", err, want)
		}
		if _, err := testJob.Do(t.Context(), &pool, "nothing", nil); err != nil {
			t.Errorf("the next job: %v", err)
		}
	}
}

func TestOneHugeValueEndsAChild(t *testing.T) {
	var pool Pool
	defer pool.Close()
	if out, err := testJob.Do(t.Context(), &pool, "one huge value", nil); !errors.Is(err, errMemory) {
		t.Errorf("got %q and %v", out.Text, err)
	}
	if _, err := testJob.Do(t.Context(), &pool, "nothing", nil); err != nil {
		t.Errorf("the next job: %v", err)
	}
}

func TestAnIdleChildIsEnded(t *testing.T) {
	var pool Pool
	if _, err := testJob.Do(t.Context(), &pool, "nothing", nil); err != nil {
		t.Fatal(err)
	}
	idle := pool.idle[0]
	idle.retirement.Reset(0)
	<-idle.ended
	out, err := testJob.Do(t.Context(), &pool, "nothing", nil)
	if pool.Close(); err != nil || out.Process == idle.command.Process.Pid {
		t.Errorf("the next job gives %+v and %v", out, err)
	}
}
