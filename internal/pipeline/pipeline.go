// Package pipeline carries records from the feeds to the sinks, and acknowledgements back.
//
// Each sink has a lane: a queue that is bounded in bytes, and a sender that retries. Lanes at the same position form a
// watch group and share a feed. A full lane blocks its feed, because the API server is the buffer. If that keeps another
// lane idle, the full lane leaves the group and catches up on its own feed. The price of isolation is that second watch.
//
// A record passes through [watchGroup.deliver], [laneSubscriber.tryAdd], [sender.add], [sender.run] and
// [sender.handleResult] to [item.ack]. For a record that fails, see policy.go.
package pipeline

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/kube"
	"event-exporter/internal/route"
	"event-exporter/internal/setting"
	"event-exporter/internal/telemetry"
	"event-exporter/sinks"
	"event-exporter/source"
)

// A Sink is a destination with its settings and its stored state.
type Sink struct {
	Name       string
	Sink       sinks.Sink
	Rules      route.Rules
	QueueBytes int
	// GiveUpAfter is how long a record may get doubtful answers while other records are accepted. Zero means for ever.
	GiveUpAfter time.Duration
	// DeadLetter, which may be nil, gets the records that Sink gives up.
	DeadLetter sinks.Sink
	// Stored has a position for each of the pipeline's scopes, in their order.
	Stored checkpoint.Sink
}

// A Spool takes every entry, on the feed's goroutine. Its methods never block.
type Spool interface {
	Position(dedupe.Scope) dedupe.Position
	// Append reports whether the spool had room for the entry.
	Append(dedupe.Scope, *source.Entry) bool
	// KeepsUp reports whether the spool has plenty of room. If not, wake (which may be nil) is signalled once there is room.
	KeepsUp(wake chan<- struct{}) bool
}

// Options describe a pipeline. Spool, MaySend and AwaitCheckpoint may be nil.
type Options struct {
	// ClusterName and Fields go into the records of gaps.
	ClusterName string
	Fields      map[string]string
	Scopes      []dedupe.Scope
	Feed        func(dedupe.Scope) source.Feed
	Sinks       []Sink
	Log         zerolog.Logger
	Metrics     *telemetry.Metrics

	// Installation names this exporter in an archive's receipts.
	Installation string
	// Clock tells the time that positions and lags go by.
	Clock *kube.Clock
	// Unexpanded keeps the values of the config's variables out of an archive's receipts.
	Unexpanded setting.Unexpanded

	Spool Spool
	// Lookup enriches a record again after its lookup failed or was slow.
	Lookup func(context.Context, *event.Record) *event.Record
	// LookupWait is how long a record waits for a slow lookup that no rule needs.
	LookupWait time.Duration
	// MaxLinger, if not zero, shortens the time that a sink may have its records wait for a batch to fill.
	MaxLinger time.Duration
	// MaySend is called before every send. Once it returns false, the pipeline is about to be aborted.
	MaySend func() bool
	// AwaitCheckpoint returns once all progress so far is in the checkpoint.
	AwaitCheckpoint func(context.Context) error
}

// A Pipeline can be run only once.
type Pipeline struct {
	options     Options
	lanes       []*lane
	occurrences *occurrenceCounter
	feeds       sync.WaitGroup
}

// New makes a pipeline.
func New(options Options) *Pipeline {
	p := &Pipeline{options: options, occurrences: newOccurrenceCounter(options.Sinks...)}
	for _, sink := range options.Sinks {
		p.lanes = append(p.lanes, newLane(sink, &p.options))
	}
	return p
}

// Run delivers until stop ends, and then drains the queues for up to grace. When abort ends, Run starts no more sends.
func (p *Pipeline) Run(stop, abort context.Context, grace time.Duration) {
	reading, stopReading := context.WithCancel(stop)
	defer stopReading()
	defer context.AfterFunc(abort, stopReading)()

	var lanes sync.WaitGroup
	for _, l := range p.lanes {
		lanes.Go(func() { l.run(reading, abort, grace) })
	}
	for i, scope := range p.options.Scopes {
		var subscribers []subscriber
		for _, l := range p.lanes {
			subscribers = append(subscribers, l.subscribers[i])
		}
		if p.options.Spool != nil {
			subscribers = append(subscribers, spoolSubscriber{p.options.Spool, scope})
		}
		reader := &scopeReader{pipeline: p, feed: p.options.Feed(scope), ctx: reading}
		reader.start(subscribers)
	}
	lanes.Wait()
	p.feeds.Wait()
}

// Progress returns where each sink would resume, by the sink's name.
func (p *Pipeline) Progress() map[string]checkpoint.Sink {
	progress := make(map[string]checkpoint.Sink, len(p.lanes))
	for _, l := range p.lanes {
		progress[l.name] = l.progress()
	}
	return progress
}
