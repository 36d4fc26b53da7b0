package cli

import (
	"github.com/spf13/cobra"

	"event-exporter/internal/config/schema"
)

func (p *Program) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "schema",
		Short:             "Print the config's JSON Schema, for editors",
		Example:           "  exporter schema > config.schema.json",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			text, err := schema.Generate(p.Types)
			if err == nil {
				_, err = p.Stdout.Write(text)
			}
			return err
		},
	}
}
