package rig

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Fault is trouble that lasts until it is lifted. One that never fired fails its test.
type Fault struct {
	match  Match
	action Action
	fired  atomic.Int64
	lifted chan struct{}
	once   sync.Once
}

type faultKey struct{}

func newFault(t TB, name string) *Fault {
	f := &Fault{lifted: make(chan struct{})}
	t.Cleanup(func() {
		f.Lift()
		if f.Fired() == 0 && !t.Failed() {
			t.Errorf("a fault never fired: %s", name)
		}
	})
	return f
}

// Fired returns how often the fault has struck.
func (f *Fault) Fired() int { return int(f.fired.Load()) }

// WaitFired waits until the fault has struck n times.
func (f *Fault) WaitFired(t TB, n int) {
	t.Helper()
	Eventually(t, fmt.Sprintf("the fault to fire %d times", n), func() bool { return f.Fired() >= n })
}

// Lift ends the fault.
func (f *Fault) Lift() { f.once.Do(func() { close(f.lifted) }) }

func (f *Fault) isLifted() bool {
	select {
	case <-f.lifted:
		return true
	default:
		return false
	}
}

// A Match picks requests.
type Match func(Request) bool

// Is matches a verb on a resource. An empty string matches any.
func Is(verb, resource string) Match {
	return func(r Request) bool {
		return (verb == "" || verb == r.Verb) && (resource == "" || resource == r.Resource)
	}
}

// An Action handles a request in the API server's place. It may pass the request on to upstream.
type Action func(w http.ResponseWriter, r *http.Request, upstream http.Handler)

// Inject applies action to the requests that match, from now until the fault
// is lifted. The oldest fault that matches a request gets it.
func (p *Proxy) Inject(t TB, match Match, action Action) *Fault {
	f := newFault(t, "Proxy.Inject")
	f.match, f.action = match, action
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, f)
	return f
}

// Blackhole kills every open connection, and every new one until the fault is
// lifted, as a lost route does: bytes vanish and nothing is closed. A dead
// connection never recovers.
func (p *Proxy) Blackhole(t TB) *Fault {
	f := newFault(t, "Proxy.Blackhole")
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dead = f
	for _, c := range p.conns {
		c.dead.Store(f)
	}
	return f
}

// HoldWatches keeps back the frames of every watch, open or new, and releases
// them when the fault is lifted. Other requests pass.
func (p *Proxy) HoldWatches(t TB) *Fault {
	f := newFault(t, "Proxy.HoldWatches")
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held = f
	return f
}

// Status answers as the API server does when it fails with code.
func Status(code int) Action { return StatusRetryAfter(code, 0) }

// StatusRetryAfter is [Status] with a Retry-After header.
func StatusRetryAfter(code, seconds int) Action {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		status := apierrors.NewGenericServerResponse(code, r.Method, schema.GroupResource{}, "", "injected fault", seconds, false).Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		if seconds > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(seconds))
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(status)
	}
}

// Cut closes the request's connection without an answer.
func Cut(_ http.ResponseWriter, r *http.Request, _ http.Handler) { _ = connOf(r).Close() }

// Hang keeps the request waiting, and passes it on when the fault is lifted.
func Hang(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
	if f, ok := r.Context().Value(faultKey{}).(*Fault); ok {
		select {
		case <-f.lifted:
			upstream.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}
}

// Silence answers 200, and then says nothing until the client gives up.
func Silence(w http.ResponseWriter, r *http.Request, _ http.Handler) {
	w.Header().Set("Content-Type", "application/vnd.kubernetes.protobuf;stream=watch")
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}
