package timeline

import (
	"bufio"
	"fmt"
	"strconv"
)

// linkBits is how much of an Event's id the page has. A number in JavaScript holds it exactly.
const linkBits = 52

// An encoder writes the JSON that assets/data.js reads. To keep the file small, a string is an index
// into "texts", and a time is in milliseconds since "origin". Out keeps the first error.
type encoder struct {
	page *Page
	axis axis
	out  *bufio.Writer
}

func (c encoder) writeData() {
	since := c.time(c.page.options.Since.UnixMilli())
	fmt.Fprintf(c.out, `{"origin":%d,"length":%d,"since":%d,"rows":[`, c.axis.from, c.axis.to-c.axis.from, since)
	row := 0
	for w, entries := range c.page.rows() {
		c.separate(row)
		fmt.Fprintf(c.out, `{"workload":[%d,%d,%d,%d],"events":[`, w.cluster, w.namespace, w.kind, w.name)
		for i, e := range entries {
			c.separate(i)
			c.writeEvent(e)
		}
		fmt.Fprint(c.out, "]}")
		row++
	}
	fmt.Fprint(c.out, `],"gaps":[`)
	for i, g := range c.page.gaps {
		c.separate(i)
		c.writeGap(g)
	}
	fmt.Fprint(c.out, `],"texts":[`)
	for i, s := range c.page.texts.strings {
		c.separate(i)
		writeVisibleJSON(c.out, s)
	}
	fmt.Fprint(c.out, "]}")
}

// writeEvent writes the fields of an Event, and then three numbers for each mark.
func (c encoder) writeEvent(e *entry) {
	var byName int64
	if e.byName {
		byName = 1
	}
	fmt.Fprintf(c.out, "[%d", e.id>>(64-linkBits))
	for _, t := range [...]text{e.eventType, e.reason, e.object.kind, e.object.name, e.fieldPath, e.node, e.component} {
		c.writeNumbers(int64(t))
	}
	// The first resourceVersion orders the Events of one second.
	c.writeNumbers(byName, int64(e.count), e.marks[0].version, c.time(e.first), c.time(e.last), c.time(c.axis.start(e)))
	for _, m := range e.marks {
		c.writeNumbers(c.time(c.axis.place(m.at)), int64(m.count), int64(m.message))
	}
	fmt.Fprint(c.out, "]")
}

// writeGap keeps a gap's true times, which may lie beyond the axis.
func (c encoder) writeGap(g Gap) {
	span, texts := g.span(), c.page.texts
	fmt.Fprintf(c.out, `{"from":%d,"to":%d,"cluster":%d,"namespace":%d,"cause":%d}`,
		c.time(span.from), c.time(span.to), texts.add(g.Cluster), texts.add(g.Namespace), texts.add(g.Cause))
}

func (c encoder) writeNumbers(numbers ...int64) {
	for _, n := range numbers {
		_, _ = c.out.Write(strconv.AppendInt(append(c.out.AvailableBuffer(), ','), n, 10))
	}
}

// separate writes the comma before the element of an array with that index.
func (c encoder) separate(index int) {
	if index > 0 {
		_ = c.out.WriteByte(',')
	}
}

func (c encoder) time(at int64) int64 { return at - c.axis.from }
