package sim

// The archive must never call a time whole in which it lacks a version, and must find no hole of its own making.

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"event-exporter/event"
	"event-exporter/internal/archive"
	"event-exporter/sinks"
)

// A bucket is in memory. Some writes fail, before or after they are stored.
type bucket struct {
	archive.Store
	mu      sync.Mutex
	rand    *rand.Rand
	objects map[string][]byte
}

func (b *bucket) Get(_ context.Context, name string) ([]byte, error) {
	if data, ok := b.objects[name]; ok {
		return data, nil
	}
	return nil, fs.ErrNotExist
}

func (b *bucket) List(_ context.Context, folder string) ([]string, error) {
	names := map[string]bool{}
	for name := range b.objects {
		if rest, inside := strings.CutPrefix(name, folder); inside {
			names[strings.SplitAfter(rest, "/")[0]] = true
		}
	}
	return slices.Sorted(maps.Keys(names)), nil
}

// A bucketClient is one process's way to the bucket.
type bucketClient struct {
	*bucket
	world   *world
	process *process
}

var errBucket = errors.New("the bucket failed")

func (c bucketClient) Put(_ context.Context, name string, data []byte) error {
	c.mu.Lock()
	luck := c.rand.IntN(10)
	delay := time.Duration(1+c.rand.IntN(900)) * time.Millisecond
	c.mu.Unlock()
	time.Sleep(delay)

	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	if c.process.dead || luck == 0 {
		return errBucket
	}
	c.objects[name] = data
	if luck == 1 {
		return errBucket
	}
	return nil
}

// The exporter may not read the bucket.
func (bucketClient) List(context.Context, string) ([]string, error) { return nil, errBucket }

// archiveType is the archive sink with the world's bucket as its store.
func (w *world) archiveType(p *process) sinks.Type {
	writer := &archive.Writer{Store: bucketClient{w.bucket, w, p}, Cluster: "sim"}
	return sinks.Type{Key: "archive", New: func() sinks.Config { return &archiveSink{Writer: writer} }}
}

type archiveSink struct {
	sinks.Sink
	*archive.Writer
}

func (s *archiveSink) Open(env sinks.Env) (sinks.Sink, error) {
	s.Now = env.Now
	return s, nil
}

func (s *archiveSink) Send(ctx context.Context, r []*event.Record) error { return s.Write(ctx, r) }
func (*archiveSink) Close() error                                        { return nil }

func (*archiveSink) Render(*event.Record) (sinks.Payload, error) { return sinks.Payload{}, nil }

func (*archiveSink) Limits() sinks.Limits {
	return sinks.Limits{Records: 1000, Linger: 5 * time.Second, AnyOrder: true}
}

func (w *world) judgeArchive() {
	a := archive.New(w.bucket)
	stored := map[string]bool{}
	_, readErr := a.Read(context.Background(), archive.Query{}, func(r *event.Record) error {
		stored[r.Message] = true
		return nil
	})
	reports, err := a.Verify(context.Background(), archive.Query{})
	if err := errors.Join(readErr, err); err != nil {
		w.t.Fatal(err)
	}
	report := reports[0]
	w.tell("the archive: %+v", report)
	w.fired["archive"]++

	for _, hole := range report.Holes {
		w.fired["archive hole"]++
		isGap := slices.Contains([]event.GapCause{event.Expired, event.Compacted, event.HistoryReplaced}, event.GapCause(hole.Cause))
		if !isGap || (w.calm() && !w.plan.compaction) {
			w.t.Errorf("false alarm: the archive has the hole %+v", hole)
		}
	}
	if w.etcd.now().Sub(report.To) > recovery {
		w.t.Errorf("the archive reaches only to %s", clock(report.To))
	}
	for _, v := range w.etcd.all {
		claimed := slices.ContainsFunc(report.Whole, func(s archive.Span) bool { return !v.stamped.Before(s.From) && v.stamped.Before(s.To) })
		underOldScope := slices.ContainsFunc(report.Filters, func(f archive.Filter) bool {
			return v.stamped.Before(f.To) && strings.Contains(f.Rules[len(f.Rules)-1], "the config before")
		})
		watched := inScope(w.watched, w.selector, v) && (w.narrow == nil || w.narrow(v) || (v.written.After(w.widened) && !underOldScope))
		if !claimed || !watched || v.dropped || stored[v.event.Message] {
			continue
		}
		unnoticed := v.history > 0 && v.replacedAt != 0 && v.written.Sub(w.replaced) < 2*watchTimeout
		if !unnoticed {
			w.t.Errorf("honesty: the archive lacks %s, and calls that time whole", v)
		}
	}
}
