package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"event-exporter/event"
	"event-exporter/internal/cli/pick"
	"event-exporter/internal/cli/preview"
	"event-exporter/internal/cli/screen"
	"event-exporter/internal/config"
)

type previewFlags struct {
	path, file  string
	sinks       []string
	lookup      bool
	credentials clusterFlags
	query       queryFlags
	output      outputFlags
}

func (p *Program) previewCommand() *cobra.Command {
	var f previewFlags
	command := &cobra.Command{
		Use:   "preview [KIND/NAME]",
		Short: "Show which sinks would get an Event, why, and the payload",
		Long: `Show which sinks would get an Event, why the others would not, and the payload.

It takes the cluster's latest Events, or those of --file, and sends nothing.`,
		Example: `  exporter preview --config config.yaml --type Warning
  kubectl get events -o json | exporter preview --config config.yaml --file -`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(command *cobra.Command, args []string) error { return p.preview(command, args, &f) },
	}
	configFlag(command, &f.path, true)
	command.Flags().StringVarP(&f.file, "file", "f", "", "take all the Events of this JSON or YAML `file`, or of standard input if it is -")
	command.Flags().BoolVar(&f.lookup, "lookup", false, "enrich the Events of --file from the cluster")
	command.Flags().StringSliceVar(&f.sinks, "sink", nil, "only the sinks with these `names`")
	complete(command, "sink", p.completeSinks)
	addCredentials(command, &f.credentials)
	p.addQueryFlags(command, &f.query, 10)
	f.output.addTo(command)
	return command
}

func (p *Program) preview(command *cobra.Command, args []string, f *previewFlags) error {
	log := p.toolLog()
	query, err := f.query.query(command, args)
	if err != nil {
		return err
	}
	wanted := func(sink string) bool { return len(f.sinks) == 0 || slices.Contains(f.sinks, sink) }
	c, err := p.borrowConfig(f.path, wanted, log)
	if err != nil {
		return err
	}
	for _, name := range f.sinks {
		if _, err := findSink(c, name); err != nil {
			return err
		}
	}
	chosen := slices.DeleteFunc(c.AllSinks(), func(s *config.Sink) bool { return !wanted(s.Name) })
	narrowed, err := f.query.narrow(c)
	if err != nil {
		return err
	}

	var records []*event.Record
	if f.file == "" {
		records, err = p.recentEvents(command.Context(), query, narrowed, f.credentials, log)
	} else if records, err = p.fileEvents(command.Context(), f, c, log); err == nil {
		if !command.Flags().Changed("last") {
			query.Last = len(records)
		}
		asked := config.Source{Namespaces: f.query.namespaces, FieldSelector: f.query.fieldSelector}
		records = query.Among(records, asked.Scopes(), log)
		preview.WarnOfLookups(records, chosen, log)
	}
	if err != nil {
		return err
	}
	report := preview.Run(records, c, chosen, p.sinkEnv(c, log))
	if err := f.output.show(screen.New(p.Stdout, f.output.color), report); err != nil {
		return err
	}
	return report.Err()
}

func (p *Program) newReader(ctx context.Context, q pick.Query, c *config.Config, credentials clusterFlags, log zerolog.Logger) (*pick.Reader, error) {
	if q.NeedsLookups() && !c.Enrich.Enabled {
		return nil, errNeedsLookups
	}
	cluster, err := p.loadCluster(credentials)
	if err != nil {
		return nil, err
	}
	return pick.NewReader(ctx, q, c, cluster.Config, log)
}

func (p *Program) recentEvents(ctx context.Context, q pick.Query, c *config.Config, credentials clusterFlags, log zerolog.Logger) ([]*event.Record, error) {
	reader, err := p.newReader(ctx, q, c, credentials, log)
	if err != nil {
		return nil, err
	}
	records, _, err := reader.Recent(ctx, p.Stderr)
	return records, err
}

func (p *Program) fileEvents(ctx context.Context, f *previewFlags, c *config.Config, log zerolog.Logger) ([]*event.Record, error) {
	name, in := "standard input", io.NopCloser(p.Stdin)
	if f.file != "-" {
		file, err := os.Open(f.file)
		if err != nil {
			return nil, usageError{fmt.Errorf("cannot read --file: %w", err)}
		}
		name, in = f.file, file
	}
	defer in.Close()
	records, err := interruptible(ctx, func() ([]*event.Record, error) { return preview.Read(in, c) })
	if err != nil {
		return nil, usageError{fmt.Errorf("%s: %w", name, err)}
	}
	if !f.lookup {
		return records, nil
	}
	reader, err := p.newReader(ctx, pick.Query{}, c, f.credentials, log)
	if err != nil {
		return nil, err
	}
	return reader.Prepare(ctx, records)
}

// interruptible leaves a read behind when ctx ends, since standard input has no other way to be cancelled.
func interruptible[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
