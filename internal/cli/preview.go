package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"event-exporter/event"
	"event-exporter/internal/cli/preview"
	"event-exporter/internal/cli/search"
	"event-exporter/internal/config"
)

type previewCommand struct {
	*filterCommand
	file   string
	sinks  []string
	lookup bool
}

func (p *Program) previewCommand() *cobra.Command {
	c := &previewCommand{filterCommand: p.newFilterCommand(&cobra.Command{
		Use:   "preview [KIND/NAME]",
		Short: "Show which sinks would get an Event, why, and the payload",
		Long: `Show which sinks would get an Event, why the others would not, and the payload.

It takes the cluster's latest Events, or those of --file, and sends nothing.`,
		Example: `  exporter preview --config config.yaml --type Warning
  kubectl get events -o json | exporter preview --config config.yaml --file -`,
	}, 10)}
	_ = c.MarkFlagRequired("config") // fails only for an unknown flag
	c.Flags().StringVarP(&c.file, "file", "f", "", "take all the Events of this JSON or YAML `file`, or of standard input if it is -")
	c.Flags().BoolVar(&c.lookup, "lookup", false, "enrich the Events of --file from the cluster")
	c.Flags().StringSliceVar(&c.sinks, "sink", nil, "only the sinks with these `names`")
	c.complete("sink", c.sinkNames)
	c.RunE = c.run
	return c.Command
}

func (c *previewCommand) run(*cobra.Command, []string) error {
	isChosen := func(sink string) bool { return len(c.sinks) == 0 || slices.Contains(c.sinks, sink) }
	cfg, err := c.loadLeniently(isChosen)
	if err != nil {
		return err
	}
	for _, name := range c.sinks {
		if _, err := findSink(cfg, name); err != nil {
			return err
		}
	}
	chosen := slices.DeleteFunc(cfg.AllSinks(), func(s *config.Sink) bool { return !isChosen(s.Name) })

	var records []*event.Record
	if c.file == "" {
		records, err = c.clusterRecords(cfg)
	} else {
		records, err = c.fileRecords(cfg)
		preview.WarnOfMissingLookups(records, chosen, c.log)
	}
	if err != nil {
		return err
	}
	report := preview.Run(records, cfg, chosen, c.sinkEnv(cfg))
	return cmp.Or(c.printReport(c.program.Stdout, report), report.Err())
}

func (c *previewCommand) clusterRecords(cfg *config.Config) ([]*event.Record, error) {
	reader, err := c.newReader(c.query, *cfg)
	if err != nil {
		return nil, err
	}
	records, _, err := reader.Recent(c.Context(), c.program.Stderr)
	return records, err
}

func (c *previewCommand) fileRecords(cfg *config.Config) ([]*event.Record, error) {
	data, err := c.readInput(c.file, preview.MaxInput)
	if err != nil {
		return nil, usageError{fmt.Errorf("cannot read --file: %w", err)}
	}
	records, err := preview.Parse(data, cfg)
	if err != nil {
		name := c.file
		if name == "-" {
			name = "standard input"
		}
		return nil, usageError{fmt.Errorf("%s: %w", name, err)}
	}
	if c.lookup {
		reader, err := c.newReader(search.Query{}, *cfg)
		if err != nil {
			return nil, err
		}
		records, err = reader.Enrich(c.Context(), records)
		if err != nil {
			return nil, err
		}
	}
	if !c.Flags().Changed("last") {
		c.query.Last = len(records)
	}
	// Only the flags filter a file. The report shows which records the config's own scope leaves out.
	return c.query.Filter(records, c.source.Scopes(), c.log), nil
}
