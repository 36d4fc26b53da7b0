package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"event-exporter/internal/cli/output"
	"event-exporter/internal/cli/replay"
	"event-exporter/internal/config"
)

// replaySources are the values of --from that do not name a place.
var replaySources = []string{"all", "cluster", "spool"}

type replayCommand struct {
	*filterCommand
	clusters                  clusterChoice
	sink, endpoint            string
	reset, skip, discard, yes bool
	options                   replay.Options
}

func (p *Program) replayCommand() *cobra.Command {
	c := &replayCommand{filterCommand: p.newFilterCommand(&cobra.Command{
		Use:   "replay [KIND/NAME]",
		Short: "Send Events to one sink again, reset or skip its position, or discard its parked records",
		Long: `Send the Events that still exist, or are in the spool, an archive or a file, to one sink again.

This process sends them, by the sink's rules, and leaves the checkpoint alone. KIND/NAME
and the filters choose Events as for history. Dead letters are looked up again, and so go
where their team's records go now.

--reset, --skip and --discard send nothing, and need no config. They ask the running exporter
to start the sink from the beginning, to start it from now, or to give up its parked records.
With them, -n and --name say where the checkpoint is.`,
		Example: `  exporter replay --config config.yaml --sink search --since 30m
  exporter replay --config config.yaml --sink hook --from /data/refused.json
  exporter replay --config config.yaml --sink search --from s3://bucket/events --since 7d
  exporter replay --config config.yaml --sink teams --namespace-label team=pay --since 2h
  exporter replay -n event-exporter --sink pager --skip`,
	})}
	flags := c.Flags()
	flags.StringVar(&c.sink, "sink", "", "the sink's `name`")
	_ = c.MarkFlagRequired("sink") // fails only for an unknown flag
	c.complete("sink", c.sinkNames)
	c.Flag("namespace").Usage = "the `namespaces` to send; by default all of the config's"
	c.Flag("field-selector").Usage = "only Events that fit this `selector`, such as type=Warning"
	flags.Func("until", "only Events before this `time`", timeParser(&c.options.Until))
	flags.StringArrayVar(&c.from, "from", nil, "`where` to read: all (the default), cluster, spool, an archive's URL or folder, or files of Events, such as dead letters")
	c.complete("from", func() []string { return replaySources })
	c.clusters.addFlags(c.command)
	c.addEndpointFlag(&c.endpoint)
	flags.BoolVar(&c.options.DryRun, "dry-run", false, "count the records, and send none")
	flags.DurationVar(&c.options.GiveUpAfter, "give-up-after", 30*time.Second, "fail once the sink has taken no record for this long")
	flags.BoolVar(&c.reset, "reset", false, "start the sink from the beginning, which repeats Events")
	flags.BoolVar(&c.skip, "skip", false, "start the sink from now, which gives up what it is owed")
	flags.BoolVar(&c.discard, "discard", false, "give up the sink's parked records")
	flags.BoolVarP(&c.yes, "yes", "y", false, "do not ask before --reset, --skip or --discard")
	c.MarkFlagsMutuallyExclusive("reset", "skip", "discard")
	c.RunE = func(_ *cobra.Command, args []string) error {
		if c.reset || c.skip || c.discard {
			return c.requestReset(args)
		}
		return c.replay()
	}
	return c.Command
}

func (c *replayCommand) validateFlags() error {
	switch o := &c.options; {
	case c.configPath == "":
		return errors.New("a replay needs --config, which says how to reach the sink")
	case o.GiveUpAfter <= 0:
		return errors.New("--give-up-after must be more than 0")
	}
	if c.endpoint != "" && !slices.ContainsFunc(c.from, isURL) {
		return errEndpointWithoutURL
	}
	return checkTimeRange(c.query.Since, c.options.Until)
}

