package sim

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"
)

// A logLine is a line of the exporter's log that admits a loss.
type logLine struct {
	Sink, ID, Namespace, Object, Target, Reason, Message string
	From, To                                             time.Time

	time time.Time
}

func (l logLine) isGap() bool      { return strings.HasPrefix(l.Message, "gap: ") }
func (l logLine) beginsTerm() bool { return l.Message == "exporting" }
func (l logLine) rejected() bool   { return strings.HasSuffix(l.Message, "gave a record up for good") }

// A processLog has a lock of its own, since the exporter logs under its locks.
type processLog struct {
	world  *world
	number int

	mu    sync.Mutex
	lines []logLine
	ended bool
}

func (l *processLog) Write(p []byte) (int, error) {
	l.world.tell("  [%d] %s", l.number, bytes.TrimSpace(p))
	line := logLine{time: time.Now()}
	err := json.Unmarshal(p, &line)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended && (line.isGap() || line.rejected() || line.beginsTerm()) {
		l.lines = append(l.lines, line)
	}
	return len(p), err
}

// end makes the rest unseen, as a killed process's is.
func (l *processLog) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
}

// logged returns the lines about one receiver, under any of its names.
func (w *world) logged(r *receiver, keep func(logLine) bool) (lines []logLine) {
	for _, p := range w.processes {
		p.log.mu.Lock()
		lines = append(lines, p.log.lines...)
		p.log.mu.Unlock()
	}
	return slices.DeleteFunc(lines, func(l logLine) bool { return strings.TrimRight(l.Sink, "x") != r.host || !keep(l) })
}

// nextTerm returns the first time from since on at which a leader began to export. A new config waits for that, and so for the old Lease.
func (w *world) nextTerm(since time.Time) (first time.Time) {
	for _, p := range w.processes {
		p.log.mu.Lock()
		for _, l := range p.log.lines {
			if l.beginsTerm() && !l.time.Before(since) && (first.IsZero() || l.time.Before(first)) {
				first = l.time
			}
		}
		p.log.mu.Unlock()
	}
	return first
}
