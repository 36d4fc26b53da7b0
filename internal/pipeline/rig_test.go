package pipeline_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/pipeline"
	"event-exporter/internal/telemetry"
	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
	"event-exporter/source"
)

// A fakeSink takes what its answer does not refuse. Its lock is the rig's.
type fakeSink struct {
	sinks.Sink
	rig      *rig
	limits   sinks.Limits
	answer   func(ctx context.Context, batch []*event.Record) error
	accepted []*event.Record
	calls    []time.Time
}

func (s *fakeSink) Limits() sinks.Limits { return s.limits }

func (s *fakeSink) Render(*event.Record) (sinks.Payload, error) {
	return sinks.Payload{Target: "the fake"}, nil
}

// Target is what a message has before a slash.
func (s *fakeSink) TargetKey(r *event.Record) string {
	if target, _, found := strings.Cut(r.Message, "/"); found {
		return target
	}
	return ""
}

func (s *fakeSink) Send(ctx context.Context, batch []*event.Record) (err error) {
	s.rig.mu.Lock()
	s.calls = append(s.calls, time.Now())
	answer := s.answer
	s.rig.mu.Unlock()
	if answer != nil {
		err = answer(ctx, batch)
	}
	s.rig.mu.Lock()
	defer s.rig.mu.Unlock()
	results, each := err.(sinks.PerRecord) //nolint:errorlint // as the test made it
	for i, r := range batch {
		if err == nil || (each && len(results) == len(batch) && results[i] == nil) {
			s.accepted = append(s.accepted, r)
		}
	}
	return err
}

func (s *fakeSink) set(answer func(context.Context, []*event.Record) error) {
	s.rig.mu.Lock()
	defer s.rig.mu.Unlock()
	s.answer = answer
}

// got returns the accepted messages, and when Send was called.
func (s *fakeSink) got() (messages string, calls []time.Time) {
	synctest.Wait()
	s.rig.mu.Lock()
	defer s.rig.mu.Unlock()
	var all []string
	for _, r := range s.accepted {
		all = append(all, r.Message)
	}
	return strings.Join(all, " "), slices.Clone(s.calls)
}

func (s *fakeSink) want(t *testing.T, want string) {
	t.Helper()
	if got, _ := s.got(); got != want {
		t.Errorf("the sink has %.200q; want %.200q", got, want)
	}
}

// always fails a batch if any of its messages holds the text.
func always(text string, err error) func(context.Context, []*event.Record) error {
	return func(_ context.Context, batch []*event.Record) error {
		if slices.ContainsFunc(batch, func(r *event.Record) bool { return strings.Contains(r.Message, text) }) {
			return err
		}
		return nil
	}
}

func hang(ctx context.Context, _ []*event.Record) error {
	select {
	case <-ctx.Done():
	case <-time.After(10 * time.Second):
	}
	return context.DeadlineExceeded
}

// A rig runs a pipeline on a log of records that never expires.
type rig struct {
	// provesTime makes each entry say that the watch has caught up.
	provesTime bool

	t        *testing.T
	options  pipeline.Options
	pipeline *pipeline.Pipeline
	stop     func()

	mu      sync.Mutex
	log     []*event.Record
	grown   chan struct{}
	watches int
}

func scenario(t *testing.T, play func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, grown: make(chan struct{})}
		r.options = pipeline.Options{
			Scopes: []dedupe.Scope{{}}, Feed: func(dedupe.Scope) source.Feed { return r.feed },
			Log: zerolog.Nop(), Metrics: telemetry.Discard(),
			Lookup: func(_ context.Context, record *event.Record) *event.Record { return record },
		}
		play(t, r)
		r.stop()
	})
}

func (r *rig) add(limits sinks.Limits) *fakeSink {
	s := &fakeSink{rig: r, limits: limits}
	r.options.Sinks = append(r.options.Sinks, pipeline.Sink{
		Name: strconv.Itoa(len(r.options.Sinks)), Sink: s, QueueBytes: 100_000, Stored: checkpoint.Sink{Positions: []dedupe.Scoped{{}}},
	})
	return s
}

func (r *rig) start() {
	r.pipeline = pipeline.New(r.options)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.pipeline.Run(ctx, context.Background(), 20*time.Second) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
}

// emit adds records. Messages with the same first letter are versions of one Event, unless they are numbers or have a target.
func (r *rig) emit(messages ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, message := range messages {
		n := int(message[0])
		if serial, err := strconv.Atoi(message); err == nil {
			n = 1000 + serial
		} else if strings.Contains(message, "/") {
			n = 1_000_000 + len(r.log)
		}
		record := sinktest.Record(n, message)
		record.ResourceVersion = strconv.Itoa(len(r.log) + 1)
		r.log = append(r.log, record)
	}
	close(r.grown)
	r.grown = make(chan struct{})
}

func numbers(from, to int) (messages []string) {
	for n := from; n < to; n++ {
		messages = append(messages, fmt.Sprint(n))
	}
	return messages
}

func (r *rig) feed(ctx context.Context, at dedupe.Position, emit func(*source.Entry) error) error {
	count := func(n int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.watches += n
	}
	count(1)
	defer count(-1)
	for next, _ := strconv.Atoi(at.Version); ctx.Err() == nil; {
		r.mu.Lock()
		records, grown := r.log[next:], r.grown
		r.mu.Unlock()
		for _, record := range records {
			next, at = next+1, at.Advance(record.ResourceVersion, record)
			if r.provesTime {
				at.CaughtUp = time.Now()
			}
			if err := emit(&source.Entry{Record: record, Position: at}); err != nil {
				return err
			}
		}
		select {
		case <-grown:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (r *rig) wantPosition(want string) {
	r.t.Helper()
	synctest.Wait()
	if got := r.pipeline.Progress()["0"].Positions[0].Version; got != want {
		r.t.Errorf("the position is %q; want %q", got, want)
	}
}

func (r *rig) wantWatches(want int) {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watches != want {
		r.t.Errorf("%d watches are open; want %d", r.watches, want)
	}
}