func (c *replayCommand) replay() error {
	if err := c.validateFlags(); err != nil {
		return usageError{err}
	}
	o := &c.options
	cfg, unset, err := c.loadWithUnsetEnv(func(s *config.Sink) bool { return s.Name == c.sink && !o.DryRun })
	if err != nil {
		return err
	}
	if len(unset) > 0 {
		return usageError{unset}
	}
	o.Sink, err = findSink(cfg, c.sink)
	if err != nil {
		return err
	}
	if o.Sink.MetricName() != "" && !o.DryRun {
		return usageError{fmt.Errorf("sink %q is a counter in the running exporter, which a replay cannot add to; use --dry-run to count records", c.sink)}
	}
	if keyword := cmp.Or(strings.Join(c.from, " "), "all"); slices.Contains(replaySources, keyword) && !slices.Contains(c.from, "") {
		err = c.chooseSources(keyword, cfg.Spool.Dir)
	} else {
		var from place
		from, err = c.openPlace(cfg, c.from, c.endpoint)
		o.Archive = from.archive
		o.SpoolDir = from.spoolDir
		o.File = from.file
	}
	if err != nil {
		return err
	}
	if o.ClusterName, err = c.clusters.choose(c.command, cfg, o.Archive); err != nil {
		return err
	}
	if err := c.findCluster(cfg); err != nil {
		return err
	}
	if o.Cluster && c.query.NeedsLookups() && !cfg.Enrich.Enabled {
		return usageError{errFilterNeedsLookups}
	}
	o.Query, o.Scopes, o.MaxHeldBytes = c.query, c.source.Scopes(), c.historyOptions().MaxHeldBytes
	stdout := &trackedWriter{Writer: c.program.Stdout}
	o.Config = cfg
	o.Env = c.sinkEnv(cfg)
	o.Env.Stdout = stdout
	o.Progress = c.program.Stderr
	result := replay.Run(c.Context(), *o)

	out := c.program.Stdout
	if stdout.used.Load() {
		out = c.program.Stderr // keeps the result apart from the sink's records
	}
	return cmp.Or(c.printReport(out, result), result.Err())
}

// chooseSources sets the options that a keyword of --from stands for.
func (c *replayCommand) chooseSources(from, spoolDir string) error {
	c.options.Cluster = from != "spool"
	_, err := os.Stat(spoolDir)
	switch {
	case from == "cluster":
	case from == "spool" && spoolDir == "":
		return usageError{errors.New("--from spool needs spool.dir in the config")}
	case from == "all" && spoolDir != "" && errors.Is(err, fs.ErrNotExist):
		c.log.Warn().Msgf("the spool %s is not on this machine, so only the cluster is read; run the replay in the pod for more", spoolDir)
	default:
		c.options.SpoolDir = spoolDir
	}
	return nil
}

// findCluster sets the API server to read, or to ask for lookups. In an archive, only a dead letter needs one.
func (c *replayCommand) findCluster(cfg *config.Config) error {
	cluster, err := c.loadCluster()
	if err == nil || c.options.Cluster || c.kubeconfig != "" || c.kubeContext != "" {
		c.options.API = cluster.Config
		return err
	}
	if cfg.Enrich.Enabled && c.options.Archive == nil {
		c.log.Warn().Msgf("going on without lookups: %v", err)
	}
	return nil
}

// A trackedWriter records whether anything was written.
type trackedWriter struct {
	io.Writer
	used atomic.Bool
}

func (w *trackedWriter) Write(data []byte) (int, error) {
	w.used.Store(true)
	return w.Writer.Write(data)
}

// checkpointFlags are the flags that go with a request to the leader.
var checkpointFlags = []string{"sink", "reset", "skip", "discard", "yes", "namespace", "name", "config", "kubeconfig", "context", "output", "color"}

func (c *replayCommand) requestReset(args []string) error {
	c.Flags().Visit(func(f *pflag.Flag) {
		if !slices.Contains(checkpointFlags, f.Name) {
			args = append(args, "--"+f.Name)
		}
	})
	if len(args) > 0 {
		return usageError{fmt.Errorf("--reset, --skip and --discard apply to a whole sink; remove %s", strings.Join(args, ", "))}
	}
	location := checkpointCommand{command: c.command, namespace: strings.Join(c.source.Namespaces, ",")}
	if names := c.match.Name; len(names) > 0 {
		location.name = names[len(names)-1].String()
	}
	client, err := location.newStatusClient()
	if err != nil {
		return err
	}
	request := &replay.ResetRequest{Checkpoint: client.Location, Sink: c.sink, Skip: c.skip, Discard: c.discard}
	consequence, err := request.Consequence(c.Context(), client)
	if err != nil {
		return err
	}
	output.New(c.program.Stderr, c.color).Line(output.Yellow.Of(consequence))
	if !c.yes {
		if err := c.program.confirm(c.Context()); err != nil {
			return err
		}
	}
	if err := request.Submit(c.Context(), client); err != nil {
		return err
	}
	return c.printReport(c.program.Stdout, request)
}

func (p *Program) confirm(ctx context.Context) error {
	const maxAnswerBytes = 100
	_, _ = fmt.Fprint(p.Stderr, "Go on? [y/N] ")
	line, err := interruptible(ctx, func() ([]byte, error) {
		return bufio.NewReader(io.LimitReader(p.Stdin, maxAnswerBytes)).ReadBytes('\n')
	})
	switch answer := strings.ToLower(strings.TrimSpace(string(line))); {
	case answer == "y" || answer == "yes":
		return nil
	case len(line) == 0 && errors.Is(err, io.EOF):
		return usageError{errors.New("nothing was changed, since there was no answer; pass --yes to go on without one")}
	default:
		return errors.New("nothing was changed")
	}
}
