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
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"event-exporter/internal/testutil/rig"
)

// A pile holds the real API server's watch frames, in both encodings,
// so that every run can be given the same ones all at once.
type pile struct {
	t        rig.TB
	upstream http.Handler
	stop     context.CancelFunc
	readers  sync.WaitGroup
	tapes    map[string]*tape
}

// A tape is an empty list, and the frames that followed it, each as one HTTP chunk.
type tape struct {
	list   []byte
	chunks [][]byte
	frames atomic.Int64
}

// startPile must come before the first Event.
func (b *bench) startPile() *pile {
	client, err := rest.HTTPClientFor(b.cluster.Config)
	check(b.t, err)
	target, err := url.Parse(b.cluster.URL)
	check(b.t, err)
	ctx, stop := context.WithCancel(context.Background())
	p := &pile{t: b.t, stop: stop, tapes: map[string]*tape{}, upstream: &httputil.ReverseProxy{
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
		t := new(tape)
		t.list, err = io.ReadAll(get(contentType, ""))
		check(b.t, err)
		frames := bufio.NewReader(get(contentType, "watch=true&timeoutSeconds=3600&resourceVersion="+fmt.Sprint(b.cluster.Etcd.Revision(b.t))))
		p.tapes[contentType] = t
		p.readers.Go(func() { t.record(frames, contentType) })
	}
	return p
}

func (t *tape) record(in *bufio.Reader, contentType string) {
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

func (p *pile) close(frames int) {
	for _, t := range p.tapes {
		rig.Eventually(p.t, "the frames to pile up", func() bool { return t.frames.Load() >= int64(frames) })
	}
	p.stop()
	p.readers.Wait()
}

// A dam is one run's proxy. It holds the watch of Events until it is released, and passes all else on.
type dam struct {
	endpoint
	server   *httptest.Server
	released chan struct{}
	watches  atomic.Int32
}

func (p *pile) dam(frames int) *dam {
	d := &dam{released: make(chan struct{})}
	d.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		contentType := runtime.ContentTypeJSON
		if strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
			contentType = runtime.ContentTypeProtobuf
		}
		switch t := p.tapes[contentType]; {
		case r.URL.Path != "/api/v1/events":
			p.upstream.ServeHTTP(w, r)
		case r.URL.Query().Has("watch"):
			d.hold(w, contentType, t.chunks[:frames])
		default:
			w.Header().Set("Content-Type", contentType)
			_, _ = w.Write(t.list)
		}
	}))
	d.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	d.server.Listener = corkedListener{d.server.Listener}
	d.server.StartTLS()
	d.endpoint = endpoint{d.server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: d.server.Certificate().Raw})}
	return d
}

// hold gives each chunk a TLS record of its own, as the API server does and as Fluent Bit needs.
// It writes many records at once, so that the proxy's system calls are not what is measured.
func (d *dam) hold(w http.ResponseWriter, contentType string, chunks [][]byte) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Hour))
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Type: %s\r\nTransfer-Encoding: chunked\r\n\r\n", contentType)
	if d.watches.Add(1) == 1 {
		raw := conn.(*tls.Conn).NetConn().(*corkedConn)
		raw.cork = new(bytes.Buffer)
		for _, chunk := range chunks {
			_, _ = conn.Write(chunk)
		}
		records := raw.cork
		raw.cork = nil
		<-d.released
		_, _ = records.WriteTo(raw)
	}
	_, _ = io.Copy(io.Discard, conn)
}

type corkedListener struct{ net.Listener }

func (l corkedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &corkedConn{Conn: conn}, err
}

// A corkedConn writes to its cork while it has one.
type corkedConn struct {
	net.Conn
	cork *bytes.Buffer
}

func (c *corkedConn) Write(p []byte) (int, error) {
	if c.cork != nil {
		return c.cork.Write(p)
	}
	return c.Conn.Write(p)
}
