package cli

import (
	"cmp"
	"fmt"
	"slices"

	"event-exporter/event"
	"event-exporter/internal/cli/history"
	"event-exporter/internal/cli/preview"
	"event-exporter/internal/config"
	"event-exporter/internal/setting"
)

// playPast is preview with --from or --against.
func (c *previewCommand) playPast(cfg *config.Config, isChosen func(*config.Sink) bool) error {
	if err := checkTimeRange(c.query.Since, c.until); err != nil {
		return usageError{err}
	}
	configs := []*config.Config{cfg, nil}
	if c.against != "" {
		old, err := c.loadEither(c.against)
		if err != nil {
			return err
		}
		configs[1] = old
	}
	for _, name := range c.sinks {
		if _, err := findSink(cfg, name); err != nil && (configs[1] == nil || configs[1].Sinks[name] == nil) {
			return err
		}
	}
	from, err := c.openPlace(cfg, slices.Concat(c.from, c.files), c.endpoint)
	if err != nil {
		return err
	}
	options := c.historyOptions()
	options.Until, options.Redact = c.until, func(r *event.Record) *event.Record { return r }
	if options.Cluster, err = c.clusters.choose(c.command, cfg, from.archive); err != nil {
		return err
	}

	past := preview.NewPast(cfg, configs[1], isChosen, c.sinkEnv(cfg))
	var unenriched []*event.Record
	gaps, damage, err := history.Stream(c.Context(), from.source(), options, func(r *event.Record) error {
		if r.Enrichment == nil && r.Gap == nil && unenriched == nil {
			unenriched = append(unenriched, r)
		}
		return past.Play(c.Context(), r)
	})
	if err != nil {
		return refusalAsUsageError(err)
	}
	for i, each := range slices.DeleteFunc(configs, func(c *config.Config) bool { return c == nil }) {
		// Chat is played without its secrets, and no other sink is opened.
		c.warnOfUnset(slices.DeleteFunc(unsetIn(each, func(s *config.Sink) bool { return s.Type.Rehearses }), func(p setting.Problem) bool {
			return p.Key == "clusterName" || slices.ContainsFunc(each.AllSinks(), func(s *config.Sink) bool { return s.IsSecret(p.Key) })
		}))
		if i == 0 {
			preview.WarnOfMissingLookups(unenriched, each.AllSinks(), "so they are judged as having no labels", c.log)
		}
	}
	report := past.Finish(c.Context(), gaps)
	if report.Records == 0 {
		damage = cmp.Or(damage, fmt.Errorf("%s has no records for this preview, so it shows nothing; check --since, --cluster and the filters", from.name))
	}
	return cmp.Or(c.printReport(c.program.Stdout, report), damage)
}
