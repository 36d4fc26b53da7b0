package eventbridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"event-exporter/event"
	"event-exporter/internal/setting"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks/internal/awsapi"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/httpx"
)

const (
	maxSourceBytes     = 256
	maxDetailTypeBytes = 128
	// timeBytes is what EventBridge counts for an entry's time.
	timeBytes = 14
	// recheckAfter bounds how long records go to a bus that was deleted. A lookup for each request would be throttled.
	recheckAfter = 10 * time.Second
)

type bus struct {
	*awsapi.Client
	config *config
	// foundAt is when the bus was last known to exist.
	foundAt atomic.Pointer[time.Time]
}

type entry struct {
	EventBusName, Source, DetailType, Detail string
	// Time is in seconds since 1970. Without it, EventBridge takes the time of the request.
	Time int64 `json:",omitempty"`
}

type putResult struct {
	FailedEntryCount int
	Entries          []awsapi.Outcome
}

func (r *putResult) Complete(*httpx.Response) bool { return len(r.Entries) > 0 }

type describeResult struct{ ARN string }

func (r *describeResult) Complete(*httpx.Response) bool { return r.ARN != "" }

func (b *bus) Encode(r *event.Record, payload []byte) (batch.Entry[entry], error) {
	source, sourceErr := render(b.config.Source, r, maxSourceBytes)
	detailType, detailTypeErr := render(b.config.DetailType, r, maxDetailTypeBytes)
	e := entry{
		EventBusName: b.config.Bus, Detail: string(payload), Time: max(r.Time().Unix(), 0),
		// EventBridge refuses an empty one, and a template can give that.
		Source: cmp.Or(source, defaultSource), DetailType: cmp.Or(detailType, defaultDetailType),
	}
	size := len(e.Source) + len(e.DetailType) + len(e.Detail) + timeBytes
	return batch.Entry[entry]{Value: e, Size: size}, errors.Join(setting.At("source", sourceErr), setting.At("detailType", detailTypeErr))
}

func render(template tmpl.Text, r *event.Record, maxBytes int) (string, error) {
	text, err := template.Render(r, tmpl.Header)
	return event.Cut(strings.TrimSpace(text), maxBytes), err
}

func (b *bus) Put(ctx context.Context, entries []entry) error {
	if b.needsLookup() {
		if err := b.find(ctx); err != nil {
			return awsapi.Outage(fmt.Errorf("look for the bus before sending: %w", err))
		}
	}
	var result putResult
	answer, err := b.Call(ctx, "PutEvents", struct{ Entries []entry }{entries}, &result)
	if err != nil {
		return err
	}
	return awsapi.ByPosition(answer, len(entries), result.FailedEntryCount, result.Entries)
}

// mayBeMissing is false for the default bus, which cannot be deleted.
func (b *bus) mayBeMissing() bool { return b.config.CheckBus && b.config.Bus != defaultBus }

func (b *bus) needsLookup() bool {
	foundAt := b.foundAt.Load()
	return b.mayBeMissing() && (foundAt == nil || time.Since(*foundAt) > recheckAfter)
}

func (b *bus) find(ctx context.Context) error {
	if _, err := b.Call(ctx, "DescribeEventBus", struct{ Name string }{b.config.Bus}, &describeResult{}); err != nil {
		b.foundAt.Store(nil)
		return err
	}
	b.foundAt.Store(new(time.Now()))
	return nil
}

func (b *bus) Check(ctx context.Context) error {
	err := b.find(ctx)
	if b.mayBeMissing() {
		return err // sending needs the same permission
	}
	return awsapi.CheckResult(err)
}
