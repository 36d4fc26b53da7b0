package eventfile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
)

// logPrefix matches what a log puts before a line. It takes no free text, which could be the start of an Event's own message.
var logPrefix = regexp.MustCompile(`^\x{feff}?((` +
	`\[\pL[^\s\]]*\]|` + // kubectl logs --prefix, or a level
	`\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\S+( std(out|err) [FP])?|` + // a time, and what CRI adds
	`[IWEF]\d{4} \S+ +\d+ \S+\]` + // klog
	`)[ \t])*`)

// A reader reads one input.
type reader struct {
	*queue
	input
	hasEvents bool
	// isStray says that the file only shares a folder with Events, as a log does. Its faults are worth no more than a note.
	isStray bool
	// refusal is the first limit that was passed, at refusedLine. It ends the reading.
	refusal     error
	refusedLine int
}

func (r *reader) refuse(line int, err error) {
	if r.refusal == nil {
		r.refusal, r.refusedLine = err, line
	}
}

// read returns only a refusal. Other faults are parts.
func (r *reader) read() error {
	t := &text{scanner: scanner{reader: r, line: 1}}
	err := r.use(t.readAll)
	_, isRefusal := errors.AsType[RefusedError](err)
	switch {
	case isRefusal && r.isStray, errors.Is(err, errNotRegular):
		r.add(part{is: skipped, file: r.name, line: t.line, why: err.Error()}, 0)
	case isRefusal:
		return RefusedError{fmt.Errorf("%s:%d: %w", r.name, cmp.Or(r.refusedLine, t.line), err)}
	case errors.Is(err, io.ErrUnexpectedEOF):
		r.add(part{is: damaged, file: r.name, line: t.line, why: cutOff}, 0)
	case err != nil:
		r.add(part{is: damaged, file: r.name, line: t.line, why: "cannot read the rest: " + err.Error()}, 0)
	}
	return nil
}

// A text takes the prefix off each line, and gives the rest to the JSON scanner or to a piece of YAML.
type text struct {
	scanner
	yaml *piece
	// inLine says that a part of the file's line has been taken. continued says that CRI split the line, and goes on in the next.
	inLine, continued bool
}

func (t *text) readAll(file io.Reader) error {
	in, err := decode(file)
	if err != nil {
		return err
	}
	start, _ := in.Peek(bufferBytes) // a later read repeats the error
	t.isStray = t.inFolder && !mentionsEvent(start) && !bytes.Contains(start, []byte("EventList"))
	if yamlStart.Match(start) {
		t.yaml = &piece{line: 1}
	}
	for t.refusal == nil && t.ctx.Err() == nil && (err == nil || errors.Is(err, bufio.ErrBufferFull)) {
		var chunk []byte
		chunk, err = in.ReadSlice('\n')
		if len(t.held) > maxItemBytes/8 {
			t.held = slices.Grow(t.held, maxItemBytes+bufferBytes-len(t.held)) // growing by steps costs 25 MiB more
		}
		t.take(chunk)
		if err == nil {
			t.line++
		}
		if in.Buffered() == 0 && err == nil {
			t.flush() // the next line may be long in coming
		}
	}
	t.end()
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return cmp.Or(t.refusal, err)
}

// take takes a line, or the next chunk of a long one.
func (t *text) take(chunk []byte) {
	if len(chunk) == 0 {
		return
	}
	startsLine := !t.inLine && !t.continued
	if !t.inLine {
		var prefix []byte
		if chunk[0] != '{' && chunk[0] != ' ' { // the regexp is too slow for every line of JSON
			prefix = logPrefix.Find(head(chunk))
		}
		chunk, t.continued = chunk[len(prefix):], bytes.HasSuffix(prefix, []byte(" P "))
	}
	if t.inLine = !bytes.HasSuffix(chunk, []byte("\n")); t.continued && !t.inLine {
		chunk = bytes.TrimRight(chunk, "\r\n")
	}
	if startsLine {
		t.startJSONLine(chunk)
		t.startYAMLLine(head(chunk))
	}
	if t.yaml != nil {
		t.addYAML(chunk)
	} else {
		t.scan(chunk)
	}
}

func (t *text) end() {
	t.endYAML()
	t.abandon(cutOff)
}

// head is as much of a line as tells what it is.
func head(line []byte) []byte { return line[:min(len(line), 512)] }

// mentionsEvent is a quick test that is true of every text with a whole Event in it.
func mentionsEvent(text []byte) bool {
	return bytes.Contains(text, []byte("nvolvedObject")) || bytes.Contains(text, []byte("involved_object")) || bytes.Contains(text, []byte("regarding"))
}
