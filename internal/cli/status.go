package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"event-exporter/internal/cli/screen"
	"event-exporter/internal/cli/status"
	"event-exporter/internal/config"
	"event-exporter/internal/kube"
)

// placeFlags say where a checkpoint is.
type placeFlags struct {
	path        string
	given       status.Place
	credentials clusterFlags
}

func (p *Program) addPlaceFlags(command *cobra.Command, f *placeFlags) {
	configFlag(command, &f.path, false)
	command.Flags().StringVarP(&f.given.Namespace, "namespace", "n", "", "the checkpoint's `namespace`; by default the config's, else the context's")
	command.Flags().StringVar(&f.given.Name, "name", "", "the checkpoint's `name`; by default the config's, else "+config.Default().Checkpoint.Name)
	complete(command, "namespace", p.completeNamespaces)
	addCredentials(command, &f.credentials)
}

// A site is a checkpoint's place, and the means to read it.
type site struct {
	status.Place
	config *config.Config
	api    *kube.Client
}

func (p *Program) loadSite(f *placeFlags) (s site, err error) {
	if s.config, err = p.borrowConfig(f.path, noSink, p.toolLog()); err != nil {
		return s, err
	}
	at := &s.config.Checkpoint
	at.Namespace, at.Name = cmp.Or(f.given.Namespace, at.Namespace), cmp.Or(f.given.Name, at.Name)
	if err := at.Validate(); err != nil {
		return s, usageError{fmt.Errorf("bad --%w", err)}
	}
	cluster, err := p.loadCluster(f.credentials)
	if err != nil {
		return s, err
	}
	s.Place = status.Place{Namespace: at.NamespaceIn(cluster), Name: at.Name}
	if s.api, err = kube.NewClient(cluster.Config); err != nil {
		return s, usageError{err}
	}
	return s, nil
}

func (p *Program) statusCommand() *cobra.Command {
	var f placeFlags
	var output outputFlags
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the leader, and each sink's lag, last error and gaps",
		Long: `Show the leader, and each sink's lag, last error and gaps.

It reads the checkpoint and the Lease, so it works when no replica does. Without
--config or --name it finds the checkpoint by itself, if there is just one.`,
		Example: `  exporter status
  exporter status -n event-exporter -o json | jq -e .healthy`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			s, err := p.loadSite(&f)
			if err != nil {
				return err
			}
			report, err := status.Read(command.Context(), s.api, s.Place, s.config)
			if missing, ok := errors.AsType[*status.MissingError](err); ok && f.path == "" && f.given.Name == "" {
				if only, found := missing.Only(f.given.Namespace); found {
					report, err = status.Read(command.Context(), s.api, only, s.config)
				}
			}
			if err != nil {
				return err
			}
			return output.show(screen.New(p.Stdout, output.color), report)
		},
	}
	p.addPlaceFlags(command, &f)
	output.addTo(command)
	return command
}
