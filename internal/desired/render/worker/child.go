package worker

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
)

// This file is the parent's side of a child.

var errMemory = fmt.Errorf("it needs more than %d MiB of memory; look for a huge file, a loop, or something that includes itself", memoryLimit>>20)

// child is a process, and the connection to it.
type child struct {
	connection
	command   *exec.Cmd
	lastWords lastWords
	// ended is closed once the process has been waited for.
	ended      chan struct{}
	retirement *time.Timer
}

func startChild() (*child, error) {
	// This is the running program even after its file has been replaced by an upgrade.
	program, err := "/proc/self/exe", error(nil)
	if runtime.GOOS != "linux" {
		program, err = os.Executable()
	}
	childIn, toChild, inErr := os.Pipe()
	fromChild, childOut, outErr := os.Pipe()
	closeOurs := func() { _, _ = toChild.Close(), fromChild.Close() }
	defer func() { _, _ = childIn.Close(), childOut.Close() }()

	c := &child{connection: connection{gob.NewEncoder(toChild), gob.NewDecoder(fromChild)}, ended: make(chan struct{})}
	// Not stdin and stdout, which any library may use.
	c.command = &exec.Cmd{Path: program, Args: []string{os.Args[0], childArgument}, Env: []string{}, ExtraFiles: []*os.File{childIn, childOut}, Stderr: &c.lastWords}
	// Templates print dates in the local time.
	if zone, given := os.LookupEnv("TZ"); given {
		c.command.Env = []string{"TZ=" + zone}
	}
	if err = errors.Join(err, inErr, outErr); err == nil {
		err = c.command.Start()
	}
	if err != nil {
		closeOurs()
		return nil, err
	}
	go func() {
		_ = c.command.Wait()
		closeOurs()
		close(c.ended)
	}()
	return c, nil
}

func (c *child) kill() { _ = c.command.Process.Kill() }

func (c *child) alive() bool {
	select {
	case <-c.ended:
		return false
	default:
		return true
	}
}

// watchMemory lasts as long as the job.
func (c *child) watchMemory(job context.Context, end context.CancelCauseFunc) {
	for ticks := time.Tick(memoryInterval); job.Err() == nil; <-ticks {
		if c.isOverLimit() {
			end(errMemory)
		}
	}
}

// causeOfDeath quotes nothing that the child printed, which may be secret.
func (c *child) causeOfDeath() error {
	c.kill()
	<-c.ended
	switch {
	case c.lastWords.stack:
		return fmt.Errorf("it nests without end, past %d MiB of stack; look for a template that calls itself, or a map that is merged into itself", stackLimit>>20)
	case c.lastWords.memory:
		return errMemory
	}
	return fmt.Errorf("%w: %s", ErrLost, c.command.ProcessState)
}

// lastWords notes which limit Go's runtime names as it ends a child.
type lastWords struct{ stack, memory bool }

func (w *lastWords) Write(printed []byte) (int, error) {
	w.stack = w.stack || bytes.Contains(printed, []byte("stack overflow"))
	w.memory = w.memory || bytes.Contains(printed, []byte(outOfMemory)) || bytes.Contains(printed, []byte("cannot allocate memory"))
	return len(printed), nil
}
