// Package sinktest is the contract that every sink passes.
//
// It checks what the pipeline relies on: success means that the destination has the record,
// a failure of the destination never rejects a record, and no call outlives its context.
package sinktest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/sinks"
)

const (
	// Secret is the value to give a sink for each credential. No error may show it.
	Secret = "s3cret-Contract-T0ken" //nolint:gosec // not a real credential
	// Poison is the message text that a [Refusing] destination refuses.
	Poison = "poison-record"
	// Timeout is the timeout to give the sink.
	Timeout = 2 * time.Second

	// maxWait bounds every wait in the contract.
	maxWait = time.Minute
)

// A Fault is a way for a destination to misbehave.
type Fault string

// The faults.
const (
	// Healthy ends a fault.
	Healthy Fault = "healthy"
	// Outage fails every write at once.
	Outage Fault = "outage"
	// Hang takes writes and never answers.
	Hang Fault = "hang"
	// Denied refuses the credentials, and echoes them if it can.
	Denied Fault = "denied"
	// Refusing refuses every write that holds [Poison], in the protocol's usual way.
	Refusing Fault = "refusing"
)

// A Destination is an open sink and the server or file that it writes to.
type Destination struct {
	Sink sinks.Sink
	// Has reports whether the destination has received r.
	Has func(r *event.Record) bool
	// Set turns a fault on.
	Set func(Fault)
	// Cannot lists the faults that the protocol cannot express. Their cases are left out.
	Cannot []Fault
	// Unacknowledged says that the protocol has no answer, so a record may arrive after Send returns.
	Unacknowledged bool
}

// Run tests a sink against the contract. Each case gets a new destination from open.
func Run(t *testing.T, open func(t *testing.T) Destination) {
	t.Helper()
	cannot := open(t).Cannot
	for _, c := range []struct {
		name  string
		needs Fault
		run   func(*testing.T, Destination)
	}{
		{"accepts records", Healthy, testAccepts},
		{"renders and checks without writing", Healthy, testWritesNothing},
		{"never loses an oversize record in silence", Healthy, testOversize},
		{"retries through an outage", Outage, testRecovery(Outage, sinks.Retry, sinks.Doubtful)},
		{"gives up on a hang and retries", Hang, testRecovery(Hang, sinks.Retry)},
		{"retries bad credentials and keeps them secret", Denied, testRecovery(Denied, sinks.Retry, sinks.Doubtful)},
		{"returns when cancelled", Hang, testCancel},
		{"blames a refused record alone", Refusing, testRefusal},
	} {
		if !slices.Contains(cannot, c.needs) {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				c.run(t, open(t))
			})
		}
	}
}

// send makes one attempt and returns each record's verdict. It fails the test if an accepted record did not arrive.
func send(ctx context.Context, t *testing.T, d Destination, batch ...*event.Record) ([]sinks.Verdict, error) {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- d.Sink.Send(ctx, batch) }()
	var err error
	select {
	case err = <-done:
	case <-time.After(maxWait):
		t.Fatal("Send has no deadline")
	}
	results, ok := errors.AsType[sinks.PerRecord](err)
	if !ok {
		results = slices.Repeat(sinks.PerRecord{err}, len(batch))
	}
	if len(results) != len(batch) {
		t.Fatalf("%d results for %d records", len(results), len(batch))
	}
	verdicts := make([]sinks.Verdict, len(batch))
	for i, result := range results {
		checkNoSecret(t, result)
		verdicts[i], _ = sinks.Classify(result)
		if verdicts[i] == sinks.Accepted && !arrives(d, batch[i]) {
			t.Fatalf("record %s was acknowledged, but the destination does not have it", batch[i].ID())
		}
	}
	return verdicts, err
}

func arrives(d Destination, r *event.Record) bool {
	for start := time.Now(); d.Unacknowledged && !d.Has(r) && time.Since(start) < maxWait; {
		time.Sleep(10 * time.Millisecond)
	}
	return d.Has(r)
}

func checkNoSecret(t *testing.T, err error) {
	t.Helper()
	if text := fmt.Sprintf("%v %+v", err, err); strings.Contains(text, Secret) {
		t.Errorf("an error shows the secret: %s", text)
	}
}

// blamesRecord reports whether a verdict lets the pipeline drop a record without waiting for giveUpAfter.
func blamesRecord(v sinks.Verdict) bool {
	return v == sinks.Invalid || v == sinks.Oversized || v == sinks.Refused
}

