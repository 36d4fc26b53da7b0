package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"event-exporter/internal/cli/migrate"
	"event-exporter/internal/cli/output"
)

func (p *Program) migrateCommand() *cobra.Command {
	c := &command{program: p, Command: &cobra.Command{
		Use:   "migrate FILE",
		Short: "Convert a config of kubernetes-event-exporter",
		Long: `Convert a config of kubernetes-event-exporter.

FILE is its config, its ConfigMap or its chart's values; - is standard input.
The new config goes to standard output, and what differs to standard error.

Exit status: 0 all carried over, 1 a receiver was left out or nothing would be exported, 2 FILE cannot be understood.
Unless the status is 0, the chart refuses the output of --values.`,
		Example: `  exporter migrate old.yaml > config.yaml
  kubectl get configmap event-exporter-cfg -o yaml | exporter migrate --values - > values.yaml`,
		Args: cobra.ExactArgs(1),
	}}
	c.addFormatFlag()
	asChartValues := c.Flags().Bool("values", false, "write values for this exporter's Helm chart")
	c.RunE = func(_ *cobra.Command, args []string) error {
		name := args[0]
		if name == "-" {
			name = "stdin"
		}
		var result *migrate.Result
		data, err := c.readInput(args[0], migrate.MaxInput)
		if err == nil {
			result, err = migrate.Convert(name, data, p.Types)
		}
		if err != nil {
			if *asChartValues && c.format != "json" {
				_, _ = io.WriteString(p.Stdout, migrate.RefusedValues) // an empty file would install the chart's defaults
			}
			return usageError{err}
		}
		failure := result.Err()
		if *asChartValues {
			result.Config = migrate.ChartValues(result.Config)
		}
		if *asChartValues && failure != nil {
			result.Config = migrate.RefusedValues + result.Config
		}
		if c.format == "json" {
			out := output.New(p.Stdout, "never")
			out.JSON(result)
			return errors.Join(out.Err(), failure)
		}
		_, err = io.WriteString(p.Stdout, result.Config)
		for _, finding := range result.Findings {
			_, _ = fmt.Fprintln(p.Stderr, finding.In(name))
		}
		return errors.Join(err, failure)
	}
	return c.Command
}
