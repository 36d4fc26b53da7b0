package tools

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"event-exporter/internal/testutil/rig"
)

// onTerminal returns what a command prints to a pseudo-terminal.
func (s *scene) onTerminal(env string, args ...string) string {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(s.t, err)
	defer master.Close()
	must(s.t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	must(s.t, err)
	terminal, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(s.t, err)

	command := rig.Command(s.t, append(args, "--kubeconfig", s.kubeconfig)...)
	command.Stdout, command.Env = terminal, append(command.Env, env)
	rig.StartProcess(s.t, command)
	must(s.t, terminal.Close())
	printed, _ := io.ReadAll(master) // it ends with EIO once the command has gone
	return string(printed)
}

func TestATerminalGetsColorUnlessNoColorIsSet(t *testing.T) {
	s := newScene(t)
	exporter := s.export("sinks: {console: {stdout: {}}}")
	s.cluster.WaitCheckpoint(t, s.ns, "console", s.cluster.Emit(t, s.ns, 1))
	for _, command := range []string{"tail --no-follow", "check", "preview", "status"} {
		args := append(strings.Fields(command), "--config", exporter.ConfigFile)
		if printed := s.onTerminal("TERM=xterm", args...); !strings.Contains(printed, "\x1b[1m") {
			t.Errorf("%s has no color: %q", command, printed)
		}
		if printed := s.onTerminal("NO_COLOR=1", args...); printed == "" || strings.Contains(printed, "\x1b") {
			t.Errorf("with NO_COLOR, %s prints %q", command, printed)
		}
	}
}