// deliver retries as the pipeline would, and fails the test if the sink blames a record.
func deliver(t *testing.T, d Destination, batch ...*event.Record) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		verdicts, err := send(t.Context(), t, d, batch...)
		if err == nil {
			return
		}
		if slices.ContainsFunc(verdicts, blamesRecord) || time.Since(start) > maxWait {
			t.Fatalf("a healthy destination did not get its records: %v", err)
		}
	}
}

// batchesOf makes a record for each message, in batches as large as the sink takes.
func batchesOf(d Destination, messages ...string) [][]*event.Record {
	records := make([]*event.Record, len(messages))
	for i, message := range messages {
		records[i] = Record(i+1, message)
	}
	return slices.Collect(slices.Chunk(records, max(d.Sink.Limits().Records, 1)))
}

func testAccepts(t *testing.T, d Destination) {
	for _, batch := range batchesOf(d, "plain", Awkward, "") {
		deliver(t, d, batch...)
	}
}

func testWritesNothing(t *testing.T, d Destination) {
	deliver(t, d, Record(1, "first"))
	r := Record(2, "rendered")
	payload, err := d.Sink.Render(r)
	if err != nil || len(payload.Body) == 0 || strings.Contains(payload.Target+string(payload.Body), Secret) {
		t.Errorf("Render = %q, %q, %v; want a body, and no secret", payload.Target, payload.Body, err)
	}
	if err := d.Sink.Check(t.Context()); err != nil {
		t.Errorf("Check of a healthy destination: %v", err)
	}
	if d.Has(r) {
		t.Error("Render sent the record")
	}
}

func testOversize(t *testing.T, d Destination) {
	deliver(t, d, Record(1, "first"))
	r := Record(2, strings.Repeat("0123456789abcdé", 90_000))
	for {
		verdicts, err := send(t.Context(), t, d, r)
		if err == nil {
			return
		}
		if verdicts[0] != sinks.Oversized || r.Message == "" {
			t.Fatalf("a message of %d bytes is neither accepted nor marked too large: %v", len(r.Message), err)
		}
		r = r.Truncate(len(r.Message) / 2)
	}
}

// testRecovery expects one of the allowed verdicts during the fault, and delivery after it.
func testRecovery(fault Fault, allowed ...sinks.Verdict) func(*testing.T, Destination) {
	return func(t *testing.T, d Destination) {
		r := Record(1, "through a fault")
		d.Set(fault)
		if verdicts, err := send(t.Context(), t, d, r); !slices.Contains(allowed, verdicts[0]) {
			t.Errorf("Send during the fault = %v; want an error to retry", err)
		}
		checkNoSecret(t, d.Sink.Check(t.Context()))
		d.Set(Healthy)
		deliver(t, d, r)
	}
}

func testCancel(t *testing.T, d Destination) {
	d.Set(Hang)
	defer d.Set(Healthy)
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(100*time.Millisecond, cancel).Stop()
	verdicts, err := send(ctx, t, d, Record(1, "cancelled"))
	// A sink that ignores ctx returns the error of its own timeout instead.
	if verdicts[0] != sinks.Retry || !strings.Contains(err.Error(), context.Canceled.Error()) {
		t.Errorf("Send = %v; want the context's error", err)
	}
}

func testRefusal(t *testing.T, d Destination) {
	deliver(t, d, Record(9, "first"))
	d.Set(Refusing)
	for _, batch := range batchesOf(d, "before", Poison, "after") {
		verdicts, err := send(t.Context(), t, d, batch...)
		_, perRecord := errors.AsType[sinks.PerRecord](err)
		for i, r := range batch {
			if r.Message != Poison && perRecord && verdicts[i] == sinks.Invalid {
				t.Errorf("a good record was rejected for its neighbour: %v", err)
			}
		}
	}
	verdicts, err := send(t.Context(), t, d, Record(2, Poison))
	_, partial := errors.AsType[sinks.PartialError](err)
	marked := slices.Contains([]sinks.Verdict{sinks.Invalid, sinks.Refused, sinks.Doubtful}, verdicts[0])
	if !partial && !marked {
		t.Errorf("Send of the refused record = %v; want it marked", err)
	}
	deliver(t, d, Record(3, "after"))
}
