package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/internal/backoff"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/cli/status"
)

// maxConflicts limits the retries after a conflict with the leader's own writes.
const maxConflicts = 20

// A ResetRequest asks the leader to start a sink anew, or to discard its parked records. Only the leader writes positions, so the request waits in the checkpoint.
type ResetRequest struct {
	Checkpoint status.Location `json:"checkpoint"`
	Sink       string          `json:"sink"`
	// Skip starts the sink from now instead of from the beginning.
	Skip bool `json:"skip"`
	// Discard leaves the position alone.
	Discard   bool      `json:"discard"`
	Requested time.Time `json:"requested"`
	// Idle says that the sink is disabled or removed, so the request waits until the sink is enabled again.
	Idle bool `json:"idle"`
}

// Consequence says what the request would repeat or give up.
func (r *ResetRequest) Consequence(ctx context.Context, client *status.Client) (string, error) {
	state, err := r.load(ctx, client)
	if err != nil {
		return "", err
	}
	if r.Discard {
		return fmt.Sprintf("Sink %q of %s will give up its parked records, which are %d now. They will not go to a dead letter.",
			r.Sink, r.Checkpoint, state.Sinks[r.Sink].ParkedRecords()), nil
	}
	if !r.Skip {
		return fmt.Sprintf("Sink %q of %s will start from the beginning. Every Event that still exists and fits its rules will be "+
			"sent again, at its latest version. Anything else that it is still owed is given up.", r.Sink, r.Checkpoint), nil
	}
	since := state.Sinks[r.Sink].CaughtUp()
	return fmt.Sprintf("Sink %q of %s will start from now. Whatever it has not had is given up: at most the Events since %s (%s ago).",
		r.Sink, r.Checkpoint, since.UTC().Format(time.RFC3339), output.Duration(client.Store.Now().Sub(since))), nil
}

// Submit stores the request in the checkpoint, and changes nothing else.
func (r *ResetRequest) Submit(ctx context.Context, client *status.Client) error {
	err := r.store(ctx, client)
	for retries := 0; errors.Is(err, checkpoint.ErrConflict) && retries < maxConflicts; retries++ {
		_ = backoff.Sleep(ctx, backoff.Jitter(500*time.Millisecond)) // if ctx has ended, store fails
		err = r.store(ctx, client)
	}
	if err == nil && r.Skip {
		// Write times are whole seconds. Wait for the next second, so that no Event written after the command is skipped.
		_ = backoff.Sleep(ctx, r.Requested.Truncate(time.Second).Add(time.Second).Sub(client.Store.Now())) // the request stands either way
	}
	return err
}

func (r *ResetRequest) store(ctx context.Context, client *status.Client) error {
	state, err := r.load(ctx, client)
	if err != nil {
		return err
	}
	r.Requested = client.Store.Now()
	sink := state.Sinks[r.Sink]
	if r.Discard {
		sink.Discard = r.Requested
	} else {
		sink.Reset = &checkpoint.Reset{SkipExisting: r.Skip, Requested: r.Requested}
	}
	state.Sinks[r.Sink] = sink
	r.Idle = sink.Idle
	return client.Store.Save(ctx, state)
}

func (r *ResetRequest) load(ctx context.Context, client *status.Client) (checkpoint.State, error) {
	state, err := client.Load(ctx)
	if _, known := state.Sinks[r.Sink]; err == nil && !known {
		names := output.Sanitize(strings.Join(slices.Sorted(maps.Keys(state.Sinks)), ", "))
		err = fmt.Errorf("the checkpoint %s has no position for sink %q; it has: %s", r.Checkpoint, r.Sink, names)
	}
	return state, err
}

// Print says what happens next.
func (r *ResetRequest) Print(out *output.Printer) {
	if r.Idle {
		out.Linef("Requested. Sink %q is disabled or removed, so this applies when it is next enabled.", r.Sink)
		return
	}
	out.Linef(`Requested. The leader applies it within a minute, or else at its next start; "exporter status" shows it until then.`)
}
