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
	"event-exporter/internal/cli/screen"
	"event-exporter/internal/cli/status"
	"event-exporter/internal/kube"
)

// tries bounds the races lost to the leader's own writes.
const tries = 20

// A Move is a request to start a sink anew. Only the leader writes positions, so it is left in the checkpoint for it.
type Move struct {
	Checkpoint status.Place `json:"checkpoint"`
	Sink       string       `json:"sink"`
	// Skip starts the sink from now, not from the beginning.
	Skip      bool      `json:"skip"`
	Requested time.Time `json:"requested"`
	// Idle says that the sink is disabled or removed, so the request waits until it is back.
	Idle bool `json:"idle"`
}

// Consequence says what the move would repeat or give up.
func (m *Move) Consequence(ctx context.Context, api *kube.Client) (string, error) {
	_, state, err := m.load(ctx, api)
	if err != nil {
		return "", err
	}
	if !m.Skip {
		return fmt.Sprintf("Sink %q of %s will start from the beginning. Every Event that still exists and fits its rules will be "+
			"sent again, at its latest version. Anything else that it is still owed is given up.", m.Sink, m.Checkpoint), nil
	}
	since := state.Sinks[m.Sink].CaughtUp()
	return fmt.Sprintf("Sink %q of %s will start from now. Whatever it has not had is given up: at most the Events since %s (%s ago).",
		m.Sink, m.Checkpoint, since.UTC().Format(time.RFC3339), screen.Duration(time.Since(since))), nil
}

// Request stores the request, and changes nothing else.
func (m *Move) Request(ctx context.Context, api *kube.Client) error {
	m.Requested = time.Now().UTC()
	retry := backoff.Backoff{First: 10 * time.Millisecond, Max: 500 * time.Millisecond}
	err := m.store(ctx, api)
	for errors.Is(err, checkpoint.ErrConflict) && retry.Failures() < tries && backoff.Sleep(ctx, retry.Next()) == nil {
		err = m.store(ctx, api)
	}
	if err == nil && m.Skip {
		// Write times are whole seconds. Waiting this one out means that no Event from after the command is skipped.
		_ = backoff.Sleep(ctx, time.Until(m.Requested.Truncate(time.Second).Add(time.Second))) // the request stands either way
	}
	return err
}

func (m *Move) store(ctx context.Context, api *kube.Client) error {
	store, state, err := m.load(ctx, api)
	if err != nil {
		return err
	}
	sink := state.Sinks[m.Sink]
	sink.Reset = &checkpoint.Reset{SkipExisting: m.Skip, Requested: m.Requested}
	state.Sinks[m.Sink], m.Idle = sink, sink.Idle
	return store.Save(ctx, state)
}

func (m *Move) load(ctx context.Context, api *kube.Client) (*checkpoint.Store, checkpoint.State, error) {
	store, state, err := status.Load(ctx, api, m.Checkpoint)
	if _, known := state.Sinks[m.Sink]; err == nil && !known {
		names := screen.Clean(strings.Join(slices.Sorted(maps.Keys(state.Sinks)), ", "))
		err = fmt.Errorf("the checkpoint %s has no position for sink %q; it has: %s", m.Checkpoint, m.Sink, names)
	}
	return store, state, err
}

// Print says what happens next.
func (m *Move) Print(out *screen.Screen) {
	if m.Idle {
		out.Linef("Requested. Sink %q is disabled or removed, so this applies when it is next enabled.", m.Sink)
		return
	}
	out.Linef(`Requested. The leader applies it within a minute, or else at its next start; "exporter status" shows it until then.`)
}
