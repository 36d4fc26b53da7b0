package servers

import (
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	"event-exporter/internal/testutil/rig"
)

// A Front is a proxy before an HTTP server. Stopping it is an outage for its own clients alone.
type Front struct {
	URL string

	address string
	handler http.Handler
	server  *http.Server
}

// StartFront starts a proxy to target, which may hold a user and a password.
func StartFront(t rig.TB, target string) *Front {
	t.Helper()
	address := rig.FreeAddress(t)
	f := &Front{URL: "http://" + address, address: address, handler: Forward(t, target)}
	f.Start(t)
	t.Cleanup(f.Stop)
	return f
}

// Forward returns a handler that passes requests on to target, with the credentials in it and no others.
func Forward(t rig.TB, target string) http.Handler {
	t.Helper()
	u, err := url.Parse(target)
	must(t, err)
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(u)
			r.Out.Header.Del("Authorization")
			if password, ok := u.User.Password(); ok {
				r.Out.SetBasicAuth(u.User.Username(), password)
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	}
}

// Start opens the port again.
func (f *Front) Start(t rig.TB) {
	t.Helper()
	listener, err := net.Listen("tcp", f.address)
	must(t, err)
	server := &http.Server{Handler: f.handler}
	f.server = server
	go func() { _ = server.Serve(listener) }() // ends with Stop
}

// Stop closes the port and every connection.
func (f *Front) Stop() { _ = f.server.Close() }
