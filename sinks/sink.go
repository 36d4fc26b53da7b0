// Package sinks defines what the pipeline asks of a destination.
//
// Sinks report and the pipeline decides: a sink makes one attempt and says how
// it went. It holds no queue, no position and no retry loop, so nothing is left
// in it to lose.
package sinks

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/event"
)

// A Sink delivers records to one destination.
type Sink interface {
	// Send makes one attempt, under a deadline of the sink's own. Nil means that the
	// destination accepted every record. An unmarked error retries the whole batch.
	// Send must not keep the slice.
	Send(ctx context.Context, batch []*event.Record) error
	// Limits says how the pipeline may call Send.
	Limits() Limits
	// Render returns what Send would send for r alone, and sends nothing.
	Render(r *event.Record) (Payload, error)
	// Check tries the destination without writing to it.
	Check(ctx context.Context) error
	// Close releases connections. Nothing is left to flush.
	Close() error
}

// A Targeter is a [Sink] in which a template can choose where a record goes.
// The pipeline backs off from a target that keeps failing, while the others go on.
type Targeter interface {
	// Target is the same for the records that go to the same place. It is empty
	// if no template chose the place. It is never shown, so it may hold a secret.
	Target(r *event.Record) string
}

// Limits are the bounds within which the pipeline calls Send.
type Limits struct {
	// Records is the most records in a batch. Zero means one.
	Records int
	// Bytes is the most record JSON in a batch, though a larger record goes alone.
	// Zero means no limit.
	Bytes int
	// InFlight is the most concurrent calls. Zero means one.
	InFlight int
	// Interval is the least time between two calls, on average over Burst+1 of them.
	Interval time.Duration
	// Burst is how many calls may come early after a quiet time.
	Burst int
	// Ordered says that the destination takes a batch in order, and never a later record
	// without the earlier ones. Only then may two versions of an Event share a batch.
	Ordered bool
	// ByObject widens the order from one Event's versions to all the Events about one object.
	ByObject bool
}

// A Payload is what a sink sends for a record.
type Payload struct {
	// Target names the place, such as a topic, an index or a host. It holds no secret.
	Target string
	Body   []byte
}

// A Type is a kind of sink, as the config knows it.
type Type struct {
	// Key, or any of Aliases, selects this type in the config.
	Key     string
	Aliases []string
	// New returns a pointer to the type's settings, with their defaults.
	New func() Config
	// ForPeople makes the defaults suit a destination that interrupts someone: it starts
	// from now, gets Warnings only unless it has rules, and has its repeats throttled.
	ForPeople bool
	// Repeats is the default time between two records of one Event. Zero sends them all.
	Repeats time.Duration
}

// A Config holds one sink's settings. It is a struct with yaml tags.
type Config interface {
	// Open makes the sink. It writes nothing and uses no network, so a
	// destination that is down at the start is an outage like any other.
	Open(env Env) (Sink, error)
}

// Env is what a sink may know of the process around it.
type Env struct {
	// Name is the sink's name in the config.
	Name        string
	ClusterName string
	Version     string
	Stdout      io.Writer
	Log         zerolog.Logger
	// Transport, if set, carries the sink's HTTP requests in place of the network.
	Transport http.RoundTripper
}
