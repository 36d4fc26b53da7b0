package pipeline

import (
	"context"
	"math"
	"time"

	"event-exporter/event"
	"event-exporter/internal/parking"
	"event-exporter/sinks"
)

// A Rehearsal gives a sink the batches that a lane would have given it, in a time that the caller plays. It takes every send to work at once.
type Rehearsal struct {
	sink             sinks.Sink
	limits           sinks.Limits
	capacity, weight int
	began            time.Time
	now              parking.Instant
	sequence         uint64
	lines            map[string]*rehearsedLine
	// waiting holds the lines that have records.
	waiting []*rehearsedLine
}

type rehearsedLine struct {
	pace
	records []*event.Record
	weight  int
	// sequence and queuedAt are the first record's.
	sequence uint64
	queuedAt parking.Instant
}

// NewRehearsal starts a rehearsal at a time. The sink must send nothing: see [sinks.Env.Rehearse].
func NewRehearsal(sink sinks.Sink, queueBytes int, began time.Time) *Rehearsal {
	return &Rehearsal{sink: sink, limits: sink.Limits(), capacity: queueBytes, began: began, lines: map[string]*rehearsedLine{}}
}

// Now is the time that has been played.
func (p *Rehearsal) Now() time.Time { return p.began.Add(p.now) }

// Advance sends what is due by a time. While the window is full it plays on, as a cursor would wait.
func (p *Rehearsal) Advance(ctx context.Context, to time.Time) {
	const longAgo = 30 * 24 * time.Hour
	if to.Sub(p.Now()) > longAgo { // a client can date an Event further back than a Duration reaches
		p.Finish(ctx)
		p.began = to.Add(-p.now - longAgo)
	}
	p.advance(ctx, to.Sub(p.began))
	p.now = max(p.now, to.Sub(p.began))
}

// Finish sends what still waits.
func (p *Rehearsal) Finish(ctx context.Context) { p.advance(ctx, math.MaxInt64) }

func (p *Rehearsal) advance(ctx context.Context, to parking.Instant) {
	for len(p.waiting) > 0 {
		next, due, crowd := 0, never, 0
		if p.weight >= p.capacity {
			crowd = p.weight
		}
		for i, ln := range p.waiting {
			if at := max(ln.allowedAt(ln.weight, crowd, len(p.waiting)), ln.lingersUntil(ln.sequence, ln.queuedAt, p.weight < p.capacity/2), p.now); at < due {
				next, due = i, at
			}
		}
		if due > to && p.weight < p.capacity {
			return
		}
		ln := p.waiting[next]
		p.waiting, p.weight, p.now = append(p.waiting[:next], p.waiting[next+1:]...), p.weight-ln.weight, due
		ln.start(due)
		_ = p.sink.Send(ctx, ln.records) // a record that the sink refuses makes no message
		ln.records, ln.weight = nil, 0
	}
}

// Add takes a record that the sink's rules have chosen.
func (p *Rehearsal) Add(r *event.Record) {
	target := ""
	if targeter, ok := p.sink.(sinks.Targeter); ok && p.limits.PerTarget {
		target = targeter.TargetKey(r)
	}
	ln := p.lines[target]
	if ln == nil {
		p.forgetIdleLines()
		ln = &rehearsedLine{pace: pace{limits: &p.limits}}
		p.lines[target] = ln
	}
	if p.sequence++; ln.records == nil {
		ln.sequence, ln.queuedAt, p.waiting = p.sequence, p.now, append(p.waiting, ln)
	}
	ln.admit(p.sink, r, p.sequence, p.now)
	ln.records, ln.weight, p.weight = append(ln.records, r), ln.weight+r.Weight(), p.weight+r.Weight()
}

func (p *Rehearsal) forgetIdleLines() {
	const manyLines = 1000
	if len(p.lines)%manyLines != manyLines-1 {
		return
	}
	for target, ln := range p.lines {
		if ln.records == nil && p.now >= ln.nextAttempt {
			delete(p.lines, target)
		}
	}
}
