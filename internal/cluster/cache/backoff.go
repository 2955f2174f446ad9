package cache

import (
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// Even refusals start short: a server that has just started refuses everyone.
	firstRetry      = 200 * time.Millisecond
	maxRetry        = 5 * time.Second
	maxRefusedRetry = 2 * time.Minute
	// stableWatch is how long a watch must last for the backoff to start over.
	stableWatch = 5 * time.Second
)

// state is how a request for a selection ended.
type state int

const (
	current state = iota
	failed
	// refused is a failure that seldom goes away by itself.
	refused
)

func stateAfter(err error) state {
	switch {
	case err == nil:
		return current
	case apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err):
		return refused
	default:
		return failed
	}
}

// backoff counts refusals apart, so that they do not slow the retry of a transient error.
type backoff struct{ transient, refused wait.Backoff }

func newBackoff() backoff {
	upTo := func(limit time.Duration) wait.Backoff {
		return wait.Backoff{Duration: firstRetry, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: limit}
	}
	return backoff{transient: upTo(maxRetry), refused: upTo(maxRefusedRetry)}
}

func (b *backoff) next(err error) time.Duration {
	if stateAfter(err) == refused {
		return b.refused.Step()
	}
	return b.transient.Step()
}
