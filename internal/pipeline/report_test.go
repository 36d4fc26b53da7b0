package pipeline_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/sinks"
	"event-exporter/source"
)

func TestABatchLingersButIsNotLate(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sink := r.add(sinks.Limits{Records: 100, Linger: time.Minute, AnyOrder: true})
		r.start()
		for range 2 {
			r.emit("a1")
			time.Sleep(59 * time.Second)
			r.emit("a2", "b")
			before, calls := sink.got()
			if waiting := r.pipeline.Progress()["0"].Waiting; !waiting.IsZero() {
				t.Errorf("a lingering record is late since %s", waiting)
			}
			time.Sleep(time.Second)
			if got, after := sink.got(); len(after) != len(calls)+1 || got[len(got)-7:] != "a1 a2 b" {
				t.Errorf("the sink had %q, and then %q after %d calls", before, got, len(after))
			}
			time.Sleep(time.Hour)
		}
	})
}

func TestAHalfFullQueueAndAShutdownEndTheLinger(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sink := r.add(sinks.Limits{Records: 1000, Linger: time.Hour})
		r.start()
		r.emit(numbers(0, 200)...)
		time.Sleep(time.Second)
		if _, calls := sink.got(); len(sink.accepted) < 180 || len(calls) > 12 {
			t.Errorf("%d records in %d calls", len(sink.accepted), len(calls))
		}
		r.emit("last")
		synctest.Wait()
		r.stop()
		r.wantPosition("201")
	})
}

func TestALingeringSinkIsNotHeldUpByADeadOne(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		lingering, dead := r.add(sinks.Limits{Records: 1000, Linger: time.Minute}), r.add(sinks.Limits{})
		r.options.Sinks[0].QueueBytes *= 100
		dead.set(always("", errSink))
		r.start()
		r.emit(numbers(0, 200)...)
		time.Sleep(time.Minute + time.Second)
		if _, calls := lingering.got(); len(lingering.accepted) != 200 || len(calls) != 1 {
			t.Errorf("%d records in %d calls", len(lingering.accepted), len(calls))
		}
	})
}

// A coveringSink keeps the reports that it is given, unless err is set.
type coveringSink struct {
	*fakeSink
	err     error
	reports []sinks.Coverage
}

func (r *rig) addCovering() *coveringSink {
	s := &coveringSink{fakeSink: r.add(sinks.Limits{Records: 100})}
	r.options.Sinks[len(r.options.Sinks)-1].Sink = s
	return s
}

func (s *coveringSink) Cover(_ context.Context, c sinks.Coverage) (string, error) {
	s.rig.mu.Lock()
	defer s.rig.mu.Unlock()
	if s.err != nil {
		return "", s.err
	}
	s.reports = append(s.reports, c)
	return fmt.Sprint("report ", len(s.reports)), nil
}

func (s *coveringSink) reported() []sinks.Coverage {
	s.rig.mu.Lock()
	defer s.rig.mu.Unlock()
	return slices.Clone(s.reports)
}

func (s *coveringSink) fail(err error) {
	s.rig.mu.Lock()
	defer s.rig.mu.Unlock()
	s.err = err
}

func TestTheCheckpointWaitsForTheReportThatAccountsForARecord(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sink := r.addCovering()
		sink.set(always("bad", sinks.Reject(errSink)))
		r.options.Sinks[0].GiveUpAfter = time.Second
		r.options.Sinks[0].Stored.Covered = checkpoint.Covered{Mark: "of the last leader", Through: time.Now()}
		r.start()
		r.emit("a")
		r.wantPosition("1")

		sink.fail(errSink)
		r.emit("bad", "c")
		time.Sleep(time.Minute)
		sink.want(t, "a c")
		r.wantPosition("1")
		if stored := r.pipeline.Progress()["0"]; stored.Covered.Mark != "report 1" || !stored.LastError.Ongoing {
			t.Errorf("stored %+v", stored)
		}

		sink.fail(nil)
		time.Sleep(time.Minute)
		r.wantPosition("3")
		var previous []string
		for _, report := range sink.reported() {
			previous = append(previous, fmt.Sprint(report.Previous, ", lost ", report.GivenUp))
		}
		stored := r.pipeline.Progress()["0"]
		if !slices.Equal(previous, []string{"of the last leader, lost 0", "report 1, lost 1"}) || stored.Covered.Mark != "report 2" || stored.LastError.Ongoing {
			t.Errorf("the reports follow %q; stored %+v", previous, stored)
		}
	})
}

func TestADeadLettersReportsCoverNoTime(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sink := r.add(sinks.Limits{})
		sink.set(always("bad", sinks.Reject(errSink)))
		deadLetter := &coveringSink{fakeSink: &fakeSink{rig: r}}
		r.options.Sinks[0].DeadLetter = deadLetter
		r.start()
		r.emit("bad", "a")
		time.Sleep(time.Hour)
		deadLetter.want(t, "bad")
		if reports := deadLetter.reported(); len(reports) != 1 || !reports[0].Through.IsZero() {
			t.Errorf("got %+v", reports)
		}
	})
}

func TestReportsNameTheEarlierFilterUntilTheyPassTheRestart(t *testing.T) {
	const ofNoFilter = "e3b0c44298fc1c14"
	for stored, wantChanged := range map[string]bool{ofNoFilter: false, "another": true} {
		scenario(t, func(t *testing.T, r *rig) {
			sink := r.addCovering()
			r.options.Sinks[0].Stored.Covered = checkpoint.Covered{Mark: "last", Through: time.Now().Add(-time.Hour), Filter: stored}
			r.provesTime = true
			r.start()
			for range 3 {
				time.Sleep(time.Minute)
				r.emit("a")
			}
			time.Sleep(time.Minute)
			reports := sink.reported()
			first, last := reports[0].Filter, reports[len(reports)-1].Filter
			if digest := r.pipeline.Progress()["0"].Covered.Filter; (len(first) == 1) != wantChanged || len(last) != 0 || digest != ofNoFilter {
				t.Errorf("after the filter %q, the reports name %q and then %q, and the digest is %q", stored, first, last, digest)
			}
		})
	}
}

func TestReportsCoverNoTimeBeforeTheFirstList(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sink, entries := r.addCovering(), r.entries
		r.options.Sinks[0].Stored.Positions[0].CaughtUp = time.Now()
		r.start()
		time.Sleep(time.Second)
		listed := time.Now()
		entries <- &source.Entry{Listed: true, Snapshot: listed}
		time.Sleep(time.Second)
		frame := frameAt(1, "a", time.Now())
		frame.Position.CaughtUp = time.Now()
		entries <- frame
		time.Sleep(time.Minute)
		reports := sink.reported()
		if last := reports[len(reports)-1]; !last.From.Equal(listed) || !last.Through.Equal(frame.Position.CaughtUp) {
			t.Errorf("after a list at %s, the reports are %+v", listed, reports)
		}
	})
}
