//go:build !linux || race

package worker

import (
	"runtime/metrics"
	"time"
)

// limitMemory watches the heap, since other kernels do not apply their limit to it, and the race detector needs more.
func limitMemory() error {
	go func() {
		heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for range time.Tick(10 * time.Millisecond) {
			if metrics.Read(heap); heap[0].Value.Uint64() > memoryLimit {
				panic(outOfMemory)
			}
		}
	}()
	return nil
}
