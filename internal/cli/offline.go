package cli

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"event-exporter/internal/config"
	"event-exporter/internal/config/schema"
	"event-exporter/internal/config/values"
)

func (p *Program) validateCommand() *cobra.Command {
	c := p.newCommand(&cobra.Command{
		Use:   "validate",
		Short: "Check a config file or a chart's values, offline",
		Example: `  exporter validate --config config.yaml --allow-unset-env
  exporter validate --values values.yaml`,
	})
	var valuesPaths []string
	c.Flags().StringArrayVarP(&valuesPaths, "values", "f", nil, "the `file` of the Helm chart's values; it implies --allow-unset-env")
	_ = c.MarkFlagFilename("values", "yaml", "yml") // fails only for an unknown flag
	c.MarkFlagsOneRequired("config", "values")
	c.MarkFlagsMutuallyExclusive("config", "values")
	allowUnsetEnv := c.Flags().Bool("allow-unset-env", false, "leave unchecked the values that need a variable which is not set")
	load := func() (*config.Config, error) {
		switch len(valuesPaths) {
		case 0:
			return c.loadConfig(*allowUnsetEnv)
		case 1:
			cfg, err := values.Load(valuesPaths[0], p.Types)
			return cfg, asUsageError(err)
		default:
			return nil, usageError{errors.New(`--values takes one file; merge them first, or check the config.yaml that "helm template" renders with --config`)}
		}
	}
	c.RunE = func(*cobra.Command, []string) error {
		cfg, err := load()
		if err != nil {
			return err
		}
		for _, warning := range cfg.Warnings {
			fmt.Fprintf(p.Stderr, "warning: %s\n", warning)
		}
		var sinks []string
		for _, sink := range cfg.EnabledSinks() {
			sinks = append(sinks, fmt.Sprintf("%s (%s)", sink.Name, sink.Type.Key))
		}
		_, err = fmt.Fprintf(p.Stdout, "The config is valid. Sinks: %s\n", strings.Join(sinks, ", "))
		return err
	}
	return c.Command
}

func (p *Program) schemaCommand() *cobra.Command {
	c := &cobra.Command{
		Use:               "schema",
		Short:             "Print the config's JSON Schema, for editors",
		Example:           "  exporter schema > config.schema.json",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	ofValues := c.Flags().Bool("values", false, "print the schema of the Helm chart's values instead")
	c.RunE = func(*cobra.Command, []string) error {
		if *ofValues {
			return values.WriteSchema(p.Stdout, p.Types)
		}
		return schema.Write(p.Stdout, p.Types)
	}
	return c
}

func (p *Program) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, the commit and the Go version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintf(p.Stdout, "event-exporter %s (commit %s, %s)\n", p.Version, p.Commit, runtime.Version())
			return err
		},
	}
}
