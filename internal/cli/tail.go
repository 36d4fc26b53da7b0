package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"event-exporter/internal/cli/pick"
	"event-exporter/internal/cli/screen"
	"event-exporter/internal/cli/tail"
)

type tailFlags struct {
	path, sink  string
	noFollow    bool
	credentials clusterFlags
	query       queryFlags
	output      outputFlags
}

func (p *Program) tailCommand() *cobra.Command {
	var f tailFlags
	command := &cobra.Command{
		Use:   "tail [KIND/NAME]",
		Short: "Show the latest Events in time order, and follow new ones",
		Long: `Show the latest Events in time order, and follow new ones.

KIND/NAME shows the Events of that object and of what it owns, or of a node and
its pods. All filters must hold. It needs no config, and writes nothing.`,
		Example: `  exporter tail -A --type Warning
  exporter tail -n shop deploy/web
  exporter tail --config config.yaml --sink pager`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(command *cobra.Command, args []string) error { return p.tail(command, args, &f) },
	}
	configFlag(command, &f.path, false)
	command.Flags().StringVar(&f.sink, "sink", "", "only what the rules of the sink with this `name` let through")
	complete(command, "sink", p.completeSinks)
	command.Flags().BoolVar(&f.noFollow, "no-follow", false, "end after the Events that exist")
	addCredentials(command, &f.credentials)
	p.addQueryFlags(command, &f.query, 100)
	f.output.addTo(command, "wide")
	return command
}

func (p *Program) tail(command *cobra.Command, args []string, f *tailFlags) error {
	log := p.toolLog()
	query, err := f.query.query(command, args)
	if err != nil {
		return err
	}
	c, err := p.borrowConfig(f.path, noSink, log)
	if err != nil {
		return err
	}
	if f.sink != "" {
		sink, err := findSink(c, f.sink)
		if err != nil {
			return err
		}
		query.Rules = append(query.Rules, sink.Rules)
	}
	if c, err = f.query.narrow(c); err != nil {
		return err
	}
	if query.NeedsLookups() && !c.Enrich.Enabled {
		return errNeedsLookups
	}
	// The plain table shows nothing that is looked up.
	c.Enrich.Enabled = c.Enrich.Enabled && (query.NeedsLookups() || f.output.format != "text")
	cluster, err := p.loadCluster(f.credentials)
	if err != nil {
		return err
	}
	if f.path == "" && !f.query.everywhere && len(c.Source.Namespaces) == 0 && !query.Object.IsNode() {
		c.Source.Namespaces = []string{cluster.Namespace}
	}
	reader, err := pick.NewReader(command.Context(), query, c, cluster.Config, log)
	if err != nil {
		return usageError{err}
	}
	return tail.Run(command.Context(), tail.Options{
		Reader: reader, Namespaces: c.Source.Namespaces, Follow: !f.noFollow, Wide: f.output.format == "wide", JSON: f.output.format == "json",
		Out: screen.New(p.Stdout, f.output.color), Notes: screen.New(p.Stderr, f.output.color), Progress: p.Stderr,
	})
}

var errNeedsLookups = usageError{errors.New("the filter needs lookups, and the config sets enrich.enabled to false")}
