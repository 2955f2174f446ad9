package cache

import (
	"testing"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

func TestOwnWriteIsNotUndoneByALateEvent(t *testing.T) {
	run(t, func(f *fixture) {
		f.watch(blue)
		f.cache.Put(pod("a", "blue", 10))
		f.wantObjects("a@10")
		f.send(blue, watch.Modified, pod("a", "blue", 8))
		f.send(blue, watch.Deleted, pod("a", "blue", 9))
		f.send(blue, watch.Added, pod("a", "blue", 10))
		f.wantObjects("a@10")
		f.wantChanged(0)
		f.send(blue, watch.Modified, pod("a", "blue", 11))
		f.wantObjects("a@11")
		f.wantChanged(1)
	})
}

func TestOwnWritesAreNotUndoneByAnOlderList(t *testing.T) {
	run(t, func(f *fixture) {
		f.server.serve(2, pod("a", "blue", 1), pod("b", "blue", 2))
		f.watch(blue)
		finish := f.startSlowList()
		f.cache.Put(pod("a", "blue", 3))
		f.cache.Remove(pod("b", "blue", 2))
		f.cache.Put(pod("c", "blue", 5))
		finish()
		f.wantObjects("a@3 c@5")
	})
}

func TestTombstoneStopsLateEventsButNotANewObject(t *testing.T) {
	run(t, func(f *fixture) {
		f.watch(blue)
		old := pod("a", "blue", 1)
		f.cache.Remove(old)
		f.send(blue, watch.Modified, pod("a", "blue", 2))
		f.wantObjects("")

		recreated := pod("a", "blue", 4)
		recreated.UID = "another"
		f.send(blue, watch.Added, recreated)
		f.cache.Remove(old)
		f.wantObjects("a@4")
		if deleted := f.cache.Deleted(object.Pod); len(deleted) != 0 {
			f.Errorf("still deleted: %v", deleted)
		}
	})
}

func TestDeletedSaysWhetherTheLastStateIsFinal(t *testing.T) {
	run(t, func(f *fixture) {
		seen, missed := pod("a", "blue", 3), pod("b", "blue", 2)
		f.server.serve(2, pod("a", "blue", 1), missed)
		f.watch(blue)
		f.send(blue, watch.Deleted, seen)
		f.wantChanged(1)
		f.server.serve(4)
		f.relist(f.Context())
		deleted := f.cache.Deleted(object.Pod)
		if deleted[seen.Key] != (object.Deletion{Last: seen, Final: true}) || deleted[missed.Key] != (object.Deletion{Last: missed}) {
			f.Errorf("got %v", deleted)
		}
		if others := f.cache.Deleted(object.Node); len(others) != 0 {
			f.Errorf("deleted nodes: %v", others)
		}
	})
}

func TestObjectMovesBetweenSelections(t *testing.T) {
	// The server reports a departure with the old labels and the new version.
	leave := func(f *fixture) { f.send(blue, watch.Deleted, pod("a", "blue", 2)) }
	enter := func(f *fixture) { f.send(green, watch.Added, pod("a", "green", 2)) }
	for name, steps := range map[string][]func(*fixture){"leaves first": {leave, enter}, "enters first": {enter, leave}} {
		t.Run(name, func(t *testing.T) {
			run(t, func(f *fixture) {
				f.watch(blue, green)
				for _, step := range steps {
					step(f)
				}
				f.wantObjects("a@2")
				if deleted := f.cache.Deleted(object.Pod); len(deleted) != 0 {
					f.Errorf("taken for deleted: %v", deleted)
				}
			})
		})
	}
}

func TestDroppedSelectionIsForgotten(t *testing.T) {
	run(t, func(f *fixture) {
		f.server.serve(2, pod("a", "blue", 1), pod("b", "green", 2))
		f.watch(blue, green)
		dropped := f.openWatch(blue)
		f.watch(green)
		dropped.handle(watch.Added, pod("c", "blue", 3))
		f.wantObjects("b@2")
		f.wantChanged(0)
		if f.server.watchOf(blue) != nil {
			f.Error("it is still watched")
		}
		if lists := len(f.server.lists()); lists != 2 {
			f.Errorf("%d lists, want one for each selection", lists)
		}
	})
}

func TestDroppedSelectionLeavesWhatAnotherSelects(t *testing.T) {
	run(t, func(f *fixture) {
		byName := kube.Query{Resource: catalog.Pods, Namespace: "ns", Name: "a", Labels: blue.Labels}
		f.watch(blue, byName)
		f.watch(byName)
		f.wantObjects("a@1")
	})
}

func TestResetListsAfresh(t *testing.T) {
	run(t, func(f *fixture) {
		f.watch(blue)
		f.cache.Remove(pod("a", "blue", 1))
		f.cache.Put(pod("b", "green", 2))
		f.cache.Reset()
		f.watch(blue)
		f.wantObjects("a@1")
	})
}

func TestRefreshBelievesTheServer(t *testing.T) {
	run(t, func(f *fixture) {
		held := pod("a", "blue", 5)
		f.cache.Put(held)
		refresh := func() {
			if _, err := f.cache.Refresh(f.Context(), catalog.Pods, held.Key); err != nil {
				f.Fatal(err)
			}
		}
		refresh()
		f.wantObjects("a@1")
		f.server.serve(2)
		refresh()
		f.wantObjects("")
	})
}

func TestListDropsAnObjectThatCameAndWentWhileItRan(t *testing.T) {
	run(t, func(f *fixture) {
		f.watch(blue)
		// b was created at version 2 and deleted at 3, so the next watch will not report it.
		f.server.serve(3, pod("a", "blue", 1))
		finish := f.startSlowList()
		f.cache.Put(pod("b", "blue", 2))
		finish()
		f.wantObjects("a@1")
	})
}

func TestLateReplyIsUndoneByALateDeletion(t *testing.T) {
	run(t, func(f *fixture) {
		f.watch(blue)
		f.server.serve(3, pod("a", "blue", 1))
		f.relist(f.Context())
		f.cache.Put(pod("b", "blue", 2))
		f.send(blue, watch.Deleted, pod("b", "blue", 3))
		f.wantObjects("a@1")
	})
}
