//go:build !race

package worker

import (
	"fmt"
	"os"
)

// isOverLimit goes by what the child really holds. The kernel's limits count addresses instead,
// and that on data lets one mapping of any size through.
func (c *child) isOverLimit() bool {
	var size, resident int
	pages, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", c.command.Process.Pid))
	_, _ = fmt.Sscan(string(pages), &size, &resident)
	return resident*os.Getpagesize() > memoryLimit
}

func watchOwnHeap() {}
