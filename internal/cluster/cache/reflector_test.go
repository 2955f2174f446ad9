package cache

import (
	"context"
	"io"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
)

func TestBackoffDoublesUpToItsCap(t *testing.T) {
	for name, c := range map[string]struct {
		err     error
		longest time.Duration
	}{"server error": {errInternal, 5 * time.Second}, "forbidden": {errForbidden, 2 * time.Minute}} {
		t.Run(name, func(t *testing.T) {
			run(t, func(f *fixture) {
				f.server.fail(c.err, nil)
				f.watch(blue)
				advance(20 * time.Minute)
				lists := f.server.lists()
				if len(lists) < 14 {
					f.Fatalf("only %d lists", len(lists))
				}
				want := 200 * time.Millisecond
				for i := 1; i < len(lists); i++ {
					if got := lists[i].Sub(lists[i-1]); got < want || got > want*3/2 {
						f.Fatalf("retry %d came after %s, want %s and up to half as much again", i, got, want)
					}
					want = min(2*want, c.longest)
				}
				f.wantError(c.err)
				f.wantChanged(0)
			})
		})
	}
}

func TestBackoffStartsOverAfterALongWatch(t *testing.T) {
	run(t, func(f *fixture) {
		f.server.fail(errInternal, nil)
		f.watch(blue)
		advance(time.Minute)
		f.server.fail(nil, nil)
		advance(time.Minute)
		f.server.serve(2)
		f.openWatch(blue).end <- errInternal
		advance(300 * time.Millisecond)
		f.wantObjects("")
	})
}

func TestEveryFailedListIsRetried(t *testing.T) {
	for name, c := range map[string]struct {
		fail func(*fixture)
		// changed is 0 where the failure is the direct result of Select.
		changed int32
		objects string
	}{
		"Select before Watch": {func(f *fixture) {
			f.server.fail(errInternal, nil)
			f.watch(blue)
		}, 0, ""},
		"Select after Watch": {func(f *fixture) {
			f.watch(green)
			f.server.fail(errInternal, nil)
			f.wantError(errInternal)
		}, 0, ""},
		"Relist": {func(f *fixture) {
			f.watch(blue)
			f.server.fail(errInternal, nil)
			f.relist(f.Context())
		}, 1, "a@1"},
		"after a broken watch": {func(f *fixture) {
			f.watch(blue)
			f.server.fail(errInternal, nil)
			f.openWatch(blue).end <- io.ErrUnexpectedEOF
		}, 1, "a@1"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(f *fixture) {
				c.fail(f)
				advance(time.Minute)
				f.wantError(errInternal)
				f.wantObjects(c.objects)
				f.wantChanged(c.changed)

				f.server.serve(2, pod("b", "blue", 2))
				f.server.fail(nil, nil)
				advance(10 * time.Second)
				f.wantError(nil)
				f.wantObjects("b@2")
				f.wantChanged(1)
				f.send(blue, watch.Added, pod("c", "blue", 3))
				f.wantObjects("b@2 c@3")
			})
		})
	}
}

func TestListCancelledByItsCallerIsRetried(t *testing.T) {
	run(t, func(f *fixture) {
		f.watch(blue)
		ctx, cancel := context.WithCancel(f.Context())
		cancel()
		f.relist(ctx)
		f.wantError(context.Canceled)
		advance(time.Second)
		f.wantError(nil)
		f.wantChanged(2)
	})
}

func TestFailureThatBecomesARefusalIsAChange(t *testing.T) {
	run(t, func(f *fixture) {
		f.server.fail(errInternal, nil)
		f.watch(blue)
		f.server.fail(errForbidden, nil)
		advance(time.Minute)
		f.wantError(errForbidden)
		f.wantChanged(1)
	})
}

func TestSuccessfulRelistEndsTheBackoff(t *testing.T) {
	run(t, func(f *fixture) {
		f.server.fail(errForbidden, nil)
		f.watch(blue)
		advance(10 * time.Minute)
		f.server.fail(nil, nil)
		f.relist(f.Context())
		f.wantError(nil)
		f.send(blue, watch.Added, pod("b", "blue", 2))
		f.wantObjects("a@1 b@2")
	})
}

