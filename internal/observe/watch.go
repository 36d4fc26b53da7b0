package observe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"event-exporter/dedupe"
	"event-exporter/internal/backoff"
	"event-exporter/internal/kube"
)

const (
	pageSize = 500
	// maxPodBytes is ten times what etcd takes by default.
	maxPodBytes = 16 << 20
	// overtime is how long a watch may outlast the timeout that the server was given.
	overtime = 5 * time.Second
	// minWatchTime spaces out the watches of a server that ends them at once.
	minWatchTime = time.Second
	// The exporter lets garbage grow to 16 MiB, to be fast in a burst of Events. Collecting after this many pods keeps an idle
	// exporter from paying that for its watch of pods, which added 17 MiB with 10,000 pods.
	podsPerCollection = 2000
)

// A watcher passes the pods of one namespace, or of all, to the queue. It holds one pod at a time.
type watcher struct {
	*Options
	namespace string
	queue     *queue
	// version is where the next watch starts. It is empty if the pods must be listed.
	version string
	handled int
}

func (w *watcher) handle(p *pod) {
	w.queue.addFailures(p)
	w.handled++
	if w.handled%podsPerCollection == 0 {
		runtime.GC()
	}
}

func (w *watcher) run(ctx context.Context) {
	retry := backoff.Backoff{First: time.Second, Max: maxRetryDelay}
	for ctx.Err() == nil {
		read, verb := w.watch, "watch"
		if w.version == "" {
			read, verb = w.list, "list"
		}
		began := time.Now()
		err := read(ctx)
		if verb == "watch" && time.Since(began) >= minWatchTime {
			retry.Reset()
		}
		if err == nil {
			continue
		}
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			w.version = ""
		} else if ctx.Err() == nil {
			w.Metrics.Errors.Inc()
			w.Log.Warn().Err(kube.Explain(err, verb, "pods", w.namespace)).Msg("cannot read pods, so terminations get no Events; retrying")
		}
		_ = backoff.Sleep(ctx, retry.Next()) // the loop checks ctx
	}
}

// A stream decodes an answer, and bounds each of its values.
type stream struct {
	*json.Decoder
	limit io.LimitedReader
}

func (s *stream) next(into any) error {
	s.limit.N = maxPodBytes
	return s.Decode(into)
}

// get makes one request for pods, and passes the answer to read.
func (w *watcher) get(ctx context.Context, timeout time.Duration, query metav1.ListOptions, read func(*stream) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	url := w.API.Core.Get().NamespaceIfScoped(w.namespace, w.namespace != "").Resource("pods").VersionedParams(&query, kube.Parameters).URL()
	body, err := w.API.CallJSON(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	s := &stream{limit: io.LimitedReader{R: body, N: maxPodBytes}}
	s.Decoder = json.NewDecoder(&s.limit)
	return read(s)
}

func (w *watcher) list(ctx context.Context) error {
	for page := (metav1.ListMeta{}); ; {
		var err error
		page, err = w.readPage(ctx, metav1.ListOptions{Limit: pageSize, Continue: page.Continue})
		if err != nil {
			return err
		}
		if page.Continue == "" {
			w.version = page.ResourceVersion
			return nil
		}
	}
}

func (w *watcher) readPage(ctx context.Context, query metav1.ListOptions) (page metav1.ListMeta, err error) {
	err = w.get(ctx, w.Timeout, query, func(s *stream) (err error) {
		page, err = kube.DecodeList(s.Decoder, func() error {
			var p pod
			if err := s.next(&p); err != nil {
				return err
			}
			w.handle(&p)
			return nil
		})
		return err
	})
	return page, err
}

// watch reads one watch to its end.
func (w *watcher) watch(ctx context.Context) error {
	duration := w.WatchTimeout + backoff.Jitter(w.WatchTimeout/2)
	from := w.version
	began := time.Now()
	query := metav1.ListOptions{Watch: true, ResourceVersion: from, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(duration.Seconds()))}
	if err := w.get(ctx, duration+overtime, query, w.readFrames); err != nil {
		return err
	}
	if err := backoff.Sleep(ctx, minWatchTime-time.Since(began)); err != nil || w.version != from {
		return err
	}
	// After etcd is restored, a watch from the old version stays silent.
	current, err := w.readPage(ctx, metav1.ListOptions{Limit: 1})
	if err == nil && dedupe.Compare(current.ResourceVersion, from) < 0 {
		w.version = ""
	}
	return err
}

func (w *watcher) readFrames(s *stream) error {
	for {
		var frame struct {
			Type watch.EventType
			// The object of an error is a Status, with a code and a message. Its status does not fit a pod's.
			Object struct {
				pod
				Code    int32
				Message string
			}
		}
		switch err := s.next(&frame); {
		case frame.Type == watch.Error:
			w.version = "" // some errors come again at every watch from this version
			return &apierrors.StatusError{ErrStatus: metav1.Status{Code: frame.Object.Code, Message: frame.Object.Message}}
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("read a frame: %w", err)
		}
		w.handle(&frame.Object.pod)
		w.version = frame.Object.Metadata.ResourceVersion
	}
}
