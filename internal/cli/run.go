package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"event-exporter/internal/config"
	"event-exporter/internal/daemon"
	"event-exporter/internal/telemetry"
)

// defaultConfig is used without --config. It opens no port, so that it can run beside any other process.
const defaultConfig = `{server: {address: ""}, sinks: {console: {stdout: {}}}}`

func (p *Program) runCommand() *cobra.Command {
	c := p.newCommand(&cobra.Command{
		Use:   "run",
		Short: "Export Events until stopped",
		Long: `Export Events until stopped.

Without --config it prints every Event to standard output as JSON, and writes
nothing to the cluster: no checkpoint and no Lease.`,
		Example: `  exporter run | jq .message
  exporter run --config config.yaml`,
	})
	c.addClusterFlags()
	c.RunE = func(*cobra.Command, []string) error {
		cfg, err := c.loadConfigOrDefault()
		if err != nil {
			return err
		}
		log := telemetry.NewLogger(p.Stderr, cfg.Log.Level, cfg.Log.Format)
		telemetry.RouteKlog(log)
		for _, warning := range cfg.Warnings {
			log.Warn().Msg(warning.String())
		}
		cluster, err := c.loadCluster()
		if err != nil {
			return err
		}
		d, err := daemon.New(daemon.Options{
			Config: cfg, ConfigPath: c.configPath, Cluster: cluster, PodIP: os.Getenv("POD_IP"), Ephemeral: !c.Flags().Changed("config"),
			Version: p.Version, Commit: p.Commit, Stdout: p.Stdout, Log: log,
		})
		if err != nil {
			return usageError{err}
		}
		return d.Run(c.Context())
	}
	return c.Command
}

func (c *command) loadConfigOrDefault() (*config.Config, error) {
	if c.Flags().Changed("config") {
		return c.loadConfig(false)
	}
	if _, found := config.FindType(c.program.Types, "stdout"); !found {
		return nil, usageError{errors.New("without --config, Events go to the stdout sink, which this program lacks; pass --config, or add stdout.Type to app.Main")}
	}
	return config.Parse("the default config", []byte(defaultConfig), config.Options{Types: c.program.Types})
}
