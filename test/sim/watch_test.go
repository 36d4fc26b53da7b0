package sim

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// A stream is the body of a watch. Like etcd's, it skips in silence to a revision that lies ahead.
type stream struct {
	world     *world
	process   *process
	ctx       context.Context //nolint:containedctx // the request's
	namespace string
	query     url.Values

	revision int
	deadline time.Time
	// cuts, silences and stalls are the world's counts when the stream began. A higher one hits it.
	cuts, silences, stalls int
	pending                bytes.Buffer
	// nextFrame is when a lagging stream may go on.
	nextFrame      time.Time
	hasSent, ended bool
}

func (w *world) watch(ctx context.Context, p *process, namespace string, query url.Values) *http.Response {
	s := &stream{world: w, process: p, ctx: ctx, namespace: namespace, query: query, cuts: w.cuts, silences: w.silences, stalls: w.stalls}
	s.revision, _ = strconv.Atoi(query.Get("resourceVersion"))
	seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
	s.deadline = time.Now().Add(time.Duration(seconds) * time.Second)
	if s.revision < w.stuckBelow {
		w.fired["stuck"]++
		w.noteRefusal(namespace)
		s.fail(status(http.StatusInternalServerError, "PrevKv=nil"))
	}
	response := answer(http.StatusOK, nil)
	response.Body, response.ContentLength = io.NopCloser(s), -1
	return response
}

func frame(kind watch.EventType, object runtime.Object) []byte {
	data, err := (&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: encode(object)}}).Marshal()
	if err != nil {
		panic(err)
	}
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
}

func (s *stream) fail(with *metav1.Status) {
	s.pending.Write(frame(watch.Error, with))
	s.ended = true
}

func (s *stream) Read(p []byte) (int, error) {
	w := s.world
	w.mu.Lock()
	defer w.mu.Unlock()
	for s.ctx.Err() == nil {
		var timeout <-chan time.Time
		switch {
		case w.silences > s.silences:
			w.fired["silence"]++
		case w.cuts > s.cuts || s.process.cutOff:
			w.fired["cut"]++
			return 0, io.ErrUnexpectedEOF
		case s.pending.Len() > 0:
			return s.pending.Read(p[:min(len(p), 700)]) // so that a cut can fall inside a frame
		case s.ended || !time.Now().Before(s.deadline):
			return 0, io.EOF
		case w.stalls > s.stalls || w.allStall:
			w.fired["stall"]++
			timeout = time.After(time.Until(s.deadline))
		case time.Now().Before(s.nextFrame):
			w.fired["lag"]++
			timeout = time.After(min(time.Until(s.nextFrame), time.Until(s.deadline)))
		case s.fill():
			continue
		default:
			timeout = time.After(time.Until(s.deadline))
		}
		changed := w.etcd.changed
		w.unlocked(func() {
			select {
			case <-changed:
			case <-timeout:
			case <-s.ctx.Done():
			}
		})
	}
	return 0, s.ctx.Err()
}

// fill buffers the frames of the next revision, and reports whether there was one.
func (s *stream) fill() bool {
	e := s.world.etcd
	if s.revision < e.compacted {
		s.world.fired["410"]++
		s.world.fired["410 in mid-stream"] += count(s.hasSent)
		s.world.noteRefusal(s.namespace)
		s.fail(status(http.StatusGone, metav1.StatusReasonExpired))
		return true
	}
	next := e.changes[e.after(s.revision):]
	if len(next) == 0 {
		s.revision = max(s.revision, e.revision)
		return false
	}
	s.revision = next[0].revision
	for _, c := range next {
		if c.revision != s.revision {
			break
		}
		if !selects(s.namespace, s.query, c.version) {
			continue
		}
		if c.frame == nil {
			object := c.version.event.DeepCopy()
			object.ResourceVersion = strconv.Itoa(c.revision)
			c.frame = frame(c.kind, object)
		}
		s.pending.Write(c.frame)
		s.hasSent, s.nextFrame = true, time.Now().Add(s.world.frameDelay)
	}
	return true
}
