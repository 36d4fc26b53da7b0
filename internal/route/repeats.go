package route

import (
	"errors"
	"math"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"event-exporter/event"
	"event-exporter/internal/setting"
)

// Repeats says which records of a recurring Event are sent. The zero value sends all of them.
type Repeats struct {
	set bool
	// every is the least time between two records of one Event.
	every time.Duration
}

// never is the interval of "repeats: first".
const never = time.Duration(math.MaxInt64)

// UnmarshalText reads all, first or a duration.
func (r *Repeats) UnmarshalText(text []byte) (err error) {
	*r = Repeats{set: true}
	switch word := strings.TrimSpace(string(text)); strings.ToLower(word) {
	case "all":
	case "first":
		r.every = never
	default:
		r.every, err = setting.ParseDuration(word)
	}
	if err != nil {
		return errors.New("want all, first, or a duration with its unit, such as 10m or 1h")
	}
	return nil
}

// Interval is the least time between two records of one Event.
func (r Repeats) Interval() time.Duration { return r.every }

func (r Repeats) String() string {
	switch r.every {
	case 0:
		return "all"
	case never:
		return "first"
	}
	return r.every.String()
}

// maxThrottled is how many Events a sink remembers, at about 250 bytes each. A forgotten Event is sent again, which is safe.
const maxThrottled = 20_000

// A throttle remembers, for each Event, the last record that was sent.
type throttle struct {
	repeats Repeats

	mu   sync.Mutex
	sent *lru.Cache
}

type sentVersion struct {
	version string
	at      time.Time
}

// check reports whether r is a repeat that comes too soon. Otherwise, if r is being sent, it starts a new interval.
func (t *throttle) check(r *event.Record, now time.Time, beingSent bool) (tooSoon bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	value, _ := t.sent.Get(string(r.UID))
	if last, ok := value.(sentVersion); ok && last.version != r.ResourceVersion && now.Sub(last.at) < t.repeats.every {
		return true
	}
	if beingSent {
		t.sent.Add(strings.Clone(string(r.UID)), sentVersion{strings.Clone(r.ResourceVersion), now})
	}
	return false
}
