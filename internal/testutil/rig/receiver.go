package rig

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Record is one JSON object as a sink got it.
type Record struct {
	corev1.Event
	ID        string    `json:"id"`
	Timestamp time.Time `json:"@timestamp"`

	Raw      json.RawMessage `json:"-"`
	Received time.Time       `json:"-"`
}

// ParseRecords reads one object, a stream of them, or an array.
func ParseRecords(r io.Reader) ([]Record, error) {
	var raws []json.RawMessage
	for decoder := json.NewDecoder(bufio.NewReader(r)); ; {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err == io.EOF {
			break
		} else if err != nil {
			return nil, err
		}
		batch := []json.RawMessage{raw}
		if bytes.HasPrefix(raw, []byte("[")) {
			batch = nil
			if err := json.Unmarshal(raw, &batch); err != nil {
				return nil, err
			}
		}
		raws = append(raws, batch...)
	}
	records, now := make([]Record, len(raws)), time.Now()
	for i, raw := range raws {
		if err := json.Unmarshal(raw, &records[i]); err != nil {
			return nil, err
		}
		records[i].Raw, records[i].Received = raw, now
	}
	return records, nil
}

// A Receiver is a webhook that keeps the records it accepts, in any of the three formats.
type Receiver struct {
	URL string

	mu       sync.Mutex
	records  []Record
	ids      map[string]bool
	requests int
	fault    *Fault
	decide   Decide
}

// Decide gives the status for a batch. It may block, and a 2xx keeps the batch.
// Zero accepts the batch without counting as a fault.
type Decide func(batch []Record) (status int)

// StartReceiver starts a receiver that accepts everything.
func StartReceiver(t TB) *Receiver {
	r := &Receiver{ids: map[string]bool{}}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// ServeHTTP lets a test serve the receiver on a further address.
func (r *Receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	batch, err := readBatch(req)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	r.requests++
	fault, decide := r.fault, r.decide
	r.mu.Unlock()

	status := http.StatusOK
	if fault != nil && !fault.isLifted() {
		if decided := decide(batch); decided != 0 {
			fault.fired.Add(1)
			status = decided
		}
	}
	if status == hang {
		select {
		case <-fault.lifted:
		case <-req.Context().Done():
		}
		status = http.StatusServiceUnavailable
	}
	if status/100 == 2 {
		r.keep(batch)
	}
	w.WriteHeader(status)
}

func readBatch(req *http.Request) ([]Record, error) {
	if req.Header.Get("Content-Encoding") != "gzip" {
		return ParseRecords(req.Body)
	}
	body, err := gzip.NewReader(req.Body)
	if err != nil {
		return nil, err
	}
	return ParseRecords(body)
}

func (r *Receiver) keep(batch []Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ids == nil {
		r.ids = map[string]bool{}
	}
	r.records = append(r.records, batch...)
	for i := range batch {
		r.ids[batch[i].ID] = true
	}
}

// Inject lets decide answer requests until the fault is lifted or replaced.
func (r *Receiver) Inject(t TB, decide Decide) *Fault {
	f := newFault(t, "Receiver.Inject")
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault, r.decide = f, decide
	return f
}

// Answer answers every request with status.
func (r *Receiver) Answer(t TB, status int) *Fault {
	return r.Inject(t, func([]Record) int { return status })
}

const hang = -1

// Hang answers no request and keeps no record. When the fault is lifted, waiting requests get 503.
func (r *Receiver) Hang(t TB) *Fault { return r.Answer(t, hang) }

// Refuse answers status to any batch that holds a bad record.
func (r *Receiver) Refuse(t TB, status int, bad func(Record) bool) *Fault {
	return r.Inject(t, func(batch []Record) int {
		if slices.ContainsFunc(batch, bad) {
			return status
		}
		return 0
	})
}

// Records returns the accepted records in order of arrival.
func (r *Receiver) Records() []Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.records)
}

// Len returns how many records were accepted, repeats included.
func (r *Receiver) Len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.records)
}

// Requests returns how many requests have come, accepted or not.
func (r *Receiver) Requests() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

// Missing returns how many of these Event versions have not been accepted.
func (r *Receiver) Missing(want []*corev1.Event) (missing int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range want {
		if !r.ids[ID(e)] {
			missing++
		}
	}
	return missing
}

// WaitFor waits until every one of these Event versions has been accepted.
// It fails when none of them has come for [Patience].
func (r *Receiver) WaitFor(t TB, want []*corev1.Event) {
	t.Helper()
	for _, e := range want {
		id := ID(e)
		arrived := poll(Patience, func() bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			return r.ids[id]
		})
		if !arrived {
			t.Fatalf("waited %s for %s/%s: %s", Patience, e.Namespace, e.Name, Judge(want, r.Records()))
		}
	}
}
