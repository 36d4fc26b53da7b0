package pipeline_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/setting"
	"event-exporter/sinks"
	"event-exporter/source"
)

var (
	errSink = errors.New("no")
	single  = sinks.Limits{InFlight: 8}
	batches = sinks.Limits{Records: 100, Ordered: true}
)

func (r *rig) rejected(reason string) int {
	return int(testutil.ToFloat64(r.options.Metrics.Sink("0").Rejected.WithLabelValues(reason)))
}

func slowly(context.Context, []*event.Record) error {
	time.Sleep(time.Second)
	return nil
}

func TestALoneRecordGoesAtOnceAndBatchesFormByThemselves(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s, start := r.add(batches), time.Now()
		s.set(slowly)
		r.start()
		r.emit("a1")
		time.Sleep(time.Millisecond)
		r.emit("a2", "b1", "a3", "c1")
		time.Sleep(time.Minute)
		if got, calls := s.got(); got != "a1 a2 b1 a3 c1" || len(calls) != 2 || !calls[0].Equal(start) {
			t.Errorf("got %q in calls at %v", got, calls)
		}
	})
}

func TestOneOfManySinksBatchesItsShareOfABurst(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.add(batches)
		r.setRules(`match: {message: "0$"}`)
		r.options.Sinks[0].QueueBytes = 1 << 20
		for range 199 {
			r.add(batches)
		}
		r.start()
		for _, message := range numbers(1, 1001) {
			r.emit(message)
			time.Sleep(time.Millisecond)
		}
		time.Sleep(100 * time.Millisecond)
		if got, calls := s.got(); len(strings.Fields(got)) != 100 || len(calls) > 11 {
			t.Errorf("%d requests for %q", len(calls), got)
		}
	})
}

func TestOfVersionsThatNeedABatchEachOnlyTheLastWaitsForItToFill(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.add(sinks.Limits{Records: 100})
		r.setRules(`match: {message: "^a"}`)
		for range 199 {
			r.add(batches)
		}
		r.start()
		r.emit(append(numbers(0, 10), "a1", "a2", "a3")...)
		time.Sleep(time.Millisecond)
		s.want(t, "a1 a2")
		time.Sleep(100 * time.Millisecond)
		s.want(t, "a1 a2 a3")
	})
}

func TestALaterVersionWaitsWhileOtherEventsPass(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.add(single)
		s.set(always("a1", errSink))
		r.start()
		r.emit("x1", "a1", "a2", "b1")
		time.Sleep(time.Minute)
		s.want(t, "x1 b1")
		r.wantPosition("1")
		s.set(nil)
		time.Sleep(time.Minute)
		s.want(t, "x1 b1 a1 a2")
		r.wantPosition("4")
	})
}

func TestOnlyTheFailedRecordsOfABatchAreSentAgain(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.add(sinks.Limits{Records: 100})
		s.set(slowly)
		r.start()
		r.emit("x")
		time.Sleep(time.Millisecond)
		r.emit("a", "b", "c")
		answers := []error{sinks.PerRecord{nil}, sinks.PerRecord{nil, errSink, sinks.Reject(errSink)}, nil}
		s.set(func(context.Context, []*event.Record) (err error) {
			err, answers = answers[0], answers[1:]
			return err
		})
		time.Sleep(time.Minute)
		s.want(t, "x a b")
		r.wantPosition("4")
		if r.rejected("invalid") != 1 {
			t.Errorf("%d were rejected", r.rejected("invalid"))
		}
	})
}

func TestABareRefusalRejectsOnlyAfterAnotherWasAccepted(t *testing.T) {
	for _, limits := range []sinks.Limits{single, batches} {
		scenario(t, func(t *testing.T, r *rig) {
			s := r.add(limits)
			s.set(always("", sinks.Refuse(errSink)))
			r.start()
			r.emit("a", "poison", "b")
			time.Sleep(time.Hour)
			if _, calls := s.got(); r.rejected("refused") != 0 || len(calls) > 400 {
				t.Errorf("a sink that refuses everything: %d rejected, in %d calls", r.rejected("refused"), len(calls))
			}
			r.wantPosition("")
			s.set(always("poison", sinks.Refuse(errSink)))
			r.emit("c")
			time.Sleep(time.Minute)
			if got, _ := s.got(); len(got) != len("a b c") || r.rejected("refused") != 1 {
				t.Errorf("got %q, and %d rejected", got, r.rejected("refused"))
			}
			r.wantPosition("4")
		})
	}
}

