package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"event-exporter/internal/cli/output"
	"event-exporter/internal/config"
	"event-exporter/internal/kube"
	"event-exporter/internal/telemetry"
	"event-exporter/sinks"
)

// A command is a cobra command with the values of the flags that the commands share.
type command struct {
	*cobra.Command
	program *Program

	configPath              string
	kubeconfig, kubeContext string
	format, color           string
	// log is set for tools only. It writes warnings and errors, as text.
	log zerolog.Logger
}

// newCommand makes a command that takes --config, and no arguments.
func (p *Program) newCommand(definition *cobra.Command) *command {
	c := &command{Command: definition, program: p}
	c.Flags().FuncP("config", "c", "the YAML config `file`", c.setConfigPath)
	_ = c.MarkFlagFilename("config", "yaml", "yml") // fails only for an unknown flag
	c.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("%s takes no argument such as %q; name the config with --config", c.Name(), args[0])
		}
		return nil
	}
	return c
}

func (c *command) setConfigPath(path string) error {
	if c.configPath != "" && c.configPath != path {
		_, _ = fmt.Fprintf(c.program.Stderr, "warning: --config %s replaces --config %s; files are not merged, so put all settings in one\n", path, c.configPath)
	}
	c.configPath = path
	return nil
}

// newTool makes a command that an operator runs against a cluster, and that prints a report.
func (p *Program) newTool(definition *cobra.Command, extraFormats ...string) *command {
	c := p.newCommand(definition)
	c.addClusterFlags()
	c.addFormatFlag(extraFormats...)
	c.addChoiceFlag(&c.color, "color", "", "`when` to use color", "auto", "always", "never")
	c.ValidArgsFunction = cobra.NoFileCompletions
	c.PreRun = func(*cobra.Command, []string) {
		c.log = telemetry.NewLogger(p.Stderr, "warn", "console")
		telemetry.RouteKlog(c.log)
	}
	return c
}

func (c *command) addClusterFlags() {
	c.Flags().StringVar(&c.kubeconfig, "kubeconfig", "", "the kubeconfig `file`")
	c.Flags().StringVar(&c.kubeContext, "context", "", "the `name` of the kubeconfig context")
	c.complete("context", c.contextNames)
}

func (c *command) addFormatFlag(extraFormats ...string) {
	c.addChoiceFlag(&c.format, "output", "o", "the `format`", append([]string{"text", "json"}, extraFormats...)...)
}

// addChoiceFlag adds a flag that takes one of the choices. The first choice is the default.
func (c *command) addChoiceFlag(value *string, name, shorthand, usage string, choices ...string) {
	*value = choices[0]
	c.Flags().FuncP(name, shorthand, usage+": "+strings.Join(choices, ", "), func(text string) error {
		if !slices.Contains(choices, text) {
			return errors.New("want one of " + strings.Join(choices, ", "))
		}
		*value = text
		return nil
	})
	c.Flag(name).DefValue = choices[0]
	c.complete(name, func() []string { return choices })
}

func (c *command) loadCluster() (kube.Cluster, error) {
	cluster, err := kube.Load(c.kubeconfig, c.kubeContext, c.program.Version)
	return cluster, asUsageError(err)
}

func (c *command) newKubeClient() (kube.Cluster, *kube.Client, error) {
	cluster, err := c.loadCluster()
	if err != nil {
		return cluster, nil, err
	}
	api, err := kube.NewClient(cluster.Config)
	return cluster, api, asUsageError(err)
}

func (c *command) sinkEnv(cfg *config.Config) sinks.Env {
	return sinks.Env{ClusterName: cfg.ClusterName, Version: c.program.Version, Stdout: c.program.Stdout, Log: c.log}
}

// printReport writes a report as text, or as JSON if --output asks for JSON.
func (c *command) printReport(w io.Writer, report interface{ Print(*output.Printer) }) error {
	out := output.New(w, c.color)
	if c.format == "json" {
		out.JSON(report)
	} else {
		report.Print(out)
	}
	return out.Err()
}
