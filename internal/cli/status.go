package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"event-exporter/checkpoint"
	"event-exporter/internal/cli/status"
	"event-exporter/internal/config"
)

// A checkpointCommand is a tool with the flags that say where the checkpoint is.
type checkpointCommand struct {
	*command
	namespace, name string
}

func (p *Program) newCheckpointCommand(definition *cobra.Command) *checkpointCommand {
	c := &checkpointCommand{command: p.newTool(definition)}
	c.Flags().StringVarP(&c.namespace, "namespace", "n", "", "the checkpoint's `namespace`; by default the config's, else the context's")
	c.Flags().StringVar(&c.name, "name", "", "the checkpoint's `name`; by default the config's, else "+config.Default().Checkpoint.Name)
	c.complete("namespace", c.namespaceNames)
	return c
}

// newStatusClient locates the checkpoint by the flags, else by the config, else by the kubeconfig context.
func (c *checkpointCommand) newStatusClient() (*status.Client, error) {
	cfg, err := c.loadLeniently(opensNoSink)
	if err != nil {
		return nil, err
	}
	cfg.Checkpoint.Namespace = cmp.Or(c.namespace, cfg.Checkpoint.Namespace)
	cfg.Checkpoint.Name = cmp.Or(c.name, cfg.Checkpoint.Name)
	if err := cfg.Checkpoint.Validate(); err != nil {
		return nil, usageError{fmt.Errorf("bad --%w", err)}
	}
	cluster, api, err := c.newKubeClient()
	if err != nil {
		return nil, err
	}
	location := status.Location{Namespace: cfg.Checkpoint.NamespaceIn(cluster), Name: cfg.Checkpoint.Name}
	store, err := checkpoint.NewStoreForConfig(cluster.Config, location.Namespace, location.Name)
	return &status.Client{API: api, Store: store, Config: cfg, Location: location}, err
}

func (p *Program) statusCommand() *cobra.Command {
	c := p.newCheckpointCommand(&cobra.Command{
		Use:   "status",
		Short: "Show the leader, the spool, and each sink's lag, last error and gaps",
		Long: `Show the leader, the spool, and each sink's lag, last error and gaps.

It reads the checkpoint and the Lease, so it works when no replica does. Without
--config or --name it finds the checkpoint by itself, if there is just one.`,
		Example: `  exporter status
  exporter status -n event-exporter -o json | jq -e .healthy`,
	})
	c.RunE = func(*cobra.Command, []string) error {
		client, err := c.newStatusClient()
		if err != nil {
			return err
		}
		report, err := client.Report(c.Context())
		if missing, ok := errors.AsType[*status.MissingError](err); ok && c.configPath == "" && c.name == "" {
			if others := missing.OthersIn(c.namespace); len(others) == 1 {
				c.namespace, c.name = others[0].Namespace, others[0].Name
				if client, err = c.newStatusClient(); err == nil {
					report, err = client.Report(c.Context())
				}
			}
		}
		if err != nil {
			return err
		}
		return c.printReport(p.Stdout, report)
	}
	return c.Command
}
