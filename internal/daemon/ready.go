package daemon

import (
	"context"
	"errors"
	"time"

	"event-exporter/internal/backoff"
	"event-exporter/internal/setting"
)

const fileCheckInterval = time.Second

// IsReady reports whether a rollout may go on. A destination that is down must not stop a rollout, so it does not count.
func (d *Daemon) IsReady() bool {
	return d.contacted.Load() && d.filesUsable.Load() && !d.loadingCheckpoint.Load() && (d.replica == nil || d.replica.IsReady())
}

// awaitFiles returns once every sink has the files that it needs, or when ctx ends.
// A file that goes missing later is an outage of its sink, and leaves the replica ready.
func (d *Daemon) awaitFiles(ctx context.Context) {
	reported := ""
	for err := d.checkFiles(ctx); err != nil; err = d.checkFiles(ctx) {
		if ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			d.Log.Error().Err(err).Msg("not ready until this is mended, so that a rollout stops; the other sinks go on")
		}
		if backoff.Sleep(ctx, fileCheckInterval) != nil {
			return
		}
	}
	if reported != "" {
		d.Log.Info().Msg("every sink has its files now")
	}
	d.filesUsable.Store(true)
}

func (d *Daemon) checkFiles(ctx context.Context) error {
	var errs []error
	for _, open := range d.sinks {
		settings := d.Config.Sinks[open.Name]
		errs = append(errs, settings.CheckSecretFiles())
		if settings.WritesFiles() {
			errs = append(errs, setting.At("sinks."+open.Name, open.Sink.Check(ctx)))
		}
		if settings.DeadLetter.WritesFiles() {
			errs = append(errs, setting.At("sinks."+open.Name+".deadLetter", open.DeadLetter.Check(ctx)))
		}
	}
	return errors.Join(errs...)
}
