// Command exporter ships Kubernetes Events elsewhere, without losing any.
package main

import (
	"event-exporter/app"
	"event-exporter/sinks/all"
)

// The linker sets these.
var (
	version = "dev"
	commit  = "unknown"
)

func main() {
	app.Version, app.Commit = version, commit
	app.Main(all.Types()...)
}
