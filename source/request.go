package source

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/internal/kube"
)

const (
	maxStatusBytes = 64 << 10
	bufferBytes    = 32 << 10
)

var errSilent = errors.New("the API server went silent")

// An answer is the body of a 200. Its deadline runs only while it is read, so
// that what has arrived is not thrown away because a sink was slow to take it.
type answer struct {
	source *Source
	body   io.ReadCloser
	json   bool

	ctx    context.Context //nolint:containedctx // the request's, which lives as long
	cancel context.CancelCauseFunc
	timer  *time.Timer
	// until is when the server should be done. A read may wait until then, and for patience in any case.
	until    time.Time
	patience time.Duration
	// waited is how long the last read waited.
	waited time.Duration

	// idle holds a token only while Read waits. Whoever takes it may use the reader, and Read returns once it is back.
	idle chan struct{}
	// busySince is when Read last returned, and busyFor the time outside Read since ifMostlyIdle last looked.
	busySince, lookedAt time.Time
	busyFor             time.Duration
}

// get makes one request. It bypasses the REST client's own Do and
// Stream, which retry by themselves and read an error without a bound.
func (s *Source) get(ctx context.Context, namespace string, query metav1.ListOptions) (*answer, error) {
	a := &answer{source: s, patience: s.options.Timeout, idle: make(chan struct{}, 1)}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	a.timer = time.AfterFunc(s.options.Timeout, func() { a.cancel(errSilent) })
	defer a.timer.Stop()

	url := s.client.Get().NamespaceIfScoped(namespace, namespace != "").Resource("events").VersionedParams(&query, kube.Parameters).URL()
	request, err := http.NewRequestWithContext(a.ctx, http.MethodGet, url.String(), http.NoBody)
	if err != nil {
		a.cancel(nil)
		return nil, err
	}
	request.Header.Set("Accept", runtime.ContentTypeProtobuf+", "+runtime.ContentTypeJSON)
	response, err := s.client.Client.Do(request) //nolint:bodyclose // the answer closes it
	if err != nil {
		defer a.cancel(nil)
		return nil, a.broken(err)
	}
	a.body, a.json = response.Body, strings.HasPrefix(response.Header.Get("Content-Type"), runtime.ContentTypeJSON)
	if response.StatusCode != http.StatusOK {
		defer a.close()
		return nil, refusal(response)
	}
	s.options.Metrics.LastContact.SetToCurrentTime()
	a.busySince, a.lookedAt = time.Now(), time.Now()
	return a, nil
}

func (a *answer) Read(p []byte) (int, error) {
	start := time.Now()
	a.timer.Reset(max(a.until.Sub(start), a.patience))
	a.busyFor += start.Sub(a.busySince)
	a.idle <- struct{}{}
	n, err := a.body.Read(p)
	a.timer.Stop()
	a.waited = time.Since(start)
	<-a.idle
	a.busySince = start.Add(a.waited)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, a.broken(err)
	}
	a.source.options.Metrics.LastContact.Set(float64(start.Add(a.waited).Unix()))
	return n, err
}

// ifMostlyIdle calls f, while Read waits, if the reader has kept up with the stream since the last call.
func (a *answer) ifMostlyIdle(f func()) {
	select {
	case <-a.idle:
	default:
		return
	}
	defer func() { a.idle <- struct{}{} }()
	if a.ctx.Err() == nil && a.busyFor < time.Since(a.lookedAt)/2 {
		f()
	}
	a.busyFor, a.lookedAt = 0, time.Now()
}

// broken drops the idle connections too, which likely share the fate of this one.
func (a *answer) broken(err error) error {
	utilnet.CloseIdleConnectionsFor(a.source.client.Client.Transport)
	if errors.Is(context.Cause(a.ctx), errSilent) {
		return errSilent
	}
	return transportError{err}
}

func (a *answer) close() {
	_ = a.body.Close() // only read
	a.cancel(nil)
}

func (a *answer) decoder() decoder {
	if a.json {
		return newJSONDecoder(a)
	}
	return &protobufDecoder{in: bufio.NewReaderSize(a, bufferBytes)}
}

// refusal reads a status from the server, or makes one of a proxy's answer.
func refusal(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxStatusBytes))
	status := decodeStatus(body)
	if status.Code == 0 {
		status.Message = fmt.Sprintf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	status.Code = int32(response.StatusCode) //nolint:gosec // three digits
	if wait := backoff.RetryAfter(response.Header); wait > 0 {
		status.Details = &metav1.StatusDetails{RetryAfterSeconds: int32(wait.Seconds())}
	}
	return &apierrors.StatusError{ErrStatus: status}
}

func decodeStatus(data []byte) metav1.Status {
	var status metav1.Status
	if _, _, err := kube.Decoder.Decode(data, nil, &status); err != nil {
		return metav1.Status{Message: "an unreadable status"}
	}
	return status
}

// page reads one page of a list, item by item. Begin, if given, sees the page's version first.
func (s *Source) page(
	ctx context.Context, namespace string, query metav1.ListOptions, begin func(version string) error, each func(*event.Record) error,
) (metav1.ListMeta, error) {
	a, err := s.get(ctx, namespace, query)
	if err != nil {
		return metav1.ListMeta{}, kube.Explain(err, "list", "events", namespace)
	}
	defer a.close()
	items := a.decoder()
	meta, err := items.listMeta()
	if err == nil {
		err = dedupe.CheckVersion(meta.ResourceVersion)
	}
	if err == nil && begin != nil {
		err = begin(meta.ResourceVersion)
	}
	for err == nil {
		var r *event.Record
		if r, err = items.item(); r == nil {
			break
		}
		if err = s.admit(r); err == nil {
			err = each(r)
		}
	}
	return meta, err
}

// admit checks what a position will take from a record, and completes the record.
func (s *Source) admit(r *event.Record) error {
	// A client may write managedFields itself, and a position's write time never comes down again.
	// The Event expires long before a time that is left out here could seem to be in the past.
	if r.Written.After(r.CreationTimestamp.Time) && time.Until(r.Written) > max(24*time.Hour, 2*s.options.EventTTL) {
		r.Written = r.CreationTimestamp.Time
	}
	r.ClusterName = s.options.ClusterName
	return dedupe.CheckVersion(r.ResourceVersion)
}

// A decoder reads one answer: a list's meta and then its items, or a watch's frames.
type decoder interface {
	listMeta() (metav1.ListMeta, error)
	// item returns nil after the last one.
	item() (*event.Record, error)
	// frame returns io.EOF, and nothing that wraps it, at a clean end.
	frame() (frame, error)
}
