package route

import (
	"cmp"
	"errors"
	"math"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/lru"

	"event-exporter/event"
	"event-exporter/internal/setting"
	"event-exporter/internal/story"
)

// Repeats says which records of a recurring Event are sent. The zero value sends all of them.
type Repeats struct {
	set bool
	// every is the least time between two records of one Event.
	every time.Duration
	// byEvent says not to take the Events of a crash loop for one.
	byEvent bool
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

// maxPathBytes fits the path of any container.
const maxPathBytes = 100

// A throttle remembers, for each Event, the last record that was sent.
type throttle struct {
	repeats Repeats

	mu sync.Mutex
	// sent is keyed by an Event's UID, by a crashLoop, or by a recovery.
	sent     *lru.Cache
	sequence uint64
}

type sentVersion struct {
	id       string
	at       time.Time
	sequence uint64
}

// A crashLoop is the terminations of one container in the pods of one revision, which have one reason. Each is an Event of its own.
type crashLoop struct{ owner, revision, container, reason string }

// A recovery is the end of the problem of the subject that it names. What was sent before it no longer counts.
type recovery string

// backOff is the reason of the kubelet's Event about a crash loop, which adds nothing to a termination.
const backOff = "BackOff"

func crashLoopOf(r *event.Record, reason string) crashLoop {
	labels := r.Context().Labels
	revision := cmp.Or(labels[appsv1.DefaultDeploymentUniqueLabelKey], labels[appsv1.ControllerRevisionHashLabelKey])
	return crashLoop{story.OwnerOf(r), revision, strings.Clone(event.Cut(r.InvolvedObject.FieldPath, maxPathBytes)), strings.Clone(reason)}
}

func isCrashBackOff(r *event.Record) bool {
	return r.Reason == backOff && strings.Contains(r.Message, "restarting")
}

func (t *throttle) mayBeRepeat(r *event.Record, writesTerminations bool) bool {
	return r.Occurrences() > 1 || (!t.repeats.byEvent && (story.IsTermination(r) || (writesTerminations && isCrashBackOff(r))))
}

// check reports whether r is a repeat that comes too soon. Otherwise, if r is being sent, it starts a new interval.
func (t *throttle) check(r *event.Record, now time.Time, beingSent bool) (tooSoon bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	isTermination := !t.repeats.byEvent && story.IsTermination(r)
	var key lru.Key = strings.Clone(string(r.UID))
	if isTermination {
		key = crashLoopOf(r, r.Reason)
	}
	if t.wasSent(key, r, now) || (isCrashBackOff(r) && t.wasSent(crashLoopOf(r, backOff), r, now)) {
		return true
	}
	if beingSent {
		t.sent.Add(key, sentVersion{r.ID(), now, t.sequence})
	}
	if beingSent && isTermination {
		t.sent.Add(crashLoopOf(r, backOff), sentVersion{r.ID(), now, t.sequence})
	}
	return false
}

func (t *throttle) wasSent(key lru.Key, r *event.Record, now time.Time) bool {
	value, _ := t.sent.Get(key)
	last, ok := value.(sentVersion)
	if !ok || last.id == r.ID() || now.Sub(last.at) >= t.repeats.every {
		return false
	}
	if last.sequence == t.sequence {
		return true
	}
	value, _ = t.sent.Get(recovery(story.SubjectOf(r)))
	recovered, _ := value.(uint64)
	return recovered <= last.sequence
}

// noteRecovery makes the next problem of r's subject news, however soon it comes.
func (t *throttle) noteRecovery(r *event.Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sequence++
	t.sent.Add(recovery(story.SubjectOf(r)), t.sequence)
}
