package observe

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"event-exporter/internal/kube"
)

const (
	// writers is how many namespaces may have a write in flight, so that one whose admission webhook hangs does not stop the rest.
	writers        = 4
	maxAnswerBytes = 64 << 10
)

// A writer turns the queue's terminations into Events, at a limited rate.
type writer struct {
	*Options
	queue      *queue
	limiter    *rate.Limiter
	sampledLog zerolog.Logger
}

func newWriter(o *Options, q *queue) *writer {
	return &writer{o, q, rate.NewLimiter(rate.Limit(o.QPS), 1), o.Log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})}
}

// run takes turns until ctx ends and the queue is shut down.
func (w *writer) run(ctx context.Context) {
	for {
		namespace, shutDown := w.queue.turns.Get()
		if shutDown || w.limiter.Wait(ctx) != nil {
			return
		}
		w.takeTurn(ctx, namespace)
		w.queue.turns.Done(namespace)
	}
}

func (w *writer) takeTurn(ctx context.Context, namespace string) {
	t := w.queue.take(namespace)
	if t == nil {
		w.queue.endTurn(namespace)
		return
	}
	switch err := w.create(ctx, t); {
	case err == nil:
		w.Metrics.Written.Inc()
	case apierrors.IsAlreadyExists(err): // an earlier attempt or an earlier leader wrote it
	case isFinal(err):
		w.queue.countDropped(t, droppedRefused, err)
	default:
		if ctx.Err() == nil {
			w.Metrics.Errors.Inc()
			w.sampledLog.Warn().Err(kube.Explain(err, "create", "events", namespace)).Msg("cannot write a termination's Event; retrying")
		}
		seconds, _ := apierrors.SuggestsClientDelay(err)
		w.queue.retryLater(t, time.Duration(seconds)*time.Second)
		return
	}
	w.queue.endTurn(namespace)
}

// isFinal reports whether the Event is invalid, or its namespace is gone or going.
func isFinal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.ReasonForError(err) == "NotFound" || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

func (w *writer) create(ctx context.Context, t *termination) error {
	body, err := json.Marshal(t.event())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, w.Timeout)
	defer cancel()
	answer, err := w.API.CallJSON(ctx, http.MethodPost, w.API.Core.Post().Namespace(t.namespace).Resource("events").URL(), body)
	if err != nil {
		return err
	}
	defer answer.Close()
	_, _ = io.CopyN(io.Discard, answer, maxAnswerBytes) // reading to the end lets the connection be reused
	return nil
}