func TestBrokenWatchIsFollowedByAList(t *testing.T) {
	for name, err := range map[string]error{
		"cut": io.ErrUnexpectedEOF, "expired": apierrors.NewResourceExpired("too old"), "closed at once": nil,
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(f *fixture) {
				f.server.serve(9, pod("a", "blue", 8), pod("b", "blue", 9))
				f.watch(blue)
				// The server was restored from a backup.
				f.server.serve(3, pod("a", "blue", 2))
				f.openWatch(blue).end <- err
				advance(time.Second)
				f.wantObjects("a@2")
				f.wantChanged(1)
				if since := f.openWatch(blue).since; since != "3" {
					f.Errorf("the watch starts at %s, want 3", since)
				}
				f.send(blue, watch.Modified, pod("a", "blue", 4))
				f.wantObjects("a@4")
			})
		})
	}
}

func TestWatchThatTimesOutResumesWithoutAList(t *testing.T) {
	run(t, func(f *fixture) {
		f.watch(blue)
		f.send(blue, watch.Bookmark, pod("", "", 7))
		advance(15 * time.Minute)
		f.openWatch(blue).end <- nil
		if since, lists := f.openWatch(blue).since, len(f.server.lists()); since != "7" || lists != 1 {
			f.Errorf("the watch starts at %s after %d lists, want 7 and 1", since, lists)
		}
		f.wantObjects("a@1")
		f.wantChanged(0)
	})
}

func TestWatchThatCannotBeOpenedFallsBackToPolling(t *testing.T) {
	run(t, func(f *fixture) {
		f.server.fail(nil, errInternal)
		f.watch(blue)
		advance(time.Minute)
		if lists := len(f.server.lists()); lists > 20 {
			f.Errorf("%d lists in a minute", lists)
		}
		f.changed.Store(0)
		f.server.serve(2, pod("b", "blue", 2))
		advance(8 * time.Second)
		f.wantError(nil)
		f.wantObjects("b@2")
		if f.changed.Load() == 0 {
			f.Error("Changed was not called")
		}
	})
}

func TestOlderListDoesNotOverruleANewerOne(t *testing.T) {
	for name, c := range map[string]struct {
		older, newer error
		objects      string
	}{
		"both succeed":    {nil, nil, "b@3"},
		"the older fails": {errInternal, nil, "b@3"},
		"the newer fails": {nil, errInternal, "a@1"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(f *fixture) {
				f.watch(blue)
				f.server.fail(c.older, nil)
				finish := f.startSlowList()
				f.server.serve(3, pod("b", "blue", 3))
				f.server.fail(c.newer, nil)
				f.relist(f.Context())
				finish()
				f.wantError(c.newer)
				f.wantObjects(c.objects)
			})
		})
	}
}

func TestLaggingWatchDoesNotUndoARelist(t *testing.T) {
	run(t, func(f *fixture) {
		f.watch(blue)
		f.server.serve(3)
		f.relist(f.Context())
		f.send(blue, watch.Modified, pod("a", "blue", 2))
		f.wantObjects("")
	})
}

func TestWatchStartsAgainAfterItsContextEnded(t *testing.T) {
	run(t, func(f *fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		f.cache.Select(ctx, []kube.Query{blue})
		f.cache.Watch(ctx)
		f.openWatch(blue)
		cancel()
		f.watch(blue)
		f.send(blue, watch.Added, pod("b", "blue", 2))
		f.wantObjects("a@1 b@2")
	})
}

func TestCloseEndsWatchesListsAndRetries(t *testing.T) {
	for name, prepare := range map[string]func(*fixture){
		"watching":    func(*fixture) {},
		"listing":     func(f *fixture) { f.startSlowList() },
		"backing off": func(f *fixture) { f.openWatch(blue).end <- errInternal },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(f *fixture) {
				f.watch(blue)
				prepare(f)
				f.cache.Close()
				lists := len(f.server.lists())
				advance(time.Hour)
				if f.server.watchOf(blue) != nil || len(f.server.lists()) != lists {
					f.Error("the server is still asked")
				}
				f.wantChanged(0)
				f.cache.Select(f.Context(), []kube.Query{green})
				if f.server.watchOf(green) != nil {
					f.Error("a closed cache watches a new selection")
				}
			})
		})
	}
}
