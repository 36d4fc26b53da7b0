package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/rs/zerolog"
)

// ServerOptions configures Serve.
type ServerOptions struct {
	Address string
	Pprof   bool
	// Ready gives the answer of /readyz. Nil means always ready.
	Ready func() bool
}

// Serve starts a server for /metrics, /healthz and /readyz, which runs until stop is called.
// The server outlives ctx, so that probes and scrapes are answered while the exporter drains.
func Serve(ctx context.Context, o ServerOptions, m *Metrics, log zerolog.Logger) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.Address)
	if err != nil {
		return nil, fmt.Errorf("serve metrics (set server.address to a free port): %w", err)
	}
	server := &http.Server{
		Handler:           handler(o, m),
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       10 * time.Second,
		WriteTimeout:      30 * time.Second, // pprof extends this timeout for a long profile
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          stdlog.New(log, "", 0),
	}
	log.Info().Stringer("address", listener.Addr()).Msg("serving metrics and health")

	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error().Err(err).Msg("stopped serving metrics and health")
		}
	}()
	return func() { _ = server.Close() }, nil // Prometheus repeats a scrape that is interrupted
}

func handler(o ServerOptions, m *Metrics) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", newScrapeHandler(m))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if o.Ready != nil && !o.Ready() {
			http.Error(w, "not ready: the log says why", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	if o.Pprof {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return mux
}
