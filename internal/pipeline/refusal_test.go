package pipeline_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/sinks"
)

func TestANewMessageIsNotRejectedForItsEventsLastOne(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.add(single)
		s.set(always("poison", sinks.Refuse(errSink)))
		r.start()
		r.emit("poison", "plain")
		time.Sleep(time.Second)
		// An outage begins just as the first version is given up.
		s.set(func(_ context.Context, batch []*event.Record) error {
			if batch[0].Message == "a" {
				return nil
			}
			return sinks.Refuse(errSink)
		})
		r.emit("a")
		time.Sleep(time.Minute)
		r.wantPosition("1")
		s.set(nil)
		time.Sleep(time.Minute)
		s.want(t, "a plain")
	})
}

func TestARefusedEventThatRecursDoesNotFillTheQueue(t *testing.T) {
	for name, message := range map[string]func(n int) string{
		"in the same words": func(int) string { return "poison" },
		"in new words":      func(n int) string { return fmt.Sprint("poison ", n) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				s := r.add(single)
				s.set(always("poison", sinks.Refuse(errSink)))
				r.start()
				for n, good := range numbers(0, 50) {
					r.emit(message(3*n), message(3*n+1), message(3*n+2))
					time.Sleep(time.Minute)
					r.emit(good)
					time.Sleep(time.Minute)
				}
				s.want(t, strings.Join(numbers(0, 50), " "))
				if message(0) == message(1) {
					r.wantPosition("200")
				}
			})
		})
	}
}

func TestBatchesAreWholeAgainAfterAnOutageOfRefusals(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.add(sinks.Limits{Records: 100, Interval: 20 * time.Second, Ordered: true})
		s.set(always("", sinks.Refuse(errSink)))
		r.start()
		r.emit(numbers(0, 30)...)
		time.Sleep(time.Hour)
		_, before := s.got()
		s.set(nil)
		time.Sleep(time.Hour)
		got, calls := s.got()
		if want := numbers(0, 30); !slices.Equal(slices.Sorted(strings.FieldsSeq(got)), slices.Sorted(slices.Values(want))) || len(calls)-len(before) > 3 {
			t.Errorf("got %q in %d calls", got, len(calls)-len(before))
		}
	})
}
