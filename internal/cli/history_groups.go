package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"event-exporter/internal/cli/history"
)

func (c *historyCommand) addGroupFlag() {
	c.Flags().Func("group-by", "count occurrences by these `fields`: "+history.GroupFields, func(text string) (err error) {
		c.groupBy, err = history.ParseGrouping(text)
		return err
	})
	c.Args = cobra.MatchAll(c.Args, func(*cobra.Command, []string) error {
		switch {
		case c.groupBy == nil && c.format == "csv":
			return errors.New("-o csv prints counts; add --group-by, as in --group-by workload")
		case c.groupBy != nil && !slices.Contains([]string{"text", "json", "csv"}, c.format):
			return fmt.Errorf("--group-by prints text, json or csv, and not %s", c.format)
		}
		return nil
	})
}
