package eventfile

// A JSON library can neither go on after a line that is not JSON, nor take back what it has read of an object that
// turns out to be an Event. So a scanner finds the values by their brackets and quotes alone.

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// maxItemBytes has room for the largest Event that etcd takes, with every byte escaped.
	maxItemBytes = 16 << 20
	// maxValues bounds the memory of an Event, in which three bytes of text can stand for a hundred.
	maxValues = 20_000
	// maxStringBytes limits a string that is searched, which is held again at each depth.
	maxStringBytes = 2 << 20
	// maxDepth and maxStringDepth limit the wrappers around an Event, and the strings among them.
	maxDepth, maxStringDepth = 100, 4
	// maxFinds is more than an Event has fields, so a value with that many finds is a wrapper.
	maxFinds = 100

	cutOff = "the file is cut off"
)

var (
	// jsonStart tells JSON from a line such as "[INFO] started".
	jsonStart = regexp.MustCompile(`^(\{\s*(["}]|$)|\[\s*([\[\]{"]|[\d.]+,|$)|"[\[{])`)

	errTooLarge   = pastLimit("a line or an item is larger than the limit of %d MiB", maxItemBytes>>20)
	errTooDeep    = pastLimit("the JSON is nested past the limit of %d levels, or of %d strings in each other", maxDepth, maxStringDepth)
	errLongString = pastLimit("a string that holds Events is larger than the limit of %d MiB", maxStringBytes>>20)
)

// A find is a part that waits until nothing around it can turn out to be an Event, or a frame that is no news.
type find struct {
	is                       verdict
	why                      string
	line, start, end, values int
	// within is where the value around it starts.
	within int
}

// A scanner finds the parts of a text in one pass. Offsets count from the start of the text.
type scanner struct {
	*reader
	line, stringDepth int
	// held is the text from the offset base on.
	held []byte
	base int
	// open are the values that have begun. The first wrappers of them are too large to be anything else, and their text is let go.
	open     []value
	wrappers int
	// sealed counts the open brackets of a value that is not searched.
	sealed int
	// found are the finds that wait, after the number that was sent.
	found        []find
	sent, values int
	// inString and inProse say that a string, or a line that is not JSON, began at from.
	inString, inProse bool
	from              int
}

// startJSONLine gives up a value that the next line cannot be a part of.
func (s *scanner) startJSONLine(line []byte) {
	inArray := len(s.open) > 0 && s.top().isArray && s.sealed == 0
	if s.inString || (!inArray && bytes.HasPrefix(line, []byte(`{"`))) {
		s.abandon("the JSON is cut off or broken")
	}
	s.inProse = false
}

func (s *scanner) top() *value { return &s.open[len(s.open)-1] }

func (s *scanner) scan(chunk []byte) {
	i := len(s.held)
	s.held = append(s.held, chunk...)
	for held := s.held; i < len(held) && !s.inProse && s.refusal == nil; i++ {
		if s.inString {
			if i = closingQuote(held, i); i < len(held) {
				s.endString(s.base + i + 1)
			}
			continue
		}
		c := held[i]
		if c <= ' ' && c != 0 || c == ':' && len(s.open) > 0 {
			continue
		}
		if len(s.open) == 0 && c != ',' && !jsonStart.Match(held[i:min(i+32, len(held))]) {
			s.inProse, s.from = true, s.base+i
			s.keep(find{why: "it is neither JSON nor YAML", line: s.line})
			break
		}
		switch c {
		case '"':
			s.inString, s.from = true, s.base+i
		case ',':
			if s.values++; len(s.open) > 0 && s.sealed == 0 {
				s.top().key = 0
			}
		case '{', '[':
			s.values++
			s.begin(s.base+i, c == '[')
		case '}', ']':
			s.finish(s.base + i + 1)
		}
	}
	s.letGo()
}

// closingQuote returns the index of the first quote from i on that is not escaped, or else the text's length.
func closingQuote(text []byte, i int) int {
	for {
		n := bytes.IndexByte(text[i:], '"')
		if n < 0 {
			return len(text)
		}
		i += n
		slashes := 0
		for text[i-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return i
		}
		i++
	}
}

func (s *scanner) endString(end int) {
	s.inString = false
	if s.sealed > 0 {
		return
	}
	content := s.held[s.from+1-s.base : end-1-s.base]
	switch {
	case len(s.open) > 0 && !s.top().takeString(content):
	case mentionsEvent(content):
		s.keep(find{is: aString, line: s.line, start: s.from, end: end})
	case len(s.open) == 0 || s.top().isList():
		s.keep(find{why: noEventFields, line: s.line})
	}
}

func (s *scanner) begin(start int, isArray bool) {
	isItem := true
	if len(s.open) > 0 {
		if s.sealed > 0 || !s.top().takeBracket(isArray) {
			s.sealed++
			return
		}
		isItem = s.top().hasItemNext(isArray)
	}
	if len(s.open) == maxDepth {
		s.refuse(s.line, errTooDeep)
	}
	s.open = append(s.open, value{isArray: isArray, isItem: isItem, line: s.line, start: start, valuesBefore: s.values, findsBefore: s.sent + len(s.found)})
}

