package screen

import (
	"io"
	"time"
)

const (
	// logEvery is the pace of progress where each line stays.
	logEvery  = 2 * time.Second
	drawEvery = 100 * time.Millisecond
	eraseLine = "\x1b[K"
)

// A Meter shows progress: on a terminal as one line that changes, and elsewhere,
// or under NO_COLOR, as a line now and then.
type Meter struct {
	out             io.Writer
	terminal, drawn bool
	shown           time.Time
}

// NewMeter starts a meter.
func NewMeter(out io.Writer) *Meter {
	return &Meter{out: out, terminal: takesEscapes(out), shown: time.Now()}
}

// Show may be called at any pace. A write that fails is not worth stopping the work for.
func (m *Meter) Show(text string) {
	switch since := time.Since(m.shown); {
	case m.terminal && since >= drawEvery:
		// The cursor waits at the start, so that a log line takes the meter's place.
		_, _ = io.WriteString(m.out, eraseLine+Clean(text)+"\r")
		m.drawn = true
	case since >= logEvery:
		_, _ = io.WriteString(m.out, Clean(text)+"\n")
	default:
		return
	}
	m.shown = time.Now()
}

// Clear removes the meter from a terminal.
func (m *Meter) Clear() {
	if m.drawn {
		_, _ = io.WriteString(m.out, eraseLine)
	}
}
