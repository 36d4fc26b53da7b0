package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"event-exporter/dedupe"
	"event-exporter/internal/testutil/rig"
)

// A recording holds the real API server's watch frames, in both encodings,
// so that every run can be given the same ones all at once.
type recording struct {
	t        rig.TB
	upstream http.Handler
	stop     context.CancelFunc
	readers  sync.WaitGroup
	streams  map[string]*stream
}

// A stream is an empty list, and the frames that followed it, each as one HTTP chunk.
type stream struct {
	list   []byte
	chunks [][]byte
	frames atomic.Int64
}

// startRecording must come before the first Event.
func (b *bench) startRecording() *recording {
	client, err := rest.HTTPClientFor(b.cluster.Config)
	check(b.t, err)
	target, err := url.Parse(b.cluster.URL)
	check(b.t, err)
	ctx, stop := context.WithCancel(context.Background())
	p := &recording{t: b.t, stop: stop, streams: map[string]*stream{}, upstream: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: client.Transport, ErrorLog: log.New(io.Discard, "", 0),
	}}
	get := func(contentType, query string) io.ReadCloser {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, b.cluster.URL+"/api/v1/events?"+query, http.NoBody)
		check(b.t, err)
		request.Header.Set("Accept", contentType)
		response, err := client.Do(request)
		check(b.t, err)
		return response.Body
	}
	for _, contentType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		t := new(stream)
		t.list, err = io.ReadAll(get(contentType, ""))
		check(b.t, err)
		frames := bufio.NewReader(get(contentType, "watch=true&timeoutSeconds=3600&resourceVersion="+fmt.Sprint(b.cluster.Etcd.Revision(b.t))))
		p.streams[contentType] = t
		p.readers.Go(func() { t.record(frames, contentType) })
	}
	return p
}

func (t *stream) record(in *bufio.Reader, contentType string) {
	for {
		var frame []byte
		head, err := in.Peek(4)
		if err == nil && contentType == runtime.ContentTypeJSON {
			frame, err = in.ReadBytes('\n')
		} else if err == nil {
			frame = make([]byte, 4+binary.BigEndian.Uint32(head))
			_, err = io.ReadFull(in, frame)
		}
		if err != nil {
			return
		}
		t.chunks = append(t.chunks, fmt.Appendf(nil, "%x\r\n%s\r\n", len(frame), frame))
		t.frames.Add(1)
	}
}

func (p *recording) close(frames int) {
	for _, t := range p.streams {
		rig.Eventually(p.t, "the frames to be recorded", func() bool { return t.frames.Load() >= int64(frames) })
	}
	p.stop()
	p.readers.Wait()
}

var versionInFrame = regexp.MustCompile(`"resourceVersion":"(\d+)"`)

// framesThrough counts the frames up to a version. Both streams have the same frames.
func (p *recording) framesThrough(version string) int {
	chunks := p.streams[runtime.ContentTypeJSON].chunks
	return sort.Search(len(chunks), func(i int) bool {
		return dedupe.Compare(string(versionInFrame.FindSubmatch(chunks[i])[1]), version) > 0
	})
}

// A burstProxy serves one run. It holds the watch of Events until it is released, and passes other requests on.
type burstProxy struct {
	endpoint
	server   *httptest.Server
	released chan struct{}
	watches  atomic.Int32
}

func (p *recording) startProxy(frames int) *burstProxy {
	d := &burstProxy{released: make(chan struct{})}
	d.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		contentType := runtime.ContentTypeJSON
		if strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
			contentType = runtime.ContentTypeProtobuf
		}
		switch t := p.streams[contentType]; {
		case r.URL.Path != "/api/v1/events":
			p.upstream.ServeHTTP(w, r)
		case r.URL.Query().Has("watch"):
			d.hold(w, contentType, t.chunks[p.framesThrough(r.URL.Query().Get("resourceVersion")):frames])
		default:
			w.Header().Set("Content-Type", contentType)
			_, _ = w.Write(t.list)
		}
	}))
	d.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	d.server.Listener = bufferingListener{d.server.Listener}
	d.server.StartTLS()
	d.endpoint = endpoint{d.server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: d.server.Certificate().Raw})}
	return d
}

// hold gives each chunk a TLS record of its own, as the API server does and as Fluent Bit needs.
// It writes many records at once, so that the proxy's system calls are not what is measured.
func (d *burstProxy) hold(w http.ResponseWriter, contentType string, chunks [][]byte) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Hour))
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Type: %s\r\nTransfer-Encoding: chunked\r\n\r\n", contentType)
	raw := conn.(*tls.Conn).NetConn().(*bufferingConn)
	raw.buffer = new(bytes.Buffer)
	for _, chunk := range chunks {
		_, _ = conn.Write(chunk)
	}
	records := raw.buffer
	raw.buffer = nil
	d.watches.Add(1)
	<-d.released
	_, _ = records.WriteTo(raw)
	_, _ = io.Copy(io.Discard, conn)
}

type bufferingListener struct{ net.Listener }

func (l bufferingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &bufferingConn{Conn: conn}, err
}

// A bufferingConn writes to its buffer while it has one.
type bufferingConn struct {
	net.Conn
	buffer *bytes.Buffer
}

func (c *bufferingConn) Write(p []byte) (int, error) {
	if c.buffer != nil {
		return c.buffer.Write(p)
	}
	return c.Conn.Write(p)
}
