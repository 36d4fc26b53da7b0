package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"event-exporter/internal/cli/check"
)

func (p *Program) checkCommand() *cobra.Command {
	c := p.newTool(&cobra.Command{
		Use:   "check",
		Short: "Try the API server, the permissions and every sink, without writing",
		Long: `Try everything that a config needs: the API server, each permission, the
namespaces, the checkpoint, the spool and every sink. It writes to none of them.

The exit status is 1 if a check fails. A warning does not change it.`,
		Example: `  exporter check --config config.yaml
  exporter check --config config.yaml --cluster-only --as system:serviceaccount:event-exporter:event-exporter`,
	})
	_ = c.MarkFlagRequired("config") // fails only for an unknown flag
	var o check.Options
	c.Flags().StringVar(&o.As, "as", "", "check as this `user`, such as system:serviceaccount:NAMESPACE:NAME")
	c.Flags().BoolVar(&o.ClusterOnly, "cluster-only", false, "leave out the sinks and the spool, and do without the sinks' variables")
	c.RunE = func(*cobra.Command, []string) (err error) {
		if o.ClusterOnly {
			o.Config, err = c.loadLeniently(opensNoSink)
		} else {
			o.Config, err = c.loadConfig(false)
		}
		if err != nil {
			return err
		}
		o.Cluster, err = c.loadCluster()
		if err != nil {
			return err
		}
		o.Env = c.sinkEnv(o.Config)
		report := check.Run(c.Context(), o)
		return cmp.Or(c.printReport(p.Stdout, report), report.Err())
	}
	return c.Command
}
