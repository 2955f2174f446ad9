//go:build !linux || race

package worker

import (
	"runtime/metrics"
	"time"
)

// isOverLimit leaves it to the child: other systems have no /proc, and the race detector needs more memory.
func (c *child) isOverLimit() bool { return false }

func watchOwnHeap() {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for range time.Tick(memoryInterval) {
		if metrics.Read(heap); heap[0].Value.Uint64() > memoryLimit {
			panic(outOfMemory)
		}
	}
}