func TestARecordInFlightWhenAnOutageBeginsIsNoWitnessAgainstAnother(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.add(single)
		r.start()
		r.emit(numbers(0, 10)...)
		time.Sleep(time.Second)
		s.set(func(ctx context.Context, batch []*event.Record) error {
			if batch[0].Message == "slipped in" {
				return slowly(ctx, batch)
			}
			return sinks.Refuse(errSink)
		})
		r.emit("slipped in", "a")
		time.Sleep(time.Minute)
		r.wantPosition("11")
		if r.rejected("refused") != 0 {
			t.Error("a good record was rejected")
		}
	})
}

func TestATooLargeRecordIsCutAndOnlyThenRejected(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.add(batches)
		s.set(func(ctx context.Context, batch []*event.Record) error {
			return errors.Join(always(strings.Repeat("x", 1001), sinks.TooLarge(errSink))(ctx, batch), always("huge", sinks.TooLarge(errSink))(ctx, batch))
		})
		r.start()
		r.emit("a", strings.Repeat("x", 8000), "huge labels", "b")
		time.Sleep(time.Second)
		s.want(t, "a "+strings.Repeat("x", 1000)+" b")
		r.wantPosition("4")
		if r.rejected("too_large") != 1 || !s.accepted[1].Truncated {
			t.Errorf("%d rejected; truncated is %t", r.rejected("too_large"), s.accepted[1].Truncated)
		}
	})
}

func TestRetryAfterIsHonouredWithinReason(t *testing.T) {
	for asked, want := range map[time.Duration]time.Duration{40 * time.Second: 40 * time.Second, 24 * time.Hour: 5 * time.Minute} {
		scenario(t, func(t *testing.T, r *rig) {
			s := r.add(single)
			s.set(always("", sinks.After(asked, errSink)))
			r.start()
			r.emit("a")
			time.Sleep(6 * time.Minute)
			if _, calls := s.got(); calls[1].Sub(calls[0]) != want {
				t.Errorf("asked for %s, retried after %s", asked, calls[1].Sub(calls[0]))
			}
		})
	}
}

func TestAPacedSinkGetsItsBurstAndThenDigests(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s, start := r.add(sinks.Limits{Records: 100, Interval: 15 * time.Second, Burst: 2}), time.Now()
		r.start()
		for _, message := range numbers(0, 29) {
			r.emit(message)
			time.Sleep(time.Second)
		}
		time.Sleep(time.Minute)
		got, calls := s.got()
		for i, want := range []float64{0, 1, 2, 15, 30} {
			if len(calls) != 5 || calls[i].Sub(start).Seconds() != want || got != strings.Join(numbers(0, 29), " ") {
				t.Fatalf("got %q at %v", got, calls)
			}
		}
	})
}

func TestAHungSinkIsSplitOffAndRejoins(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		hung, healthy := r.add(batches), r.add(batches)
		hung.set(hang)
		r.start()
		r.emit(numbers(0, 5000)...)
		time.Sleep(1500 * time.Millisecond)
		healthy.want(t, strings.Join(numbers(0, 5000), " "))
		r.wantWatches(1)
		r.wantPosition("")

		hung.set(nil)
		time.Sleep(time.Minute)
		r.emit("5000")
		hung.want(t, strings.Join(numbers(0, 5001), " "))
		r.wantWatches(1)
		if received := testutil.ToFloat64(r.options.Metrics.Received); received != 5001 {
			t.Errorf("%v Events were counted", received)
		}
	})
}

func TestARefusedEventThatRecursQuicklyDoesNotFillTheQueue(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.add(single)
		s.set(always("poison", sinks.Refuse(errSink)))
		r.start()
		for _, message := range numbers(0, 200) {
			r.emit("poison", "poison", "poison", message)
			time.Sleep(time.Second)
		}
		s.want(t, strings.Join(numbers(0, 200), " "))

		// A record that was in flight together with the refused one is no evidence, so one more must follow.
		r.emit("200")
		time.Sleep(time.Second)
		r.wantPosition("801")
	})
}

func TestARefusedRecordDoesNotTakeEveryRetry(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.add(single)
		s.set(always("a", errSink))
		r.start()
		r.emit("a", "b")
		time.Sleep(time.Minute)
		s.set(func(ctx context.Context, batch []*event.Record) error {
			return errors.Join(always("poison", sinks.Refuse(errSink))(ctx, batch), always("a", errSink)(ctx, batch))
		})
		r.emit("poison")
		time.Sleep(time.Minute)
		s.set(always("poison", sinks.Refuse(errSink)))
		time.Sleep(time.Minute)
		s.want(t, "b a")
		r.wantPosition("3")
	})
}

