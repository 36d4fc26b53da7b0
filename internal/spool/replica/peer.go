package replica

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"event-exporter/internal/backoff"
	"event-exporter/internal/spool"
)

// maxStateBytes has room for the index of a spool of 200 GiB.
const maxStateBytes = 4 << 20

// A state is a replica's answer to a poll.
type state struct {
	Role role `json:"role"`
	spool.Index
}

// A peer is another replica in the roster. The replica's lock guards the fields after stop.
type peer struct {
	entry
	transport Transport
	// ctx ends when the peer has left the roster.
	ctx  context.Context
	stop context.CancelFunc

	role role
	// answered is when the peer was first seen, or last answered a poll. err is the failure of the last poll or copy.
	answered time.Time
	err      error
	// failingSince is zero after a poll that worked. warned says that the log has reported the failure.
	failingSince time.Time
	warned       bool
	// holdsMore says that the peer answers, and holds what this replica lacks. wasCopied says that it once held nothing more.
	holdsMore, wasCopied bool
	// keepsUp says that the peer holds what this leader held two polls ago. held has that, and what it held at the last poll.
	keepsUp bool
	held    []spool.Index
}

func (p *peer) explain() error {
	return fmt.Errorf("%s at %s: %w; let the replicas reach each other on that port", p.Identity, p.Address, p.err)
}

// follow polls a peer for as long as it is in the roster.
func (r *Replica) follow(p *peer) {
	defer p.transport.CloseIdleConnections()
	for p.ctx.Err() == nil {
		if again := r.poll(p.ctx, p); !again {
			_ = backoff.Sleep(p.ctx, pollInterval) // the loop checks ctx
		}
	}
}

// poll asks what a peer holds, and copies that unless this replica leads. It reports whether a copy made progress and was cut short.
func (r *Replica) poll(ctx context.Context, p *peer) (again bool) {
	theirs, err := r.askState(ctx, p)
	if ctx.Err() != nil {
		return false
	}
	own, ownErr := r.Files.Index()
	lacking, _ := own.Lacks(theirs.Index)

	r.mu.Lock()
	mayCopy := r.mayCopy
	p.holdsMore = len(lacking) > 0 && r.role == following
	if err == nil {
		p.role, p.answered = theirs.Role, time.Now()
	}
	p.keepsUp = false
	if r.role != leading {
		p.held = nil
	} else if ownErr == nil {
		p.held = append(p.held[max(len(p.held)-2, 0):], own)
		_, behind := theirs.Lacks(p.held[0])
		p.keepsUp = err == nil && theirs.Role == following && behind == 0
	}
	copies := p.holdsMore
	r.mu.Unlock()

	if copies {
		again, err = r.copyFrom(ctx, mayCopy, p, theirs.Index)
	}
	r.notePoll(p, err)
	return again && err != nil
}

func (r *Replica) notePoll(p *peer, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.isJoining() // which logs the end of the first copy
	switch p.err = err; {
	case err == nil:
		if p.warned {
			r.Log.Info().Str("peer", p.Identity).Msg("copying the spool works again")
		}
		r.matched = time.Now()
		p.holdsMore, p.wasCopied, p.failingSince, p.warned = false, p.wasCopied || r.role == following, time.Time{}, false
	case p.failingSince.IsZero():
		p.failingSince = time.Now()
		r.wantRoster() // the peer may have left
	case !p.warned && time.Since(p.failingSince) >= 2*requestTimeout:
		p.warned = true
		r.Log.Warn().Err(p.explain()).Msg("cannot copy the spool between two replicas; retrying")
	}
}

// copyFrom waits for its turn, so that no two peers are asked for the same bytes. It stops when either context ends.
func (r *Replica) copyFrom(ctx, mayCopy context.Context, p *peer, theirs spool.Index) (progressed bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(mayCopy, cancel)()
	select {
	case r.copying <- struct{}{}:
		defer func() { <-r.copying }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if mayCopy.Err() != nil {
		return false, mayCopy.Err()
	}
	open := func(e spool.Extent, offset int64) (io.ReadCloser, error) {
		return get(ctx, p, fmt.Sprintf("/segments/%d?from=%d&to=%d", e.Number, offset, e.Size))
	}
	err = r.Files.Copy(spool.Peer{Index: theirs, Open: open}, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		progressed, r.progressed, p.answered, p.failingSince = true, time.Now(), time.Now(), time.Time{}
	})
	return progressed, err
}

func (r *Replica) askState(ctx context.Context, p *peer) (s state, err error) {
	body, err := get(ctx, p, "/state")
	if err != nil {
		return state{}, err
	}
	defer body.Close()
	if err = json.NewDecoder(io.LimitReader(body, maxStateBytes)).Decode(&s); err == nil {
		err = s.Validate()
	}
	if err != nil {
		return state{}, fmt.Errorf("read its list of segments: %w", err)
	}
	_, _ = io.CopyN(io.Discard, body, 2) // the end of the answer, so that the connection is used again
	return s, nil
}

// get returns a body that can be read for up to requestTimeout.
func get(ctx context.Context, p *peer, path string) (body io.ReadCloser, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+p.Address.String()+path, nil)
	if err != nil {
		cancel()
		return nil, err
	}
	answer, err := p.transport.RoundTrip(request) //nolint:bodyclose // timedBody does
	if err != nil {
		cancel()
		return nil, err
	}
	body = timedBody{answer.Body, cancel}
	if answer.StatusCode != http.StatusOK {
		_ = body.Close() // the status is the error
		return nil, fmt.Errorf("it answers with the status %d", answer.StatusCode)
	}
	return body, nil
}

type timedBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b timedBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
