package enrich

// A kind that an aggregated API server serves can hang while all others answer.
// This file keeps the lookups of such a kind out of the others' way.

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/utils/lru"
)

const (
	// patience is how long a feed waits for one answer, with its later records behind it.
	patience = 2 * time.Second
	// A kind that has timed out timeoutsBeforeRest times in a row is not asked about for restTime.
	timeoutsBeforeRest = 3
	restTime           = 30 * time.Second
	maxTroubledKinds   = 1000
)

var (
	errSlow    = errors.New("the API server is slow to answer")
	errResting = errors.New("lookups of this kind keep timing out")
)

// kindHealth remembers the kinds whose last lookups were slow.
type kindHealth struct {
	mu       sync.Mutex
	troubled *lru.Cache
	log      zerolog.Logger
}

type kindTrouble struct {
	timeouts int
	until    time.Time
}

func (h *kindHealth) trouble(kind string) (t kindTrouble, current bool) {
	value, _ := h.troubled.Get(kind)
	t, _ = value.(kindTrouble)
	if time.Now().Before(t.until) {
		return t, true
	}
	return kindTrouble{}, false
}

// check returns the reason not to ask about a kind now, if there is one.
func (h *kindHealth) check(kind string, impatient bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch t, current := h.trouble(kind); {
	case t.timeouts >= timeoutsBeforeRest:
		return errResting
	case current && impatient:
		return errSlow
	default:
		return nil
	}
}

// note takes how a request went. It reports whether the kind begins a rest.
func (h *kindHealth) note(kind string, took time.Duration, err error) (rests bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t, _ := h.trouble(kind)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		t.timeouts++
	case errors.Is(err, context.Canceled):
		return false
	case errors.Is(err, errSlow), errors.Is(err, errSilent):
	case took >= patience:
		t.timeouts = 0
	default:
		h.troubled.Remove(kind)
		return false
	}
	t.until = time.Now().Add(restTime)
	h.troubled.Add(kind, t)
	return t.timeouts == timeoutsBeforeRest
}

// ask makes a request about a kind, unless the kind is in trouble by the time that the request's turn has come.
func (s *search) ask(apiVersion, kind string, r request, decode decoder) error {
	key, skip := apiVersion+"\n"+kind, r.skip
	if err := s.health.check(key, s.impatient); err != nil {
		return err
	}
	r.skip = func() error {
		if err := s.health.check(key, s.impatient); err != nil || skip == nil {
			return err
		}
		return skip()
	}
	r.ended = func(took time.Duration, err error) {
		if s.health.note(key, took, err) {
			s.health.log.Warn().Str("kind", kind).Msgf("lookups of this kind keep timing out, so none is made for %s; its records go on unenriched", restTime)
		}
	}
	if s.impatient {
		r.patience = patience
	}
	return s.client.get(s.ctx, r, decode)
}
