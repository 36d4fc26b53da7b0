package observe

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/event"
	"event-exporter/internal/kube"
	"event-exporter/internal/story"
)

const (
	// writers is how many lines may have a write in flight, so that a namespace whose admission webhook hangs does not stop the rest.
	writers        = 4
	maxAnswerBytes = 64 << 10
	// maxNameBytes leaves room for the id, within the 253 bytes of an Event's name.
	maxNameBytes = 236
)

var errNameTaken = errors.New("someone else has created an Event under the name of the exporter's; writing it under another name")

// A draft is an Event to write.
type draft struct {
	// id ends the Event's name. It is the same in every attempt and every release.
	id                    uint64
	object                corev1.ObjectReference
	reason, message, node string
	isWarning             bool
	at                    time.Time
	counter               prometheus.Counter
	// done, if set, is called with the lock once the Event is written or refused. It reports whether the notice has another Event.
	done func() (more bool)
}

func idOf(uid, reason string, number int64) uint64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%d", uid, reason, number))
	return binary.BigEndian.Uint64(sum[:])
}

func referenceTo(subject, uid string) corev1.ObjectReference {
	namespace, kind, name := story.Parts(subject)
	return corev1.ObjectReference{APIVersion: resourceOf(kind).apiVersion, Kind: kind, Namespace: namespace, Name: name, UID: types.UID(uid)}
}

func (d *draft) event(namespace string, salt uint64) *corev1.Event {
	at := metav1.NewTime(d.at)
	e := &corev1.Event{
		TypeMeta:       metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("%s.%016x", strings.TrimRight(event.Cut(d.object.Name, maxNameBytes), ".-"), d.id^salt)},
		InvolvedObject: d.object, Type: corev1.EventTypeNormal, Reason: d.reason, Message: d.message, Count: 1, FirstTimestamp: at, LastTimestamp: at,
		Source: corev1.EventSource{Component: story.Component, Host: d.node}, ReportingController: story.Component,
	}
	if d.isWarning {
		e.Type = corev1.EventTypeWarning
	}
	return e
}

// startWriters lets the lines take turns, at a limited rate, until ctx ends and the queue is shut down.
func (o *Observer) startWriters(ctx context.Context, running *sync.WaitGroup) {
	limiter := rate.NewLimiter(rate.Limit(o.Terminations.QPS), 1)
	// What a turn reads first takes more or less time, which would bunch the writes.
	o.writes = rate.NewLimiter(limiter.Limit(), 1)
	for range writers {
		running.Go(func() {
			for {
				l, shutDown := o.turns.Get()
				if shutDown || limiter.Wait(ctx) != nil {
					return
				}
				if n := o.first(l); n != nil {
					o.takeTurn(ctx, n)
				}
				o.turns.Done(l)
			}
		})
	}
}

func (o *Observer) takeTurn(ctx context.Context, n *notice) {
	d, err := n.draft(ctx, o, n)
	if d != nil {
		err = o.write(ctx, n, d)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case errors.Is(err, errNameTaken):
		o.droppedLog.Warn().Str("namespace", n.namespace).Stringer("what", n.happening).Msg(err.Error())
		n.salt, n.tries = rand.Uint64(), 0 //nolint:gosec // the runtime seeds it, and no tenant sees another output
		o.endTurn(n.line, false)
		return
	case d != nil && isFinal(err):
		o.countDropped(n, droppedRefused, err)
	case err != nil:
		if ctx.Err() == nil {
			o.Metrics.Errors.Inc()
			o.retryLog.Warn().Err(err).Stringer("what", n.happening).Msg("cannot write an Event; retrying")
		}
		seconds, _ := apierrors.SuggestsClientDelay(err)
		o.retryLater(n, time.Duration(seconds)*time.Second)
		return
	case d != nil:
		o.noteWritten(d.id)
	}
	n.salt, n.tries = 0, 0
	o.endTurn(n.line, d == nil || d.done == nil || !d.done())
}

// isFinal reports whether the Event is invalid, or its namespace is gone or going.
func isFinal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.ReasonForError(err) == "NotFound" || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// write returns nil if the Event exists, or has existed.
func (o *Observer) write(ctx context.Context, n *notice, d *draft) error {
	o.mu.Lock()
	isWritten := slices.Contains(o.written, d.id)
	o.mu.Unlock()
	if isWritten {
		return nil
	}
	e := d.event(n.namespace, n.salt)
	err := o.create(ctx, e)
	if apierrors.IsAlreadyExists(err) {
		return o.checkIsOwn(ctx, n, e)
	}
	if err != nil {
		return kube.Explain(err, "create", "events", n.namespace)
	}
	d.counter.Inc()
	return nil
}

func (o *Observer) create(ctx context.Context, e *corev1.Event) error {
	body, err := json.Marshal(e)
	if err := cmp.Or(err, o.writes.Wait(ctx)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	answer, err := o.API.CallJSON(ctx, http.MethodPost, o.API.Core.Post().Namespace(e.Namespace).Resource("events").URL(), body)
	if err != nil {
		return err
	}
	defer answer.Close()
	_, _ = io.CopyN(io.Discard, answer, maxAnswerBytes) // reading to the end lets the connection be reused
	return nil
}

// checkIsOwn reads the Event that has e's name. A tenant can work the name out, and would hide e by taking it first.
//
// An Event that says the same as e hides nothing, whoever wrote it. An earlier attempt may have worded e otherwise, so
// another message passes too, but only if the server dates the Event to a time when such an attempt could have been made.
func (o *Observer) checkIsOwn(ctx context.Context, n *notice, e *corev1.Event) error {
	result := errNameTaken
	query := metav1.ListOptions{FieldSelector: "metadata.name=" + e.Name}
	_, err := list(ctx, o, resourceOf("Event"), e.Namespace, query, func(found *corev1.Event) {
		created := found.CreationTimestamp.Time
		mayBeOwn := !created.Before(e.FirstTimestamp.Add(-time.Second)) && (n.tries > 0 || !created.After(o.began.Add(time.Second)))
		if found.Type == e.Type && found.Reason == e.Reason && found.InvolvedObject == e.InvolvedObject && found.Source == e.Source &&
			(mayBeOwn || (found.Message == e.Message && found.LastTimestamp.Unix() == e.LastTimestamp.Unix())) {
			result = nil
		}
	})
	if err != nil {
		return kube.Explain(err, "list", "events", e.Namespace)
	}
	return result
}
