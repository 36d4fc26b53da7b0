package cli

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"event-exporter/internal/archive"
	"event-exporter/internal/cli/output"
)

// compactMemory makes the collector keep up, even on a busy machine. The command may share a container with the exporter.
const compactMemory = 46 << 20

func (p *Program) compactCommand() *cobra.Command {
	c := p.newTool(&cobra.Command{
		Use:   "compact",
		Short: "Write the missing roll-ups of an archive, which make history quick",
		Long: `Write a roll-up for each finished day that has no sound one. It deletes nothing.

An exporter that may read its archive does this by itself. With --from it needs no
cluster and no config.`,
		Example: `  exporter compact --from s3://bucket/events
  exporter compact --config config.yaml --since 3d`,
	})
	var from, endpoint string
	var query archive.Query
	flags := c.Flags()
	flags.StringVar(&from, "from", "", "the archive's `URL` or folder; by default the config's archive")
	c.addEndpointFlag(&endpoint)
	flags.Func("since", "only the days from this `time`: a duration ago, such as 3d, or RFC 3339", timeParser(&query.Since))
	flags.StringVar(&query.Cluster, "cluster", "", "only the cluster with this `name`")
	c.RunE = func(*cobra.Command, []string) error {
		a, err := c.openArchiveFor(&query, from, endpoint)
		if err != nil {
			return err
		}
		usual := debug.SetMemoryLimit(-1)
		debug.SetMemoryLimit(min(usual, compactMemory))
		defer debug.SetMemoryLimit(usual)
		progress := output.NewProgress(p.Stderr)
		report := compactReport{Days: []archive.Compacted{}}
		compactor := archive.Compactor{Archive: a, Now: time.Now}
		err = compactor.Compact(c.Context(), query, func(done archive.Compacted) {
			report.Days = append(report.Days, done)
			progress.Show(fmt.Sprintf("Done with %s of %s", done.Day, output.Sanitize(done.Cluster)))
		})
		progress.Clear()
		if err != nil && len(report.Days) == 0 {
			return err
		}
		return cmp.Or(err, c.printReport(p.Stdout, report))
	}
	return c.Command
}

type compactReport struct {
	Days []archive.Compacted `json:"days"`
}

func (r compactReport) Print(out *output.Printer) {
	if len(r.Days) == 0 {
		out.Linef("No day is finished yet. A day ends at midnight, UTC.")
		return
	}
	written, apart := 0, 0
	for _, day := range r.Days {
		apart += day.Apart
		if day.Written {
			written++
		}
	}
	out.Linef("Wrote %s. %s had one already.", output.Count(written, "roll-up"), output.Count(len(r.Days)-written, "day"))
	if apart > 0 {
		out.Linef(`Left out %s, for times that are far off or for damage. "exporter verify" names any damage.`, output.Count(apart, "object"))
	}
}
