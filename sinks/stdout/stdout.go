// Package stdout writes records to standard output, one JSON object a line.
//
// A finished write is the acknowledgement. The sink cannot know whether the reader keeps the line.
package stdout

import (
	"event-exporter/sinks"
	"event-exporter/sinks/internal/lines"
)

// Type is the stdout key of the config.
var Type = sinks.Type{Key: "stdout", New: func() sinks.Config { return &config{} }}

type config struct {
	Format lines.Format `yaml:",inline"`
}

func (c *config) Open(env sinks.Env) (sinks.Sink, error) {
	return lines.NewStream("standard output", env.Stdout, c.Format), nil
}
