package rig

import (
	"os/exec"
	"runtime"
	"syscall"
)

// spawn starts cmd, and has the kernel kill it if this process dies first.
// That signal is tied to the starting thread, so the thread is kept until wait returns.
func spawn(cmd *exec.Cmd, wait func()) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			wait()
		}
	}()
	return <-started
}
