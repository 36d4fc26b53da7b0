package preview

import (
	"context"
	"time"

	"event-exporter/event"
	"event-exporter/internal/config"
	"event-exporter/internal/pipeline"
	"event-exporter/internal/route"
	"event-exporter/internal/story"
	"event-exporter/sinks"
)

// A tally is what one sink of one config would have done.
type tally struct{ records, messages, silenced int }

// A player is one sink of one cluster's exporter. It uses the daemon's own rules, stories and pace.
type player struct {
	*tally
	filter *route.Filter
	// rehearsal is nil unless the sink makes messages for people.
	rehearsal *pipeline.Rehearsal
}

// newPlayer returns nil if the config lacks the sink, or has disabled it.
func newPlayer(s *config.Sink, t *tally, env sinks.Env, began time.Time) (*player, error) {
	if s == nil || !s.Enabled {
		return nil, nil //nolint:nilnil // a nil player plays nothing
	}
	p := &player{tally: t, filter: route.New(s.Rules).LogTo(env.Log)}
	if s.Type.ForPeople && !s.Type.Rehearses {
		p.filter.Follow(new(story.Book), nil, nil)
	}
	if !s.Type.Rehearses {
		return p, nil
	}
	env.Rehearse, env.Now = func() { t.messages++ }, func() time.Time { return p.rehearsal.Now() }
	sink, err := s.Open(env)
	if err != nil {
		return nil, err
	}
	p.rehearsal = pipeline.NewRehearsal(sink, int(s.QueueBytes), began)
	if teller, tells := sink.(story.Teller); tells {
		p.filter.Follow(teller.Book(), nil, nil)
	}
	return p, nil
}

// play reports whether the sink would have got a record at a time. The record is nil if the exporter would not have had it.
func (p *player) play(ctx context.Context, r *event.Record, now time.Time) bool {
	if p == nil || r == nil {
		return false
	}
	if p.rehearsal != nil {
		p.rehearsal.Advance(ctx, now)
		now = p.rehearsal.Now()
	}
	j := p.filter.Judge(r, now, route.TimeUp)
	if j.Silenced {
		p.silenced++
	}
	if j.Decision != route.Send {
		return false
	}
	if p.records++; p.rehearsal != nil {
		p.rehearsal.Add(r)
	}
	return true
}

func (p *player) finish(ctx context.Context) {
	if p != nil && p.rehearsal != nil {
		p.rehearsal.Finish(ctx)
	}
}
