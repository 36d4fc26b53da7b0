package eventfile

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
)

const (
	// batchWeight is about how much memory it takes to parse a batch.
	batches, batchWeight = 6, 2 << 20
	// partWeight and valueWeight are what a record, and each value in it, may take beyond its text.
	partWeight, valueWeight = 4096, 512

	noEventFields = "it has no reason, message or involvedObject"
)

// A verdict says what a part of a file is.
type verdict uint8

const (
	skipped verdict = iota
	damaged
	anEvent
	// aString may hold Events, and is yet to be searched.
	aString
	// noNews is an empty List, or a watch frame that brings no new version.
	noNews
)

// A part is an Event, or something that was passed over and why.
type part struct {
	is        verdict
	file, why string
	line      int
	text      []byte
	record    *event.Record
}

func (p *part) parse() {
	if p.is != anEvent {
		return
	}
	var err error
	if p.record, err = event.Parse(p.text); err != nil {
		p.is, p.why = damaged, err.Error()
	} else if r := p.record; r.InvolvedObject == (corev1.ObjectReference{}) && r.Reason == "" && r.Message == "" {
		p.is, p.why = skipped, noEventFields
	}
}

// A batch is parsed on a goroutine of its own. Its parts share text.
type batch struct {
	parts  []part
	text   []byte
	weight int
	parsed sync.WaitGroup
	// refusal comes after the parts.
	refusal error
}

// A queue parses batches on all cores, and keeps them in order. Each batch is free, being filled, or ready.
type queue struct {
	ctx         context.Context
	free, ready chan *batch
	next        *batch
}

// readParts calls each for the parts of the inputs. A read of standard input cannot be cancelled, so it is left running when ctx ends.
func readParts(ctx context.Context, inputs []input, each func(*part) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	q := &queue{ctx: ctx, free: make(chan *batch, batches), ready: make(chan *batch, batches), next: new(batch)}
	for range batches - 1 {
		q.free <- new(batch)
	}
	go q.fill(inputs)
	for {
		var b *batch
		select {
		case b = <-q.ready:
		case <-ctx.Done():
		}
		if b == nil || ctx.Err() != nil {
			return context.Cause(ctx)
		}
		b.parsed.Wait()
		for i := range b.parts {
			if err := each(&b.parts[i]); err != nil {
				return err
			}
		}
		if b.refusal != nil {
			return b.refusal
		}
		clear(b.parts)
		q.free <- &batch{parts: b.parts[:0], text: b.text[:0]}
	}
}

func (q *queue) fill(inputs []input) {
	defer close(q.ready)
	for _, in := range inputs {
		refusal := (&reader{queue: q, input: in}).read()
		q.next.refusal = refusal
		if q.flush(); refusal != nil || q.ctx.Err() != nil {
			return
		}
	}
}

// add takes a part whose text has that many values. The caller may then reuse the text.
func (q *queue) add(p part, values int) {
	b, weight := q.next, partWeight+len(p.text)+valueWeight*values
	if weight > batchWeight/4 {
		// A heavy part is not copied, and goes alone: when every batch has come round again, it has been handed on.
		b.parts = append(b.parts, p)
		for range batches {
			q.flush()
		}
		b.parsed.Wait()
		return
	}
	b.text = append(b.text, p.text...)
	p.text = b.text[len(b.text)-len(p.text):]
	b.parts = append(b.parts, p)
	if b.weight += weight; b.weight > batchWeight {
		q.flush()
	}
}

func (q *queue) flush() {
	b := q.next
	b.parsed.Go(func() {
		for i := range b.parts {
			b.parts[i].parse()
		}
	})
	if q.ctx.Err() == nil {
		q.ready <- b
	}
	select {
	case q.next = <-q.free:
	case <-q.ctx.Done():
		q.next = new(batch)
	}
}
