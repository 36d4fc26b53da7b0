package observe

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/internal/story"
)

// These keep the observer's part of the checkpoint under 100 KiB. The bytes hold about 200 rollouts and 300 problems.
const (
	maxBehind, maxRecent             = 100, 256
	maxRollingBytes, maxProblemBytes = 20 << 10, 48 << 10
)

// refreshEvery is how often marks are stored that only save reading. It is less than the checkpoint's heartbeat.
const refreshEvery = 45 * time.Second

func (o *Observer) resume(stored *checkpoint.Observed) {
	o.queue = newQueue()
	for id := range slices.Chunk(stored.Recent, 8) {
		if len(id) == 8 {
			o.noteWritten(binary.BigEndian.Uint64(id))
		}
	}
	for _, w := range o.watches {
		var known bool
		if w.done, known = stored.Watches[w.key()]; !known {
			w.done.Time = o.began
		}
		// A first start also writes the terminations whose Events would still exist. The tenth allows for a node's clock that is ahead.
		if !known && w.kind == "Pod" {
			w.done.Time = o.began.Add(o.EventTTL/10 - o.EventTTL)
		}
	}
	o.rolling, o.problems = map[string]checkpoint.Rolling{}, map[string]*problem{}
	if o.Rollouts.Enabled {
		maps.Copy(o.rolling, stored.Rolling)
	}
	if o.Recoveries.Enabled {
		for name, p := range stored.Problems {
			o.problems[name] = &problem{Problem: p, heardAt: time.Now()}
		}
		o.heardBefore = cmp.Or(stored.Heard, o.began.Truncate(time.Second))
		o.heard = o.heardBefore
	}
}

// Stored returns what the next observer needs. Unless final is set, it may be up to refreshEvery old where that costs only reading.
// The observer may be nil.
func (o *Observer) Stored(final bool) *checkpoint.Observed {
	if o == nil {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !final && !o.changed && time.Since(o.storedAt) < refreshEvery {
		return o.stored
	}
	s := &checkpoint.Observed{Watches: o.marks(), Problems: map[string]checkpoint.Problem{}, Heard: o.heard}
	for _, id := range o.written {
		s.Recent = binary.BigEndian.AppendUint64(s.Recent, id)
	}
	for name, p := range o.problems {
		s.Problems[name] = p.Problem
	}
	s.Rolling = story.Fit(o.rolling, maxRollingBytes, func(r checkpoint.Rolling) time.Time { return r.Since })
	s.Problems = story.Fit(s.Problems, maxProblemBytes, func(p checkpoint.Problem) time.Time { return p.Since })
	o.stored, o.storedAt, o.changed = s, time.Now(), false
	return s
}

// marks holds each namespace back before its oldest notice. If too many are behind, the whole watch is.
func (o *Observer) marks() map[string]checkpoint.Watch {
	behind := map[*watch]map[string]checkpoint.Mark{}
	for _, w := range o.watches {
		behind[w] = map[string]checkpoint.Mark{}
		maps.Copy(behind[w], w.done.Behind)
	}
	for _, b := range o.backlogs {
		for _, n := range b.waiting {
			if n.watch == nil {
				continue
			}
			if oldest, found := behind[n.watch][n.namespace]; !found || dedupe.Compare(n.before.Version, oldest.Version) < 0 {
				behind[n.watch][n.namespace] = n.before
			}
		}
	}
	marks, room := map[string]checkpoint.Watch{}, maxBehind
	for _, w := range o.watches {
		mark := checkpoint.Watch{Mark: w.done.Mark, Behind: behind[w]}
		if len(mark.Behind) > room {
			mark = checkpoint.Watch{Mark: mark.Oldest()}
		}
		marks[w.key()], room = mark, room-len(mark.Behind)
	}
	return marks
}
