package sim

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"time"

	"event-exporter/internal/backoff"
	"event-exporter/internal/spool/replica"
)

// slowBytes is what a slow copy moves in a second. It is enough for a block in each request.
const slowBytes = 2000

// A network connects one process to the others.
type network struct {
	world   *world
	process *process
}

func (n *network) Key() string { return n.process.key() }

func (p *process) key() string { return fmt.Sprintf("%064x", p.log.number) }

func (n *network) Listen(_ context.Context, serve replica.Handler) (netip.AddrPort, error) {
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	n.process.serve = serve
	return netip.MustParseAddrPort(fmt.Sprintf("[2001:db8::%x]:9103", n.process.pod.number)), nil
}

func (n *network) Transport(key string) replica.Transport { return link{n, key} }

type link struct {
	*network
	key string
}

func (link) CloseIdleConnections() {}

func (l link) RoundTrip(r *http.Request) (*http.Response, error) {
	w, from := l.world, l.process
	w.mu.Lock()
	defer w.mu.Unlock()
	to := w.processes[slices.IndexFunc(w.processes, func(p *process) bool { return p.key() == l.key })]
	meets := func(fault string) bool { return from.pod.copyFault == fault || to.pod.copyFault == fault }
	if from.dead || to.dead || meets("blocked") {
		w.fired["copy blocked"] += count(meets("blocked"))
		w.unlocked(func() { <-r.Context().Done() })
		return nil, r.Context().Err()
	}
	recorder := httptest.NewRecorder()
	w.unlocked(func() { to.serve(from.key(), recorder, r) })
	answer, size := recorder.Result(), recorder.Body.Len()
	if r.URL.Path != "/state" && to.cutOff {
		w.fired["copy from a deposed leader"]++
	}
	switch {
	case meets("cut") && size > 0 && w.cutRand.IntN(2) == 0:
		w.fired["copy cut"]++
		answer.Body = io.NopCloser(io.LimitReader(answer.Body, w.cutRand.Int64N(int64(size))))
	case meets("slow"):
		w.fired["copy slow"]++
		answer.Body = slowBody{answer.Body, r.Context()}
	}
	return answer, nil
}

type slowBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b slowBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p[:min(len(p), slowBytes)])
	if ended := backoff.Sleep(b.ctx, time.Duration(n)*time.Second/slowBytes); ended != nil {
		return 0, ended
	}
	return n, err
}
