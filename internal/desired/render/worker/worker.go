// Package worker runs renders in a child process of the same program.
//
// A template or a kustomization is a program that cannot be stopped, and may fill the memory or the stack. So it runs
// in a child that has limits, and that is killed when its result is no longer wanted. The child can open no file and
// no socket. It asks its parent for what it needs, one question at a time.
//
// A program that has not called Main runs the same jobs in its own process, with no limits.
package worker

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"time"
)

// timeLimit includes the waits for the parent's answers.
const timeLimit = time.Minute

// Errors of a job that may succeed with the same input.
var (
	// ErrTimeLimit may mean that the machine was busy.
	ErrTimeLimit = fmt.Errorf("it did not end within %.0f s; look for an endless loop", timeLimit.Seconds())
	// ErrLost means that the child could not be started, or that someone else ended it.
	ErrLost = errors.New("the process that renders it was lost")
)

// Job is one kind of work. Its types must suit encoding/gob.
type Job[In, Question, Answer, Out any] struct {
	name string
	work func(In, func(Question) Answer) Out
}

// served holds by name what a child does for each kind of job.
var served = map[string]func(*connection){}

// NewJob must be called while a package is initialised, so that the child knows the job too.
func NewJob[In, Question, Answer, Out any](name string, work func(in In, ask func(Question) Answer) Out) Job[In, Question, Answer, Out] {
	served[name] = func(parent *connection) {
		// Without its parent, a child has nothing left to do.
		must := func(err error) {
			if err != nil {
				os.Exit(0)
			}
		}
		var in In
		must(parent.Decode(&in))
		out := work(in, func(question Question) (answer Answer) {
			must(errors.Join(parent.Encode(false), parent.Encode(&question)))
			must(parent.Decode(&answer))
			return answer
		})
		must(errors.Join(parent.Encode(true), parent.Encode(&out)))
	}
	return Job[In, Question, Answer, Out]{name, work}
}

// connection carries a job's name and input, and then questions and answers up to its result.
// Before a question the child sends false, and before the result true.
type connection struct {
	*gob.Encoder
	*gob.Decoder
}

// Do waits for the job's turn, and runs it. The time limit counts from then.
func (j Job[In, Question, Answer, Out]) Do(ctx context.Context, pool *Pool, in In, answer func(context.Context, Question) Answer) (out Out, _ error) {
	leave, err := pool.enter(ctx)
	if err != nil {
		return out, err
	}
	defer leave()
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, ErrTimeLimit)
	defer cancel()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	ask := func(question Question) Answer { return answer(ctx, question) }
	if !isolated.Load() {
		return j.here(ctx, in, ask)
	}
	c, err := pool.take()
	if err != nil {
		return out, fmt.Errorf("%w: %w", ErrLost, err)
	}
	spare := context.AfterFunc(ctx, c.kill)
	go c.watchMemory(ctx, end)
	// The next job must not be blamed for what this one took last.
	if out, err = j.converse(c, in, ask); c.isOverLimit() {
		end(errMemory)
	}
	switch {
	case !spare():
		<-c.ended
		return out, context.Cause(ctx)
	case err != nil:
		return out, c.causeOfDeath()
	}
	pool.keep(c)
	return out, nil
}

func (j Job[In, Question, Answer, Out]) converse(c *child, in In, answer func(Question) Answer) (out Out, _ error) {
	for err := errors.Join(c.Encode(j.name), c.Encode(&in)); ; {
		var done bool
		var question Question
		if err == nil {
			err = c.Decode(&done)
		}
		switch {
		case err != nil:
			return out, err
		case done:
			return out, c.Decode(&out)
		}
		if err = c.Decode(&question); err == nil {
			err = c.Encode(new(answer(question)))
		}
	}
}

// here leaves a job running when ctx ends, since nothing can stop it.
func (j Job[In, Question, Answer, Out]) here(ctx context.Context, in In, ask func(Question) Answer) (out Out, _ error) {
	result := make(chan Out, 1)
	go func() { result <- j.work(in, ask) }()
	select {
	case out = <-result:
		return out, nil
	case <-ctx.Done():
		return out, context.Cause(ctx)
	}
}
