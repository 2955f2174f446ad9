package cluster

import "syscall"

// Detached keeps Ctrl-C from a child, so that its parent can stop it in order, and kills it if
// the parent dies.
func Detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
