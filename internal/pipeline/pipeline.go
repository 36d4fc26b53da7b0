// Package pipeline carries records from the feeds to the sinks, and acknowledgements back.
//
// Each sink has a lane: a queue bounded in bytes, and the one retry policy. Lanes that
// stand at the same position form a cohort and share a feed. A full lane blocks its feed,
// since the API server is the buffer; if that starves another, it is left to catch up
// on a feed of its own. The price of isolation is that second watch.
package pipeline

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/feed"
	"event-exporter/internal/route"
	"event-exporter/internal/telemetry"
	"event-exporter/sinks"
)

// A Sink is a destination, and where it stands.
type Sink struct {
	Name       string
	Sink       sinks.Sink
	Rules      route.Rules
	QueueBytes int
	// GiveUpAfter is how long a record may keep failing while others are accepted. Zero means for ever.
	GiveUpAfter time.Duration
	// DeadLetter, which may be nil, gets the records that Sink gives up.
	DeadLetter sinks.Sink
	// Stored has a position for each of the pipeline's scopes, in their order.
	Stored checkpoint.Sink
}

// A Recorder takes every entry, on the feed's goroutine. It never blocks.
type Recorder interface {
	Position(dedupe.Scope) dedupe.Position
	// Append reports whether it had room for the entry.
	Append(dedupe.Scope, *feed.Entry) bool
	// KeepsUp reports whether it has plenty of room. If not, and wake is given, it signals wake once it has.
	KeepsUp(wake chan<- struct{}) bool
}

// Options describe a pipeline. Recorder and the functions after it may be nil.
type Options struct {
	ClusterName string
	Scopes      []dedupe.Scope
	Feed        func(dedupe.Scope) feed.Feed
	Sinks       []Sink
	Log         zerolog.Logger
	Metrics     *telemetry.Metrics

	Recorder Recorder
	// Lookup enriches a held record again.
	Lookup func(context.Context, *event.Record) *event.Record
	// LookupWait is how long a record waits for a slow lookup that no rule needs.
	LookupWait time.Duration
	// MaySend is asked before every send. Once it says no, the pipeline is about to be aborted.
	MaySend func() bool
	// Stored returns once all progress so far is in the checkpoint.
	Stored func(context.Context) error
}

// A Pipeline runs once.
type Pipeline struct {
	options Options
	lanes   []*lane
	tally   *tally
	readers sync.WaitGroup
}

// New makes a pipeline.
func New(options Options) *Pipeline {
	p := &Pipeline{options: options, tally: newTally(options.Metrics)}
	for _, sink := range options.Sinks {
		for _, stored := range sink.Stored.Positions {
			p.tally.resumed = p.tally.resumed || stored.Version != ""
		}
		p.lanes = append(p.lanes, newLane(sink, &p.options))
	}
	return p
}

// Run delivers until stop ends, and then what is queued, for up to grace. When abort ends, it starts no more sends.
func (p *Pipeline) Run(stop, abort context.Context, grace time.Duration) {
	reading, stopReading := context.WithCancel(stop)
	defer stopReading()
	defer context.AfterFunc(abort, stopReading)()

	var lanes sync.WaitGroup
	for _, l := range p.lanes {
		lanes.Go(func() { l.run(reading, abort, grace) })
	}
	for i, scope := range p.options.Scopes {
		s := &stream{pipeline: p, scope: scope, feed: p.options.Feed(scope), reading: reading}
		s.start(p.members(i))
	}
	lanes.Wait()
	p.readers.Wait()
}

func (p *Pipeline) members(scope int) []member {
	var members []member
	for _, l := range p.lanes {
		members = append(members, laneMember{l, l.shares[scope]})
	}
	if p.options.Recorder != nil {
		members = append(members, recorderMember{p.options.Recorder, p.options.Scopes[scope]})
	}
	return members
}

// Progress says, by name, where each sink would resume.
func (p *Pipeline) Progress() map[string]checkpoint.Sink {
	progress := make(map[string]checkpoint.Sink, len(p.lanes))
	for _, l := range p.lanes {
		progress[l.name] = l.progress()
	}
	return progress
}
