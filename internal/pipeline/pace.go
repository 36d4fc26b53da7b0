package pipeline

import (
	"time"

	"event-exporter/event"
	"event-exporter/internal/parking"
	"event-exporter/internal/story"
	"event-exporter/sinks"
)

// gatherTime is how long the news of a dead node waits for the Events of its pods, so that one message names them.
const gatherTime = 5 * time.Second

// crowdedInterval is the fastest that a Slack webhook takes messages.
const crowdedInterval = time.Second

// A pace says when one place may get its next batch. It reads no clock, so that a [Rehearsal] can use it too.
type pace struct {
	limits *sinks.Limits
	// nextAttempt is when limits.Interval allows one, leaving limits.Burst out of account.
	nextAttempt, lastAttempt, gatherUntil parking.Instant
	// The records up to newsSequence do not linger.
	newsSequence uint64
}

// admit notes a fresh record, which may be news to the sink.
func (p *pace) admit(sink sinks.Sink, r *event.Record, sequence uint64, queuedAt parking.Instant) {
	if summarizer, ok := sink.(sinks.Summarizer); ok && summarizer.IsNews(r) {
		p.newsSequence = max(p.newsSequence, sequence)
		if r.Reason == story.NodeNotReady && queuedAt > p.gatherUntil {
			p.gatherUntil = queuedAt + min(gatherTime, p.limits.Linger)
		}
	}
}

// lingersUntil returns until when the oldest fresh record waits for others, if there is room for them.
func (p *pace) lingersUntil(sequence uint64, queuedAt parking.Instant, hasRoom bool) parking.Instant {
	if p.limits.Linger > 0 && hasRoom && sequence > p.newsSequence {
		return queuedAt + p.limits.Linger
	}
	return p.gatherUntil
}

// allowedAt returns when the interval allows an attempt. Crowd is zero, or the weight of all lines while that fills the window.
// A team whose storm fills it then gets its digests sooner, because every other team would wait for them.
func (p *pace) allowedAt(weight, crowd, lines int) parking.Instant {
	at := p.nextAttempt - time.Duration(p.limits.Burst)*p.limits.Interval
	if p.limits.PerTarget && p.limits.Linger > 0 && crowd > 0 && weight*lines >= crowd {
		return min(at, p.lastAttempt+crowdedInterval)
	}
	return at
}

func (p *pace) start(now parking.Instant) {
	p.lastAttempt = now
	p.nextAttempt = min(max(p.nextAttempt, now), now+time.Duration(p.limits.Burst)*p.limits.Interval) + p.limits.Interval
}
