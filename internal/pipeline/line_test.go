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
	"event-exporter/internal/pipeline"
	"event-exporter/internal/story"
	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
)

var teamLimits = sinks.Limits{Records: 100_000, Interval: 20 * time.Second, Linger: 20 * time.Second, Burst: 2, Ordered: true, PerTarget: true}

// A chatSink takes a message that ends in an exclamation mark for news, and notes its batches.
type chatSink struct {
	*fakeSink
	now     func() time.Time
	began   time.Time
	batches []string
}

func (*chatSink) IsNews(r *event.Record) bool { return strings.HasSuffix(r.Message, "!") }

func (s *chatSink) Send(ctx context.Context, batch []*event.Record) error {
	err := s.fakeSink.Send(ctx, batch)
	s.rig.mu.Lock()
	defer s.rig.mu.Unlock()
	if err == nil {
		s.batches = append(s.batches, fmt.Sprintf("%9.3f %d from %s", s.now().Sub(s.began).Seconds(), len(batch), batch[0].Message))
	}
	return err
}

func (r *rig) addChat(limits sinks.Limits) *chatSink {
	s := &chatSink{fakeSink: r.add(limits), now: time.Now, began: time.Now()}
	r.options.Sinks[0].Sink, r.options.Sinks[0].QueueBytes = s, 4<<20
	return s
}

func TestATeamInAStormOrInTroubleDelaysNoOther(t *testing.T) {
	down := errors.New("down")
	for name, trouble := range map[string]func(context.Context, []*event.Record) error{
		"storm": nil, "revoked": always("bad", sinks.Doubt(down)), "outage": always("bad", down), "throttled": always("bad", sinks.After(time.Minute, down)),
		"hung": func(_ context.Context, batch []*event.Record) error {
			if !strings.HasPrefix(batch[0].Message, "bad") {
				return nil
			}
			time.Sleep(10 * time.Second)
			return down
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				s := r.addChat(teamLimits)
				s.set(trouble)
				r.start()
				var want []string
				for second := range 300 {
					troubled := []string{fmt.Sprintf("bad%d/%d!", second%20, second)}
					want = append(want, troubled...)
					r.emit(troubled...)
					r.sleep(time.Second)
					if second < 60 || second%4 != 0 {
						continue
					}
					// The digest shows that the others' failures have not made this team's batches small.
					news := []string{fmt.Sprintf("team%d/a", second), fmt.Sprintf("team%d/b", second), fmt.Sprintf("team%d/c!", second)}
					want = append(want, news...)
					r.emit(news...)
					r.sleep(10 * time.Millisecond)
					r.mu.Lock()
					if !slices.ContainsFunc(s.batches, func(b string) bool { return strings.HasSuffix(b, " 3 from "+news[0]) }) {
						t.Errorf("%s waits, or was split: %q", news, s.batches[max(len(s.batches)-5, 0):])
					}
					r.mu.Unlock()
				}
				s.set(nil)
				r.sleep(5 * time.Minute)
				s.wantAll(t, want)
				r.wantParked(0)
			})
		})
	}
}

func TestARehearsalMakesTheBatchesOfALane(t *testing.T) {
	for seed := range uint64(20) {
		scenario(t, func(t *testing.T, r *rig) {
			random, limits := rand.New(rand.NewPCG(seed, 0)), teamLimits
			limits.PerTarget = seed%2 == 0
			live := r.addChat(limits)
			played := &chatSink{fakeSink: &fakeSink{rig: r, limits: limits}, began: live.began}
			rehearsal := pipeline.NewRehearsal(played, 4<<20, live.began)
			played.now = rehearsal.Now
			r.start()
			for n := range 200 {
				r.sleep(time.Duration(10+random.IntN(1<<random.IntN(17)))*time.Millisecond + time.Microsecond)
				message := fmt.Sprintf("team%d/%d%s", random.IntN(3), n, []string{"", "", "!"}[random.IntN(3)])
				r.emit(message)
				rehearsal.Advance(t.Context(), time.Now())
				rehearsal.Add(sinktest.Record(n, message))
			}
			r.sleep(time.Minute)
			rehearsal.Finish(t.Context())
			slices.Sort(live.batches)
			if slices.Sort(played.batches); !slices.Equal(live.batches, played.batches) || len(live.batches) < 20 {
				t.Errorf("seed %d: a lane sent\n%q\nand a rehearsal\n%q", seed, live.batches, played.batches)
			}
		})
	}
}

func TestAStormThatFillsTheWindowDelaysNoOtherTeam(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.addChat(teamLimits)
		r.start()
		want := append(forTarget("storm", 9000), "quiet/1!")
		r.emit(want...)
		r.sleep(10 * time.Second)
		if got, _ := s.got(); !strings.Contains(got, "quiet/1!") {
			t.Error("the quiet team waits")
		}
		r.sleep(time.Minute)
		if s.wantAll(t, want); len(s.batches) > 15 {
			t.Errorf("%d messages", len(s.batches))
		}
	})
}

type tellingSink struct {
	*chatSink
	book story.Book
}

func (s *tellingSink) Book() *story.Book { return &s.book }

func TestARecoveryDoesNotOvertakeItsParkedProblem(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := &tellingSink{chatSink: r.addChat(teamLimits)}
		r.options.Sinks[0].Sink = s
		s.set(always("problem", sinks.Doubt(errors.New("revoked"))))
		r.emit("pay/problem!", "pay/over!", "ads/other!")
		r.log[1].InvolvedObject, r.log[1].Type = r.log[0].InvolvedObject, "Normal"
		r.log[1].Reason, r.log[1].Source.Component = story.Recovered, story.Component
		r.start()
		r.sleep(10 * time.Minute)
		r.restart()
		r.sleep(10 * time.Minute)
		s.want(t, "ads/other!")
		s.set(nil)
		r.sleep(10 * time.Minute)
		s.want(t, "ads/other! pay/problem! pay/over!")
	})
}

func TestARehearsalSurvivesARecordFromTheYearOne(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		played := &chatSink{fakeSink: &fakeSink{rig: r, limits: teamLimits}}
		rehearsal := pipeline.NewRehearsal(played, 4<<20, time.Time{})
		played.now = rehearsal.Now
		r.start()
		rehearsal.Add(sinktest.Record(0, "a/early"))
		for n := range 50 {
			rehearsal.Advance(t.Context(), time.Now())
			rehearsal.Add(sinktest.Record(n, "a/now"))
		}
		if rehearsal.Finish(t.Context()); len(played.batches) != 2 {
			t.Errorf("got %q", played.batches)
		}
	})
}
