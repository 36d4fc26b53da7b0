package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/sinks"
)

const giveUpAfter = 5 * time.Minute

var errDoubt = sinks.Doubt(errSink)

// addImpatient adds a sink that gives records up after a time.
func (r *rig) addImpatient(limits sinks.Limits) *fakeSink {
	s := r.add(limits)
	r.options.Sinks[0].GiveUpAfter = giveUpAfter
	return s
}

func forTarget(target string, n int) (messages []string) {
	for i := range n {
		messages = append(messages, fmt.Sprint(target, "/", i))
	}
	return messages
}

// wantAll is want in any order.
func (s *fakeSink) wantAll(t *testing.T, want []string) {
	t.Helper()
	if got, _ := s.got(); !slices.Equal(slices.Sorted(strings.FieldsSeq(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("the sink has %d records: %.200q; want %d", len(strings.Fields(got)), got, len(want))
	}
}

func (r *rig) wantRejected(want int) {
	r.t.Helper()
	if got := r.rejected("refused"); got != want {
		r.t.Errorf("%d records were given up; want %d", got, want)
	}
}

func TestARecordIsGivenUpAfterItsTimeAndNoSooner(t *testing.T) {
	for _, limits := range []sinks.Limits{single, batches} {
		scenario(t, func(t *testing.T, r *rig) {
			s := r.addImpatient(limits)
			s.set(always("poison", errDoubt))
			r.emit("poison")
			r.emit(numbers(0, 30)...)
			r.start()
			time.Sleep(time.Second)
			s.wantAll(t, numbers(0, 30))
			time.Sleep(giveUpAfter - time.Second)
			r.wantPosition("")
			time.Sleep(20 * time.Second)
			r.wantPosition("31")
			r.wantRejected(1)
			r.wantFailing(false)
		})
	}
}

func TestARecordThatOnlyMeetsOutagesIsParkedAndNeverGivenUp(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.addImpatient(batches)
		s.set(always("poison", errSink))
		r.emit("poison")
		r.start()
		for _, message := range numbers(0, 100) {
			r.emit(message)
			time.Sleep(5 * time.Second)
		}
		time.Sleep(time.Minute)
		s.wantAll(t, numbers(0, 100))
		r.wantRejected(0)
		r.wantPosition("")
	})
}

func TestNothingIsGivenUpWhileTheSinkAcceptsNothing(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.addImpatient(single)
		s.set(always("unlucky", errDoubt))
		r.start()
		r.emit("unlucky", "a")
		time.Sleep(time.Minute) // it has failed again by now
		s.set(always("", errDoubt))
		r.emit(numbers(0, 100)...)
		time.Sleep(time.Hour)
		s.set(nil)
		time.Sleep(time.Minute)
		s.wantAll(t, append(numbers(0, 100), "unlucky", "a"))
	})
}

func TestAFlakySinkLosesNothingThoughItsWindowIsFull(t *testing.T) {
	for seed := range uint64(20) {
		scenario(t, func(t *testing.T, r *rig) {
			s, random := r.add(sinks.Limits{}), rand.New(rand.NewPCG(seed, 0))
			r.options.Sinks[0].GiveUpAfter, r.options.Sinks[0].QueueBytes = 10*time.Second, 20_000
			s.set(func(context.Context, []*event.Record) error {
				if random.IntN(2) == 0 {
					return errDoubt
				}
				return nil
			})
			r.emit(numbers(0, 300)...)
			r.start()
			time.Sleep(10 * time.Minute)
			s.wantAll(t, numbers(0, 300))
		})
	}
}

func TestADeadLetterGetsTheWholeRecordAndItsRefusalIsALoss(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s, letters := r.addImpatient(single), &fakeSink{rig: r}
		r.options.Sinks[0].DeadLetter = letters
		s.set(func(ctx context.Context, batch []*event.Record) error {
			return errors.Join(always("x", sinks.TooLarge(errSink))(ctx, batch), always("bad", sinks.Reject(errSink))(ctx, batch))
		})
		letters.set(always("", errSink))
		long := strings.Repeat("x", 1000)
		r.emit(long, "bad")
		r.start()
		r.sleep(time.Second)
		r.emit("a")
		r.sleep(time.Minute)
		r.wantParked(2)
		r.wantPosition("")

		letters.set(always("bad", sinks.Reject(errSink)))
		r.sleep(time.Minute)
		r.emit("x")
		r.sleep(time.Second)
		r.emit("b")
		r.sleep(time.Hour)
		r.wantPosition("5")
		letters.want(t, long+" x")
		if why := letters.accepted[0].Rejected; *why != (event.Rejection{Sink: "0", Reason: "too_large", Error: "no"}) || r.rejected("invalid") != 1 || r.rejected("too_large") != 0 {
			t.Errorf("the dead letter says %+v, and %d count as invalid", why, r.rejected("invalid"))
		}
	})
}

func TestATargetThatWasRepairedLongAgoLosesNothingInABurst(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.addImpatient(single)
		s.set(always("team/", errDoubt))
		r.start()
		r.emit(forTarget("team", 10)...)
		time.Sleep(time.Second)
		r.emit("a")
		time.Sleep(2 * giveUpAfter)
		r.wantRejected(10)
		s.set(nil)
		time.Sleep(24 * time.Hour)
		r.emit(forTarget("team", 500)...)
		time.Sleep(time.Minute)
		s.wantAll(t, append(forTarget("team", 500), "a"))
	})
}

func TestAnOutageBetweenTwoFlakyTimesCostsNothing(t *testing.T) {
	for seed := range uint64(30) {
		scenario(t, func(t *testing.T, r *rig) {
			s, random := r.addImpatient(sinks.Limits{}), rand.New(rand.NewPCG(seed, 0))
			r.start()
			next := 0
			for _, percent := range []int{50, 100, 50} {
				s.set(func(context.Context, []*event.Record) error {
					if random.IntN(100) < percent {
						return errDoubt
					}
					return nil
				})
				for range 30 {
					r.emit(fmt.Sprint(next))
					next++
					time.Sleep(map[int]time.Duration{50: 200 * time.Millisecond, 100: 20 * time.Second}[percent])
				}
			}
			time.Sleep(time.Hour)
			s.wantAll(t, numbers(0, next))
		})
	}
}
