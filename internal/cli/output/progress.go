package output

import (
	"io"
	"time"
)

const (
	// logEvery is the time between progress lines when the output is not a terminal.
	logEvery  = 2 * time.Second
	drawEvery = 100 * time.Millisecond
	eraseLine = "\x1b[K"
)

// Progress shows how far some work is. On a terminal it redraws one line. Elsewhere, or with NO_COLOR,
// it writes a new line now and then.
type Progress struct {
	out             io.Writer
	terminal, drawn bool
	lastShown       time.Time
}

// NewProgress returns a Progress that writes to out.
func NewProgress(out io.Writer) *Progress {
	return &Progress{out: out, terminal: supportsEscapes(out), lastShown: time.Now()}
}

// Show limits its own rate, so it may be called often. It ignores write errors, which should not stop the work.
func (p *Progress) Show(text string) {
	switch since := time.Since(p.lastShown); {
	case p.terminal && since >= drawEvery:
		// The cursor returns to the start of the line, so that a log line overwrites the progress.
		_, _ = io.WriteString(p.out, eraseLine+Sanitize(text)+"\r")
		p.drawn = true
	case since >= logEvery:
		_, _ = io.WriteString(p.out, Sanitize(text)+"\n")
	default:
		return
	}
	p.lastShown = time.Now()
}

// Clear removes the progress line from a terminal.
func (p *Progress) Clear() {
	if p.drawn {
		_, _ = io.WriteString(p.out, eraseLine)
	}
}
