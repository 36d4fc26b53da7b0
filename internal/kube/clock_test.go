package kube

import (
	"math/rand/v2"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

type datedServer struct {
	ahead  time.Duration
	random *rand.Rand
}

func (s *datedServer) RoundTrip(*http.Request) (*http.Response, error) {
	time.Sleep(time.Duration(s.random.Int64N(int64(20 * time.Millisecond))))
	date := time.Now().Add(s.ahead).UTC().Format(http.TimeFormat)
	time.Sleep(time.Duration(s.random.Int64N(int64(20 * time.Millisecond))))
	return &http.Response{Header: http.Header{"Date": {date}}, Body: http.NoBody}, nil
}

func TestTheClockIsNeverAheadOfTheServerAndGetsClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock Clock
		server := &datedServer{random: rand.New(rand.NewPCG(1, 2))}
		for _, server.ahead = range []time.Duration{-10*time.Minute - 300*time.Millisecond, time.Hour + 700*time.Millisecond, 0} {
			var behind time.Duration
			for range 100 {
				asked := time.Now().Add(server.ahead)
				answer, _ := clock.Observe(server).RoundTrip(new(http.Request))
				_ = answer.Body.Close()
				behind = time.Now().Add(server.ahead).Sub(clock.Now())
				if behind < 0 || behind > 1020*time.Millisecond || !clock.Latest().After(asked) {
					t.Fatalf("with the server %s ahead, the clock is %s behind it", server.ahead, behind)
				}
				time.Sleep(370 * time.Millisecond)
			}
			if behind > 100*time.Millisecond {
				t.Errorf("after 100 answers, the clock is %s behind", behind)
			}
		}
	})
}
