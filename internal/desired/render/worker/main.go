package worker

import (
	"encoding/gob"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"
	// A child can open no file, and every master must have the same zones.
	_ "time/tzdata"
)

// This file is the child's own side.

const (
	childArgument = "--addon-manager-renderer"
	// With what it can fill between two looks, a child stays under 512 MiB.
	memoryLimit, memoryInterval = 448 << 20, 5 * time.Millisecond
	// Helm stops at 1,000 nested includes, which need less than half of this.
	stackLimit  = 16 << 20
	outOfMemory = "out of memory"
)

// isolated is true in a program that can be its own child.
var isolated atomic.Bool

// Main makes jobs run in children. In a child it does them, and never returns.
func Main() {
	if len(os.Args) != 2 || os.Args[1] != childArgument {
		isolated.Store(true)
		return
	}
	// These are sent to the whole group of processes, and are for the parent.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	received, receive := io.Pipe()
	go func() {
		// The end of the input is that of the parent, and is seen even during an endless job.
		_, _ = io.Copy(receive, os.NewFile(3, "the parent"))
		os.Exit(0)
	}()
	parent := &connection{gob.NewEncoder(os.NewFile(4, "the parent")), gob.NewDecoder(received)}
	if confine() != nil {
		os.Exit(1)
	}
	for name := ""; parent.Decode(&name) == nil; {
		served[name](parent)
	}
	os.Exit(1)
}

// confine needs no privilege, so it works in a pod that has dropped them all.
func confine() error {
	debug.SetMaxStack(stackLimit)
	debug.SetTraceback("none")
	// A child is short-lived, so its garbage is collected seldom until it nears its limit.
	debug.SetGCPercent(300)
	debug.SetMemoryLimit(memoryLimit * 3 / 4)
	// Where Linux runs out of memory, the child should go first.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	// Go opens what timers and the local time need at their first use.
	time.AfterFunc(time.Hour, func() {}).Stop()
	_ = time.Local.String()
	go watchOwnHeap()
	// With no new descriptors, there are no sockets, files or programs.
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{})
}
