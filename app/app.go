// Package app is the whole exporter as a function, for programs that choose their own sinks.
//
//	func main() { app.Main(mysink.Type, stdout.Type) }
//
// Such a program has every command and every config key of the usual binary, and links only the sinks that it names.
package app

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"event-exporter/internal/cli"
	"event-exporter/sinks"
)

// Version and Commit name the build in the version command, the log and the metrics. Set them before calling [Main].
var (
	Version = "dev"
	Commit  = "unknown"
)

// Main runs the command line in os.Args with the given types of sink, and exits the process.
func Main(types ...sinks.Type) {
	tuneGC()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal the default handling returns, so a second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	program := cli.Program{Version: Version, Commit: Commit, Path: os.Args[0], Types: types, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(program.Main(ctx, os.Args[1:]))
}
