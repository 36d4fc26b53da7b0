package rig

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// A Proxy stands in front of the API server. It speaks HTTP/2 and HTTP/1.1
// over TLS, passes credentials through, logs requests and injects faults.
type Proxy struct {
	URL      string
	upstream http.Handler

	mu       sync.Mutex
	requests []Request
	conns    []*conn
	faults   []*Fault
	dead     *Fault // the Blackhole in force
	held     *Fault // the HoldWatches in force
}

// A Request is what the proxy saw of one API call.
type Request struct {
	At        time.Time
	Conn      int    // which connection, counting from 1
	Verb      string // as in RBAC: get, list, watch, create, update, patch, delete
	Resource  string // events, configmaps, leases…
	Namespace string
	Name      string
	Query     url.Values
}

type connKey struct{}

// StartProxy starts a proxy. Name it in [Access] to send a client through it.
func (c *Cluster) StartProxy(t TB) *Proxy {
	t.Helper()
	target, err := url.Parse(c.URL)
	must(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Config))
	must(t, err)
	pair, err := tls.X509KeyPair(c.cert, c.key)
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)

	quiet := log.New(io.Discard, "", 0)
	p := &Proxy{URL: "https://" + l.Addr().String(), upstream: &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
	}}
	server := &http.Server{
		Handler:           http.HandlerFunc(p.serve),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12},
		ReadHeaderTimeout: Patience,
		ErrorLog:          quiet,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			if secure, ok := c.(*tls.Conn); ok {
				c = secure.NetConn()
			}
			return context.WithValue(ctx, connKey{}, c)
		},
	}
	go func() { _ = server.ServeTLS(listener{l, p}, "", "") }()
	t.Cleanup(func() {
		p.CutConnections()
		_ = server.Close()
	})
	return p
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	request := describe(r)
	var action Action
	p.mu.Lock()
	p.requests = append(p.requests, request)
	for _, f := range p.faults {
		if !f.isLifted() && f.match(request) {
			f.fired.Add(1)
			action = f.action
			r = r.WithContext(context.WithValue(r.Context(), faultKey{}, f))
			break
		}
	}
	p.mu.Unlock()

	if request.Verb == "watch" {
		w = &holdingWriter{w, p, r.Context()}
	}
	if action == nil {
		p.upstream.ServeHTTP(w, r)
		return
	}
	action(w, r, p.upstream)
}

func connOf(r *http.Request) *conn {
	c, _ := r.Context().Value(connKey{}).(*conn)
	return c
}

func describe(r *http.Request) Request {
	request := Request{At: time.Now(), Conn: connOf(r).id, Query: r.URL.Query()}
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	prefix := 2 // api/v1
	if parts[0] == "apis" {
		prefix = 3 // apis/group/version
	}
	parts = parts[min(prefix, len(parts)):]
	if len(parts) > 2 && parts[0] == "namespaces" {
		request.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	request.Resource, request.Name = parts[0], parts[1]

	switch watch := request.Query.Get("watch"); {
	case r.Method == http.MethodPost:
		request.Verb = "create"
	case r.Method == http.MethodPut:
		request.Verb = "update"
	case watch == "true" || watch == "1":
		request.Verb = "watch"
	case r.Method == http.MethodGet && request.Name == "":
		request.Verb = "list"
	default:
		request.Verb = strings.ToLower(r.Method)
	}
	return request
}

// Requests returns the requests so far that match, oldest first.
func (p *Proxy) Requests(match Match) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests), func(r Request) bool { return !match(r) })
}

// WaitRequests waits until n requests in all have matched.
func (p *Proxy) WaitRequests(t TB, match Match, n int) {
	t.Helper()
	Eventually(t, "requests to reach the proxy", func() bool { return len(p.Requests(match)) >= n })
}

// Connections returns how many connections the proxy has accepted.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.conns)
}

// CutConnections closes every open connection.
func (p *Proxy) CutConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		_ = c.Close()
	}
}

type listener struct {
	net.Listener
	proxy *Proxy
}

func (l listener) Accept() (net.Conn, error) {
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	p := l.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	c := &conn{Conn: raw, id: len(p.conns) + 1}
	if p.dead != nil && !p.dead.isLifted() {
		c.dead.Store(p.dead)
	}
	p.conns = append(p.conns, c)
	return c, nil
}

// A conn that is dead swallows bytes both ways, and stays open.
type conn struct {
	net.Conn
	id   int
	dead atomic.Pointer[Fault]
}

func (c *conn) Read(b []byte) (int, error) {
	for {
		n, err := c.Conn.Read(b)
		if !c.swallows() {
			return n, err
		}
		if err != nil {
			return 0, err
		}
	}
}

func (c *conn) Write(b []byte) (int, error) {
	if c.swallows() {
		return len(b), nil
	}
	return c.Conn.Write(b)
}

func (c *conn) swallows() bool {
	fault := c.dead.Load()
	if fault != nil {
		fault.fired.Add(1)
	}
	return fault != nil
}

// A holdingWriter delays a watch's bytes while HoldWatches is in force.
type holdingWriter struct {
	http.ResponseWriter
	proxy *Proxy
	ctx   context.Context
}

func (w *holdingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *holdingWriter) Write(b []byte) (int, error) {
	w.proxy.mu.Lock()
	held := w.proxy.held
	w.proxy.mu.Unlock()
	if held != nil && !held.isLifted() {
		held.fired.Add(1)
		select {
		case <-held.lifted:
		case <-w.ctx.Done():
			return 0, w.ctx.Err()
		}
	}
	return w.ResponseWriter.Write(b)
}