// finish judges the value that ends. Its verdict takes the place of the finds in it, unless it is a wrapper.
func (s *scanner) finish(end int) {
	if s.sealed > 0 {
		s.sealed--
		return
	}
	v := s.pop()
	f := find{line: v.line, start: v.start, end: end, values: s.values - v.valuesBefore}
	hasFinds := s.sent+len(s.found) > v.findsBefore
	first := max(v.findsBefore-s.sent, 0)
	var mayWrap bool
	f.is, f.why, mayWrap = v.judge(!s.inFolder)
	switch {
	case len(s.open) < s.wrappers:
		if s.wrappers--; f.is == anEvent {
			s.refuse(v.line, errTooLarge)
		} else if !hasFinds {
			s.keep(f)
		}
	case v.isList() && (hasFinds || f.values == 0):
		s.keep(find{is: noNews})
	case !mayWrap || !slices.ContainsFunc(s.found[first:], func(f find) bool { return f.is != skipped }):
		// A wrapper's other fields are not worth a note, but the other elements of an array are.
		if s.found = s.found[:first]; f.is != skipped || len(s.open) == 0 || s.top().isArray {
			s.keep(f)
		}
	}
	s.settle()
}

// pop takes off the innermost value, and those of its strings that are not to be searched after all.
func (s *scanner) pop() value {
	v := *s.top()
	s.open = s.open[:len(s.open)-1]
	if v.mayHaveOwnText() {
		first := max(v.findsBefore-s.sent, 0)
		kept := slices.DeleteFunc(s.found[first:], func(f find) bool { return f.is == aString && f.within == v.start })
		s.found = s.found[:first+len(kept)]
	}
	return v
}

// abandon sends what is whole of the open values, and reports the rest.
func (s *scanner) abandon(why string) {
	if len(s.open) == 0 && !s.inString || s.refusal != nil {
		return
	}
	f := find{is: damaged, why: why, line: s.line}
	if len(s.open) == 0 || s.isStray {
		f.is = skipped
	}
	if len(s.open) > 0 {
		f.line = s.top().line
	}
	for len(s.open) > 0 {
		if !s.top().isArray {
			s.top().keys |= reason // it may have been yet to come
		}
		s.pop()
	}
	s.wrappers, s.sealed, s.inString = 0, 0, false
	s.keep(f)
}

func (s *scanner) keep(f find) {
	if f.within = -1; len(s.open) > 0 {
		f.within = s.top().start
	}
	s.found = append(s.found, f)
	s.settle()
}

// settle sends the finds that have only wrappers around them.
func (s *scanner) settle() {
	if len(s.open) > 0 && s.sent+len(s.found)-s.top().findsBefore > maxFinds {
		s.wrappers = len(s.open)
	}
	n := len(s.found)
	if s.wrappers < len(s.open) {
		n = s.open[s.wrappers].findsBefore - s.sent
	}
	for _, f := range s.found[:n] {
		s.send(f)
	}
	s.found, s.sent = slices.Delete(s.found, 0, n), s.sent+n
}

// letGo drops the text that no find can need.
func (s *scanner) letGo() {
	end := s.base + len(s.held)
	for ; s.wrappers < len(s.open) && end-s.open[s.wrappers].start > maxItemBytes; s.settle() {
		if s.open[s.wrappers].keys&subject != 0 {
			s.refuse(s.open[s.wrappers].line, errTooLarge)
		}
		s.wrappers++
	}
	needed := end
	switch {
	case (s.inString || s.inProse) && end-s.from > maxItemBytes:
		s.refuse(s.line, errTooLarge)
	case s.wrappers < len(s.open):
		needed = s.open[s.wrappers].start
	case s.inString:
		needed = s.from
	}
	if needed > s.base && s.refusal == nil {
		s.held, s.base = s.held[:copy(s.held, s.held[needed-s.base:])], needed
	}
}

func (s *scanner) send(f find) {
	p := part{is: f.is, file: s.name, line: f.line, why: f.why}
	if f.is == anEvent || f.is == aString {
		p.text = s.held[f.start-s.base : f.end-s.base]
	}
	switch {
	case s.refusal != nil || f.is == noNews:
	case f.is == aString:
		s.search(p)
	case f.is != anEvent:
		s.add(p, 0)
	case growsTooLarge(p.text):
		s.refuse(f.line, errTooLarge)
	case f.values > maxValues: // a tenant can write such an Event, which must not hide the others
		s.add(part{is: damaged, file: s.name, line: f.line, why: fmt.Sprintf("the Event has more than the limit of %d values", maxValues)}, 0)
	// A file that a person wrote can start like JSON and be YAML, as with a comma at the end.
	case s.hasEvents || jsontext.Value(p.text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) || s.readYAML(p.text, f.line) != nil:
		s.hasEvents, s.isStray = true, false
		s.add(p, f.values)
	}
}

// growsTooLarge reports whether a record could be past the limit, when it writes each unusual character as an escape.
func growsTooLarge(text []byte) bool {
	const escape = len(`\ufffd`)
	if len(text) <= maxItemBytes/escape {
		return false
	}
	size := len(text)
	for i, c := range string(text) {
		if c > '~' || (c == 'r' || c == 'b' || c == 'f') && text[i-1] == '\\' {
			size += escape - 1
		}
	}
	return size > maxItemBytes
}

// search reads a string as a text of its own.
func (s *scanner) search(p part) {
	switch {
	case s.stringDepth == maxStringDepth:
		s.refuse(p.line, errTooDeep)
	case len(p.text) > maxStringBytes:
		s.refuse(p.line, errLongString)
	default:
		content, _ := jsontext.AppendUnquote(make([]byte, 0, len(p.text)), p.text) // what is left of a broken string is broken JSON
		inner := text{scanner: scanner{reader: s.reader, line: p.line, stringDepth: s.stringDepth + 1}}
		for line := range bytes.Lines(content) {
			inner.take(line)
		}
		inner.endYAML()
		inner.abandon("the JSON in a string is cut off or broken")
	}
}
