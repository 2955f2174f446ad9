package lease

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func (s *fakeServer) followOnHost(ctx context.Context, work func(context.Context) error) error {
	return FollowControllerManager(ctx, s.client, "host", quiet, work)
}

func TestFollowStartsAndStopsWithTheHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, controllerManager.Name)
		s.give("host2_1", 15)
		follower := start(t, s.followOnHost)
		follower.want(t, waiting)
		s.give("host_1", 15)
		follower.want(t, working)
		// The controller manager restarts on the same host.
		s.give("host_2", 15)
		follower.want(t, working)
		s.give("host2_1", 15)
		follower.want(t, stopping)
		follower.wantResult(t, ErrMoved)
	})
}

func TestFollowWaitsForALeaseThatCannotBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, controllerManager.Name)
		s.give("host_1", 15)
		s.fail(internal)
		follower := start(t, s.followOnHost)
		advance(time.Minute)
		follower.want(t, waiting)
		s.fail(nil)
		advance(10 * time.Second)
		follower.want(t, working)
	})
}

func TestFollowEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		follower := start(t, newServer(t, controllerManager.Name).followOnHost)
		follower.want(t, waiting)
		follower.cancel()
		follower.wantResult(t, context.Canceled)
	})
}

func TestFollowReturnsTheErrorOfWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, controllerManager.Name)
		s.give("host_1", 15)
		failure := errors.New("work failed")
		if err := s.followOnHost(t.Context(), func(context.Context) error { return failure }); !errors.Is(err, failure) {
			t.Errorf("got %v", err)
		}
	})
}
