//go:build !linux

package rig

import "os/exec"

// spawn starts cmd. Only Linux can kill it when this process is killed.
func spawn(cmd *exec.Cmd, wait func()) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	go wait()
	return nil
}
