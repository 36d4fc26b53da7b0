package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"event-exporter/event"
	"event-exporter/internal/backoff"
)

// A receiver is one sink's webhook, its place in the config, and what has reached it.
type receiver struct {
	host, name, renamedFrom string
	format                  string
	concurrency, queueBytes int
	warningsOnly, fromNow   bool
	paced                   bool
	added                   time.Time
	// templated puts the namespace into its URL, and byLabel gives it a rule on labels.
	templated, byLabel, hasDeadLetter bool
	poisonStatus                      int

	fault string
	// faulted says that it has had a fault, and troubles when.
	faulted  bool
	troubles []*period
	flaps    int
	// partTroubles are the times in which its target deadNamespace, or its dead letter, failed.
	partTroubles               []*period
	targetDead, deadLetterDown bool
	refusedAlone               []*delivery
	deadLetterRefusals         int
	targetStatus               int
	targetDeaths               []time.Time
	refusedAtTarget            map[*version]bool

	requests                []time.Time
	deliveries, deadLetters []*delivery
	gaps                    []gap
	// excuses are the lists that were served while its stored position was out of etcd's history.
	excuses []excuse
}

type delivery struct {
	version *version
	time    time.Time
	// mayRepeat says that the promise allows it to come again.
	mayRepeat bool
}

type gap struct {
	from, to, told time.Time
	cause          event.GapCause
}

func (g gap) String() string { return clock(g.from) + " to " + clock(g.to) }

type line struct {
	Message  string
	Gap      *event.Gap
	Rejected *event.Rejection
	// The times are read to see that they are RFC 3339.
	Timestamp     time.Time `json:"@timestamp"`
	LastTimestamp time.Time
}

const deadLetterPath = "/dead/letters"

func (w *world) serveSink(p *process, r *http.Request) (*http.Response, error) {
	var lines []line
	for decoder := json.NewDecoder(r.Body); ; {
		var l line
		if err := decoder.Decode(&l); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		lines = append(lines, l)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	to := w.receivers[slices.IndexFunc(w.receivers, func(to *receiver) bool { return to.host == r.URL.Host })]
	fault := to.fault
	if p.dead {
		return nil, errRefused
	}
	if r.URL.Path == deadLetterPath {
		return w.serveDeadLetter(to, lines[0]), nil
	}
	w.fired["sink "+fault]++
	if os.Getenv("SIM_REQUESTS") != "" {
		var serials []string
		for _, l := range lines {
			serials = append(serials, event.Cut(l.Message, 7))
		}
		w.tell("    %s%s %q gets %s", to.host, r.URL.Path, fault, serials)
	}
	w.fired["paced"] += count(to.paced)
	to.requests = append(to.requests, time.Now())
	wait := func(d time.Duration) (err error) {
		w.unlocked(func() { err = backoff.Sleep(r.Context(), d) })
		return err
	}
	// Requests overtake each other.
	latency := time.Millisecond + time.Duration(len(lines[0].Message)*int(lines[0].Message[len(lines[0].Message)-1])%5)*time.Millisecond
	switch to.flaps++; {
	case fault == "hang":
		return nil, wait(time.Hour)
	case fault == "503", fault == "flap" && to.flaps%3 != 0:
		return answer(http.StatusServiceUnavailable, nil), nil
	case fault == "400", fault == "403", fault == "404", fault == "500":
		code, _ := strconv.Atoi(fault)
		if len(lines) == 1 && lines[0].Gap == nil {
			to.refusedAlone = append(to.refusedAlone, &delivery{version: w.versionOf(lines[0]), time: time.Now()})
		}
		return answer(code, nil), nil
	case fault == "random 500" && rand.NewPCG(uint64(to.flaps), uint64(len(w.etcd.all))).Uint64()%2 == 0:
		return answer(http.StatusInternalServerError, nil), nil
	case to.targetDead && r.URL.Path == "/"+deadNamespace:
		w.fired[fmt.Sprint("target ", to.targetStatus)]++
		for _, l := range lines {
			if l.Gap == nil && to.targetStatus == http.StatusNotFound {
				to.refusedAtTarget[w.versionOf(l)] = true
			}
		}
		return answer(to.targetStatus, nil), nil
	case fault == "429":
		response := answer(http.StatusTooManyRequests, nil)
		response.Header.Set("Retry-After", "3")
		return response, nil
	case fault == "slow":
		latency *= 60
	}
	if err := wait(latency); err != nil || p.dead {
		return nil, errRefused
	}
	if !w.mended && slices.ContainsFunc(lines, func(l line) bool { return l.Gap == nil && w.versionOf(l).poison }) {
		w.fired[fmt.Sprint("poison ", to.poisonStatus)]++
		return answer(to.poisonStatus, nil), nil
	}
	lost := fault == "lose answers"
	for _, l := range lines {
		if l.Gap != nil {
			to.gaps = append(to.gaps, gap{l.Gap.From, l.Gap.To, time.Now(), l.Gap.Cause})
		} else {
			to.deliveries = append(to.deliveries, &delivery{version: w.versionOf(l), time: time.Now(), mayRepeat: lost})
		}
	}
	if lost {
		return nil, io.ErrUnexpectedEOF
	}
	return answer(http.StatusOK, nil), nil
}

func (w *world) serveDeadLetter(to *receiver, l line) *http.Response {
	if to.deadLetterDown || to.deadLetterRefusals > 0 {
		to.deadLetterRefusals--
		w.fired["dead letter down"]++
		if l.Gap == nil {
			w.judgeStillOwed(to, w.versionOf(l))
		}
		return answer(http.StatusServiceUnavailable, nil)
	}
	if l.Rejected == nil || l.Rejected.Reason != "refused" {
		w.t.Errorf("%s got the dead letter %+v", to.host, l)
	}
	if l.Gap == nil {
		w.fired["dead letter"]++
		to.deadLetters = append(to.deadLetters, &delivery{version: w.versionOf(l), time: time.Now()})
	}
	return answer(http.StatusOK, nil)
}

func (w *world) versionOf(l line) *version {
	serial, _ := strconv.Atoi(l.Message)
	return w.etcd.all[serial]
}
