//go:build !linux

package cluster

import "syscall"

// Detached keeps Ctrl-C from a child, so that its parent can stop it in order.
func Detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
