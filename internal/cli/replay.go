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

	"event-exporter/internal/cli/replay"
	"event-exporter/internal/cli/screen"
	"event-exporter/internal/config/setting"
)

// replayPlaces are the values of --from that name no file.
var replayPlaces = []string{"all", "cluster", "spool"}

type replayFlags struct {
	place            placeFlags
	sink, from       string
	reset, skip, yes bool
	options          replay.Options
	output           outputFlags
}

func (p *Program) replayCommand() *cobra.Command {
	var f replayFlags
	command := &cobra.Command{
		Use:   "replay",
		Short: "Send Events to one sink again, or reset or skip its position",
		Long: `Send the Events that still exist, or are in the spool or a file, to one sink again.

This process sends them, by the sink's rules, and leaves the checkpoint alone.

--reset and --skip send nothing. They ask the running exporter to start the sink
from the beginning, or from now, and need no config.`,
		Example: `  exporter replay --config config.yaml --sink search --since 30m
  exporter replay --config config.yaml --sink hook --from /data/refused.json
  exporter replay -n event-exporter --sink pager --skip`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			if f.reset || f.skip {
				return p.movePosition(command.Context(), &f)
			}
			return p.replay(command.Context(), &f)
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.sink, "sink", "", "the sink's `name`")
	_ = command.MarkFlagRequired("sink") // fails only for an unknown flag
	complete(command, "sink", p.completeSinks)
	timeFlag(command, &f.options.Since, "since", "only Events since this `time`: a duration ago, such as 30m, or RFC 3339")
	timeFlag(command, &f.options.Until, "until", "only Events before this `time`")
	flags.StringVar(&f.from, "from", "all", "`where` to read: all, cluster, spool, or a file of records, such as dead letters")
	complete(command, "from", func(*cobra.Command) []string { return replayPlaces })
	flags.BoolVar(&f.options.DryRun, "dry-run", false, "count the records, and send none")
	flags.DurationVar(&f.options.GiveUpAfter, "give-up-after", 30*time.Second, "fail once the sink has taken no record for this long")
	flags.BoolVar(&f.reset, "reset", false, "start the sink from the beginning, which repeats Events")
	flags.BoolVar(&f.skip, "skip", false, "start the sink from now, which gives up what it is owed")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask before --reset or --skip")
	for _, other := range []string{"since", "until", "from", "dry-run", "give-up-after"} {
		command.MarkFlagsMutuallyExclusive("reset", "skip", other)
	}
	p.addPlaceFlags(command, &f.place)
	f.output.addTo(command)
	return command
}

func (f *replayFlags) validate() error {
	switch o := &f.options; {
	case f.place.path == "":
		return errors.New("a replay needs --config, which says how to reach the sink")
	case f.place.given.Namespace != "" || f.place.given.Name != "":
		return errors.New("-n and --name find the checkpoint for --reset or --skip; a replay reads the config's source.namespaces")
	case !o.Until.IsZero() && !o.Since.Before(o.Until):
		return errors.New("--since must be earlier than --until, as in --since 2h --until 1h")
	case o.GiveUpAfter <= 0:
		return errors.New("--give-up-after must be more than 0")
	}
	if info, err := os.Stat(f.from); !slices.Contains(replayPlaces, f.from) && (err != nil || info.IsDir()) {
		return fmt.Errorf("--from: want one of %s, or a file of records, and %q is neither", strings.Join(replayPlaces, ", "), f.from)
	}
	return nil
}

func (p *Program) replay(ctx context.Context, f *replayFlags) (err error) {
	if err := f.validate(); err != nil {
		return usageError{err}
	}
	o := f.options
	o.Log = p.toolLog()
	var unset setting.Problems
	if o.Config, unset, err = p.loadPartly(f.place.path, func(sink string) bool { return sink == f.sink && !o.DryRun }); err != nil {
		return err
	}
	if len(unset) > 0 {
		return usageError{unset}
	}
	if o.Sink, err = findSink(o.Config, f.sink); err != nil {
		return err
	}
	dir := o.Config.Spool.Dir
	o.Cluster, o.Spool = f.from == "all" || f.from == "cluster", dir != "" && (f.from == "all" || f.from == "spool")
	if !slices.Contains(replayPlaces, f.from) {
		o.File = f.from
	}
	if f.from == "spool" && !o.Spool {
		return usageError{errors.New("--from spool needs spool.dir in the config")}
	}
	if _, err := os.Stat(dir); o.Cluster && o.Spool && errors.Is(err, fs.ErrNotExist) {
		o.Log.Warn().Msgf("the spool %s is not on this machine, so only the cluster is read; run the replay in the pod for more", dir)
		o.Spool = false
	}
	cluster, err := p.loadCluster(f.place.credentials)
	if err != nil {
		return err
	}
	stdout := &noticedWriter{Writer: p.Stdout}
	o.API, o.Env = cluster.Config, p.sinkEnv(o.Config, o.Log)
	o.Env.Stdout, o.Progress = stdout, p.Stderr
	result := replay.Run(ctx, o)
	out := p.Stdout
	if stdout.used.Load() {
		out = p.Stderr // the sink's records are there
	}
	return cmp.Or(f.output.show(screen.New(out, f.output.color), result), result.Err())
}

// A noticedWriter remembers that it was written to.
type noticedWriter struct {
	io.Writer
	used atomic.Bool
}

func (w *noticedWriter) Write(data []byte) (int, error) {
	w.used.Store(true)
	return w.Writer.Write(data)
}

func (p *Program) movePosition(ctx context.Context, f *replayFlags) error {
	s, err := p.loadSite(&f.place)
	if err != nil {
		return err
	}
	move := &replay.Move{Checkpoint: s.Place, Sink: f.sink, Skip: f.skip}
	consequence, err := move.Consequence(ctx, s.api)
	if err != nil {
		return err
	}
	screen.New(p.Stderr, f.output.color).Line(screen.Yellow.Of(consequence))
	if !f.yes {
		if err := p.confirm(ctx); err != nil {
			return err
		}
	}
	if err := move.Request(ctx, s.api); err != nil {
		return err
	}
	return f.output.show(screen.New(p.Stdout, f.output.color), move)
}

func (p *Program) confirm(ctx context.Context) error {
	const longestAnswer = 100
	_, _ = fmt.Fprint(p.Stderr, "Go on? [y/N] ")
	answer, err := interruptible(ctx, func() (string, error) {
		return bufio.NewReader(io.LimitReader(p.Stdin, longestAnswer)).ReadString('\n')
	})
	switch {
	case slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))):
		return nil
	case answer == "" && errors.Is(err, io.EOF):
		return usageError{errors.New("nothing was changed, since there was no answer; pass --yes to go on without one")}
	default:
		return errors.New("nothing was changed")
	}
}
