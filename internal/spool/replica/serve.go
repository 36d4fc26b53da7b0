package replica

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"event-exporter/internal/spool"
)

// serve answers a caller that has proved to hold a key.
func (r *Replica) serve(key string, w http.ResponseWriter, request *http.Request) {
	if !r.isPublished(request.Context(), key) {
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusForbidden)
		return
	}
	if request.URL.Path == "/state" {
		r.serveState(w)
		return
	}
	var e spool.Extent
	var offset int64
	_, err := fmt.Sscanf(request.URL.RequestURI(), "/segments/%d?from=%d&to=%d", &e.Number, &offset, &e.Size)
	if err != nil || (spool.Index{Segments: []spool.Extent{e}}).Validate() != nil || offset < 0 || offset >= e.Size {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_ = r.Files.Send(w, e, offset) // the caller sees that bytes are missing, and asks for the state again
}

func (r *Replica) serveState(w http.ResponseWriter) {
	r.mu.Lock()
	s := state{Role: r.role}
	r.mu.Unlock()
	var err error
	if s.Index, err = r.Files.Index(); err != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(s) // the caller asks again
}

// isPublished reads the roster again for an unknown key, because a new replica calls as soon as it has published itself.
func (r *Replica) isPublished(ctx context.Context, key string) bool {
	r.mu.Lock()
	known, read := r.peers[key] != nil, r.rosterRead
	r.mu.Unlock()
	if known {
		return true
	}
	r.wantRoster()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	select {
	case <-read:
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peers[key] != nil
}