func TestADeadSinkDoesNotHoldUpOneThatOnlyLooksFailing(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		picky, dead := r.add(batches), r.add(batches)
		picky.set(always("poison", sinks.Refuse(errSink)))
		dead.set(hang)
		r.options.Sinks[0].QueueBytes *= 10
		r.start()
		for range 100 {
			r.emit("poison")
		}
		time.Sleep(time.Hour)
		r.emit("good")
		time.Sleep(time.Minute)
		picky.want(t, "good")
	})
}

func TestHealthySinksOfUnequalSpeedKeepOneWatch(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		fast, slower := r.add(batches), r.add(batches)
		slower.set(func(context.Context, []*event.Record) error {
			time.Sleep(time.Millisecond)
			return nil
		})
		r.start()
		r.emit(numbers(0, 2000)...)
		time.Sleep(900 * time.Millisecond)
		fast.want(t, strings.Join(numbers(0, 2000), " "))
		slower.want(t, strings.Join(numbers(0, 2000), " "))
	})
}

func TestAWaitingRecordHoldsThePositionUntilItsLookupWorks(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.add(batches)
		if err := setting.Decode("rules", []byte("match: {labels: {team: pay}}"), &r.options.Sinks[0].Rules, setting.Options{}); err != nil {
			t.Fatal(err)
		}
		var works atomic.Bool
		r.options.Lookup = func(_ context.Context, record *event.Record) *event.Record {
			return record.With(func(c *event.Record) {
				if c.Enrichment = (&event.Enrichment{ObjectFailed: true}); works.Load() {
					c.Enrichment = &event.Enrichment{Labels: map[string]string{"team": c.Message[:3]}}
				}
			})
		}
		r.emit("pay1", "ops", "pay2")
		for _, record := range r.log {
			record.Enrichment = &event.Enrichment{ObjectFailed: true}
		}
		r.start()
		time.Sleep(time.Hour)
		r.wantPosition("")
		failure, counted := r.pipeline.Progress()["0"].LastError, testutil.ToFloat64(r.options.Metrics.Sink("0").Errors)
		if failure == nil || !failure.Ongoing || !strings.Contains(failure.Message, `about a "Pod" waits`) || counted == 0 {
			t.Errorf("the operator sees %+v, and %v errors", failure, counted)
		}
		works.Store(true)
		time.Sleep(time.Minute)
		s.want(t, "pay1 pay2")
		r.wantPosition("3")
		if r.pipeline.Progress()["0"].LastError.Ongoing {
			t.Error("the sink still counts as failing")
		}
	})
}

func TestShutdownDrainsButNotForADeadSink(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		slow, dead := r.add(sinks.Limits{}), r.add(batches)
		slow.set(slowly)
		dead.set(hang)
		r.start()
		r.emit("a")
		time.Sleep(time.Minute)
		r.emit("b", "c", "d", "e")
		time.Sleep(time.Millisecond)
		start := time.Now()
		r.stop()
		slow.want(t, "a b c d e")
		r.wantPosition("5")
		if time.Since(start) > 5*time.Second {
			t.Errorf("the shutdown took %s", time.Since(start))
		}
	})
}

func TestNothingIsSentWithoutTheLease(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.add(single)
		r.options.MaySend = func() bool { return false }
		r.start()
		r.emit("a")
		time.Sleep(time.Minute)
		s.want(t, "")
		r.wantPosition("")
	})
}

// A stuckSpool has a disk that hangs.
type stuckSpool struct{}

func (stuckSpool) Position(dedupe.Scope) dedupe.Position   { return dedupe.Position{} }
func (stuckSpool) Append(dedupe.Scope, *source.Entry) bool { return false }
func (stuckSpool) KeepsUp(chan<- struct{}) bool            { return false }

func TestASpoolThatHangsIsSplitOff(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.add(batches)
		r.options.Spool = stuckSpool{}
		r.start()
		r.emit(numbers(0, 500)...)
		time.Sleep(1500 * time.Millisecond)
		s.want(t, strings.Join(numbers(0, 500), " "))
		r.wantWatches(1)
	})
}

func TestAWaitForALookupInTheFeedIsLag(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.add(batches)
		due := time.Now()
		r.options.Feed = func(dedupe.Scope) source.Feed {
			return func(ctx context.Context, from dedupe.Position, emit func(*source.Entry) error) error {
				_ = emit(&source.Entry{Waiting: due})
				time.Sleep(time.Minute)
				return r.feed(ctx, from, emit)
			}
		}
		r.emit("a")
		r.start()
		for _, want := range []time.Time{due, {}} {
			time.Sleep(40 * time.Second)
			if got := r.pipeline.Progress()["0"].Waiting; !got.Equal(want) {
				t.Errorf("waiting since %s; want %s", got, want)
			}
		}
	})
}
