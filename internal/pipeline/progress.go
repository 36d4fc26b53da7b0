package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/internal/telemetry"
)

// maxParkedGroups is how many targets the checkpoint names. The last stands for all the others.
const maxParkedGroups = 10

func (l *lane) progress() checkpoint.Sink {
	l.mu.Lock()
	defer l.mu.Unlock()
	since, failing := l.waitingSince()
	stored := checkpoint.Sink{
		Positions: l.floors(), Parked: l.describeParked(), Waiting: since.UTC().Truncate(time.Second),
		Gaps: l.status.gaps, Undecided: l.status.undecided,
	}
	for _, s := range l.senders {
		if last := s.status.lastError; last != nil && (stored.LastError == nil || !last.Time.Before(stored.LastError.Time)) {
			stored.LastError = &checkpoint.Failure{Time: last.Time, Message: last.Message}
		}
		failing = failing || s.reporter.isFailing()
	}
	if stored.LastError != nil {
		stored.LastError.Ongoing = failing
	}
	// A sink that keeps proof gets again what no report has accounted for.
	if r := l.sender.reporter; r != nil {
		if stored.Covered = r.reported; r.held != nil {
			stored.Positions = r.held
		}
		return stored
	}
	for _, c := range l.cursors {
		if owed, ok := c.owed(); ok {
			stored.Owed = append(stored.Owed, owed)
		}
	}
	return stored
}

func (l *lane) floors() (positions []dedupe.Scoped) {
	for _, c := range l.cursors {
		positions = append(positions, dedupe.Scoped{Scope: c.scope, Position: c.floor().Storable()})
	}
	return positions
}

// waitingSince returns when the oldest undelivered record was due, or zero. A parked record counts only until
// the sink has accepted another. While such a record has failed or is held, the sink is failing.
func (l *lane) waitingSince() (oldest time.Time, failing bool) {
	note := func(due time.Time) {
		if !due.IsZero() && (oldest.IsZero() || due.Before(oldest)) {
			oldest = due
		}
	}
	for _, c := range l.cursors {
		note(l.Spool.Behind(c.scope))
		if e := c.current.Load(); e != nil && c.earlier == nil && (e.Record != nil || !e.Waiting.IsZero()) {
			note(cmp.Or(e.Waiting, e.Due()))
		}
		for it := range c.all() {
			if it.isExcused(l.sender.lastGood) {
				continue
			}
			if failing = failing || it.failedAt != 0 || it.state == stateHeld; it.body != nil {
				note(it.due)
			} else {
				note(l.serverTime(it.parkedAt))
			}
		}
	}
	// A record is not late while it may wait for its batch to fill.
	late := oldest.Add(l.sender.limits.Linger)
	if oldest.IsZero() || late.After(l.Clock.Now()) {
		return time.Time{}, failing
	}
	return late, failing
}

// countsAsParked leaves out the records that only wait for the end of the whole sink's outage, or for a slow lookup. They are lag.
func (l *lane) countsAsParked(it *item) bool {
	s := l.sender
	return it.isParked() && (it.failedAt != 0 || it.isExcused(s.lastGood) || (!it.undecided && s.gateBefore(it, l.now()) != &s.whole))
}

func (s *sender) allTargets() []*target {
	return append(slices.Collect(maps.Values(s.targets)), &s.whole)
}

func (l *lane) describeParked() (groups []checkpoint.Parked) {
	indexes := map[*target]int{}
	for _, c := range l.cursors {
		for it := range c.all() {
			if !l.countsAsParked(it) {
				continue
			}
			s := l.senderOf(it)
			t := cmp.Or(s.failedTarget(it), &s.whole)
			if it.undecided {
				t = &s.status.lookups
			}
			if _, known := indexes[t]; !known && len(groups) < maxParkedGroups {
				indexes[t] = len(groups)
				since := l.serverTime(it.parkedAt).UTC().Truncate(time.Second)
				groups = append(groups, checkpoint.Parked{Since: since, Target: t.place, Namespace: t.namespace, Error: s.status.prefix + t.problem})
			} else if !known {
				indexes[t] = len(groups) - 1
				groups[len(groups)-1] = checkpoint.Parked{Records: groups[len(groups)-1].Records, Since: groups[len(groups)-1].Since, Target: "other targets"}
			}
			groups[indexes[t]].Records++
		}
	}
	return groups
}

func (l *lane) backlog() (b telemetry.Backlog) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if since, _ := l.waitingSince(); !since.IsZero() {
		b.Lag = l.Clock.Now().Sub(since)
	}
	for _, s := range l.senders {
		b.QueueBytes += s.weight
	}
	for _, group := range l.describeParked() {
		b.Parked += group.Records
	}
	return b
}

// check tests the invariants of [cursor], [window] and [item].
func (l *lane) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	listed := map[*item]int{}
	weight, parked := 0, 0
	for _, s := range l.senders {
		for _, it := range slices.Concat(s.ready.items, s.retries.items, s.trials.items, s.waiting) {
			listed[it]++
		}
		weight += s.weight
	}
	for _, c := range l.cursors {
		evicted := 0
		for it := range c.all() {
			wantListed, follower := 0, it.follower
			if it.body != nil {
				weight -= it.weight
			} else if it.version != 0 {
				evicted++
			}
			if it.body != nil && it.state != stateBehind && it.state != stateSending {
				wantListed = 1
			}
			if it.isParked() {
				parked++
			}
			for problem, found := range map[string]bool{
				"is in the wrong number of lists":       listed[it] != wantListed,
				"is evicted, but not parked":            it.body == nil && !it.isParked(),
				"is first, but has no position":         it.previous == &c.items && it.before == nil,
				"is done, but still owed":               it.state == stateDone,
				"is evicted, but its follower is not":   follower != nil && it.body == nil && follower.body != nil,
				"has a follower that may overtake it":   follower != nil && follower.state != stateBehind && (follower.state != stateSending || it.state != stateSending),
				"ends its chain, but is not the newest": follower == nil && it.key != 0 && l.senderOf(it).newest[it.key] != it,
			} {
				if found {
					return fmt.Errorf("sink %s: the item of version %d, in state %d, %s", l.name, it.version, it.state, problem)
				}
			}
			delete(listed, it)
		}
		if evicted != c.evicted {
			return fmt.Errorf("sink %s: %d items are evicted, and %d are counted", l.name, evicted, c.evicted)
		}
	}
	if weight != 0 || parked != l.parkedItems || len(listed) > 0 {
		return fmt.Errorf("sink %s: the counts are off by %d bytes, %d parked items and %d listed ones", l.name, weight, parked-l.parkedItems, len(listed))
	}
	return nil
}
