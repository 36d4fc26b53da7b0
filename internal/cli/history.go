package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"event-exporter/internal/cli/history"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/cli/search"
	"event-exporter/internal/cli/status"
	"event-exporter/internal/config"
	"event-exporter/internal/spool"
)

// podConfigPath is where the chart and kustomize mount the config. It is a variable for the tests.
var podConfigPath = "/etc/event-exporter/config.yaml"

const (
	maxHeldBytes = 256 << 20
	// maxHeldBytesInPod is low because the command shares the container's memory limit with the exporter.
	maxHeldBytesInPod = 48 << 20
)

type historyCommand struct {
	*filterCommand
	from, endpoint, cluster string
	groupBy                 history.Grouping
	until                   time.Time
	options                 history.Options
}

func (p *Program) historyCommand() *cobra.Command {
	c := &historyCommand{filterCommand: p.newFilterCommand(&cobra.Command{
		Use:   "history [KIND/NAME]",
		Short: "Show past Events from an archive, a spool or a file",
		Long: `Show past Events from an archive, a spool or a file, and the gaps between them.

KIND/NAME shows the Events of that object and of what it owned. All filters must
hold. With --from it needs no cluster and no config. With --config alone it reads
the config's archive, or else its spool and the cluster. In the exporter's pod it
needs neither flag.`,
		Example: `  exporter history deploy/checkout -n shop --from s3://bucket/events --since 12h
  exporter history --from events.json.gz --type Warning -o html > incident.html
  kubectl exec deploy/event-exporter -- exporter history --since 2h`,
	}, "wide", "html", "csv")}
	flags := c.Flags()
	flags.StringVar(&c.from, "from", "", "the `place` to read: an archive's URL or folder, a spool's folder, a file of Events, or -")
	c.addEndpointFlag(&c.endpoint)
	flags.Func("until", "only Events before this `time`", timeParser(&c.until))
	flags.StringVar(&c.cluster, "cluster", "", "only the Events of the cluster with this `name`")
	c.Flag("namespace").Usage = "the `namespaces` to read; by default all"
	c.Flag("field-selector").Usage = "only Events that fit this `selector`, such as type=Warning"
	c.addGroupFlag()
	c.RunE = c.run
	return c.Command
}

func (c *historyCommand) run(_ *cobra.Command, args []string) error {
	if err := checkTimeRange(c.query.Since, c.until); err != nil {
		return usageError{err}
	}
	if c.Flags().Changed("from") && c.from == "" {
		return usageError{errors.New("--from is empty; give an archive's URL or folder, a spool's folder, a file of Events, or -")}
	}
	if c.from == "" {
		c.usePodConfig()
	}
	if c.from == "" && c.configPath == "" {
		return usageError{errors.New("say where the history is: pass --from with an archive, a spool or a file, pass --config, or run this in the exporter's pod")}
	}
	cfg, err := c.loadLeniently(isArchive)
	if err != nil {
		return err
	}
	c.setOptions(cfg, args)
	if c.from == "" {
		return c.showOwnHistory(cfg)
	}
	from, err := c.openPlace(cfg, c.from, c.endpoint)
	defer from.close()
	if err != nil {
		return err
	}
	return c.show(from.source(c.from))
}

// historyOptions returns what the filter flags and the process decide.
func (c *filterCommand) historyOptions() history.Options {
	o := history.Options{
		Query: c.query, Scope: c.source, Format: c.format, Color: c.color,
		Stdout: c.program.Stdout, Stderr: c.program.Stderr, Log: c.log, MaxHeldBytes: maxHeldBytes,
	}
	if inPod() {
		o.MaxHeldBytes = maxHeldBytesInPod
	}
	return o
}

func (c *historyCommand) setOptions(cfg *config.Config, args []string) {
	c.options = c.historyOptions()
	o := &c.options
	o.Until, o.Cluster, o.Redact, o.GroupBy = c.until, c.cluster, cfg.Redacted, c.groupBy
	o.Filters = slices.Concat(args, c.typedFilters)
	o.Title = cmp.Or(strings.Join(args, ""), "Events")
	if len(c.source.Namespaces) > 0 {
		o.Title += " in " + strings.Join(c.source.Namespaces, ", ")
	}
}

func (c *historyCommand) show(source history.Source) error {
	return refusalAsUsageError(history.Run(c.Context(), source, c.options))
}

// showOwnHistory reads the config's archive, or else its spool and the cluster.
func (c *historyCommand) showOwnHistory(cfg *config.Config) error {
	if c.endpoint != "" || slices.ContainsFunc(cfg.EnabledSinks(), isArchive) {
		a, err := c.openArchive(cfg, "", c.endpoint)
		if err != nil {
			return err
		}
		return c.show(history.FromArchive(a, "the archive"))
	}
	if !c.query.NeedsLookups() && c.format == "text" {
		cfg.Enrich.Enabled = false // the plain table has no column that needs a lookup
	}
	c.allNamespaces = false // the exporter's own permissions may not reach beyond the config's namespaces
	connect := func() (*search.Reader, error) { return c.newReader(c.query, *cfg) }
	if cfg.Spool.Dir == "" {
		return c.show(history.FromCluster(cfg.Source, connect))
	}
	written := spool.LastWritten(cfg.Spool.Dir)
	hasSpool := !written.IsZero()
	// Even in a quiet cluster, the spool moves on whenever a watch ends.
	if isStale := time.Since(written) > 2*cfg.Source.WatchTimeout; isStale && (hasSpool || inPod()) {
		if err := c.refuseStandby(cfg); err != nil {
			return err
		}
	}
	if !hasSpool {
		c.log.Warn().Msgf("the spool %s is empty or not on this machine, so only the cluster is read; run this in the exporter's pod for more", cfg.Spool.Dir)
		return c.show(history.FromCluster(cfg.Source, connect))
	}
	return c.show(history.FromSpoolAndCluster(cfg.Spool.Dir, cfg.Source, connect))
}

// inPod reports whether this is the exporter's pod, where the chart and kustomize set POD_NAME.
func inPod() bool { return os.Getenv("POD_NAME") != "" }

// refuseStandby is for a spool that is stale or empty. It fails if another pod leads, because that pod has a better one.
func (c *historyCommand) refuseStandby(cfg *config.Config) error {
	if !cfg.LeaderElection.Enabled {
		return nil
	}
	cluster, api, err := c.newKubeClient()
	if err != nil {
		return nil //nolint:nilerr // reading the cluster reports this
	}
	client := status.Client{API: api, Config: cfg, Location: status.Location{Namespace: cfg.Checkpoint.NamespaceIn(cluster), Name: cfg.Checkpoint.Name}}
	pod, err := client.OtherLeader(c.Context())
	if err != nil {
		c.log.Warn().Msgf("this may be a standby, whose spool is stale: %v", err)
	}
	if pod == "" {
		return nil
	}
	pod = output.Sanitize(pod)
	return fmt.Errorf("this is a standby without a current copy of the spool; the leader is %s:\n  kubectl -n %s exec %s -- exporter history",
		pod, cluster.Namespace, pod)
}
