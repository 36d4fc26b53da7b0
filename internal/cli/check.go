package cli

import (
	"github.com/spf13/cobra"

	"event-exporter/internal/cli/check"
	"event-exporter/internal/cli/screen"
)

func (p *Program) checkCommand() *cobra.Command {
	var path string
	var o check.Options
	var credentials clusterFlags
	var output outputFlags
	command := &cobra.Command{
		Use:   "check",
		Short: "Try the API server, the permissions and every sink, without writing",
		Long: `Try everything that a config needs: the API server, each permission, the
namespaces, the checkpoint, the spool and every sink. It writes to none of them.

The exit status is 1 if a check fails. A warning does not change it.`,
		Example: `  exporter check --config config.yaml
  exporter check --config config.yaml --cluster-only --as system:serviceaccount:event-exporter:event-exporter`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			log := p.toolLog()
			if o.ClusterOnly {
				o.Config, err = p.borrowConfig(path, noSink, log)
			} else {
				o.Config, err = p.loadConfig(path, false)
			}
			if err != nil {
				return err
			}
			if o.Cluster, err = p.loadCluster(credentials); err != nil {
				return err
			}
			o.Env = p.sinkEnv(o.Config, log)
			report := check.Run(command.Context(), o)
			if err := output.show(screen.New(p.Stdout, output.color), report); err != nil {
				return err
			}
			return report.Err()
		},
	}
	configFlag(command, &path, true)
	command.Flags().StringVar(&o.As, "as", "", "check as this `user`, such as system:serviceaccount:NAMESPACE:NAME")
	command.Flags().BoolVar(&o.ClusterOnly, "cluster-only", false, "leave out the sinks and the spool, and do without the sinks' variables")
	addCredentials(command, &credentials)
	output.addTo(command)
	return command
}
