package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"event-exporter/internal/cli/screen"
	"event-exporter/internal/config"
	"event-exporter/internal/config/setting"
	"event-exporter/internal/telemetry"
	"event-exporter/sinks"
)

// A parsedFlag hands its text to a function, so that a bad value is a usage error that names the flag.
type parsedFlag struct {
	text  string
	parse func(string) error
}

func (f *parsedFlag) String() string        { return f.text }
func (f *parsedFlag) Type() string          { return "value" }
func (f *parsedFlag) Set(text string) error { return f.parse(text) }

// choiceFlag adds a flag that takes one of the choices, and the first by default.
func choiceFlag(command *cobra.Command, value *string, name, shorthand, usage string, choices ...string) {
	*value = choices[0]
	command.Flags().VarP(&parsedFlag{choices[0], func(text string) error {
		if *value = text; !slices.Contains(choices, text) {
			return errors.New("want one of " + strings.Join(choices, ", "))
		}
		return nil
	}}, name, shorthand, usage+": "+strings.Join(choices, ", "))
	complete(command, name, func(*cobra.Command) []string { return choices })
}

// outputFlags choose the form of a report.
type outputFlags struct{ format, color string }

func (f *outputFlags) addTo(command *cobra.Command, moreFormats ...string) {
	choiceFlag(command, &f.format, "output", "o", "the `format`", append([]string{"text", "json"}, moreFormats...)...)
	choiceFlag(command, &f.color, "color", "", "`when` to use color", "auto", "always", "never")
}

// A report prints itself for a person, and is marshalled for a script.
type report interface{ Print(*screen.Screen) }

func (f *outputFlags) show(out *screen.Screen, r report) error {
	if f.format == "json" {
		out.JSON(r)
	} else {
		r.Print(out)
	}
	return out.Err()
}

// toolLog is the log of an operator's tool: for a person, and only about trouble.
func (p *Program) toolLog() zerolog.Logger {
	log := telemetry.NewLogger(p.Stderr, "warn", "console")
	telemetry.RouteKlog(log)
	return log
}

func (p *Program) sinkEnv(c *config.Config, log zerolog.Logger) sinks.Env {
	return sinks.Env{ClusterName: c.ClusterName, Version: p.Version, Stdout: p.Stdout, Log: log}
}

// loadPartly loads a config away from the pod that has its variables. It returns the problem of each value
// that stays unset, except in the destinations of the sinks for which opens is false.
func (p *Program) loadPartly(path string, opens func(sink string) bool) (*config.Config, setting.Problems, error) {
	c, strict := p.loadConfig(path, false)
	unset, _ := errors.AsType[setting.Problems](strict)
	// A pipe can be read only once, so its first problems are the ones to report.
	if info, err := os.Stat(path); strict == nil || err != nil || !info.Mode().IsRegular() {
		return c, nil, strict
	}
	c, err := p.loadConfig(path, true)
	if err != nil {
		return nil, nil, err
	}
	for _, sink := range c.AllSinks() {
		for _, kind := range append([]string{sink.Type.Key, "deadLetter"}, sink.Type.Aliases...) {
			unset = slices.DeleteFunc(unset, func(problem setting.Problem) bool {
				return !opens(sink.Name) && strings.HasPrefix(problem.Key, "sinks."+sink.Name+"."+kind+".")
			})
		}
	}
	return c, unset, nil
}

func noSink(string) bool { return false }

// borrowConfig is loadPartly for a tool that only reads, and so can go on after a warning. Without a path it returns the defaults.
func (p *Program) borrowConfig(path string, opens func(sink string) bool, log zerolog.Logger) (*config.Config, error) {
	if path == "" {
		return config.Default(), nil
	}
	c, unset, err := p.loadPartly(path, opens)
	for _, problem := range unset {
		log.Warn().Msgf("going on without %s: %s", problem.Key, problem.Message)
	}
	return c, err
}

func findSink(c *config.Config, name string) (*config.Sink, error) {
	if sink := c.Sinks[name]; sink != nil {
		return sink, nil
	}
	if len(c.Sinks) == 0 {
		return nil, usageError{errors.New("--sink needs --config")}
	}
	return nil, usageError{fmt.Errorf("the config has no sink %q; it has: %s", name, strings.Join(sinkNames(c), ", "))}
}

func sinkNames(c *config.Config) (names []string) {
	for _, sink := range c.AllSinks() {
		names = append(names, sink.Name)
	}
	return names
}
