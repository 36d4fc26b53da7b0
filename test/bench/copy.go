package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"event-exporter/dedupe"
	"event-exporter/internal/spool"
	"event-exporter/internal/testutil/eventtest"
	"event-exporter/internal/testutil/rig"
	"event-exporter/source"
)

const (
	aloneWork, standbyWork = "Copy, a burst without a standby", "Copy, the same with a standby"
	fullCopyWork           = "Copy, a full spool"
	defaultSpoolBytes      = 768 * mib
)

// A pair starts replicas that share a checkpoint. Each has a spool of the default size.
type pair struct {
	*bench
	config, kubeconfig string
}

func (b *bench) newPair(api endpoint, sink string) pair {
	b.starts++
	config := fmt.Sprintf("checkpoint: {name: bench-%d}\n%s", b.starts, ourEntrant(sink).config)
	return pair{b, config, b.kubeconfig(api)}
}

func (p pair) start(dir, awaitedLog string) *rig.Exporter {
	config := fmt.Sprintf("%sspool: {dir: %s, maxBytes: %d, replication: {port: 0}}\n", p.config, dir, defaultSpoolBytes)
	e := rig.StartExporter(p.t, rig.ExporterOptions{Config: config, Kubeconfig: p.kubeconfig, Env: []string{"POD_IP=127.0.0.1"}})
	e.WaitLog(p.t, awaitedLog)
	return e
}

// burstWithStandby counts the leader's CPU until the standby has the whole burst.
func (b *bench) burstWithStandby(recorded *recording) {
	for range b.runs {
		for _, work := range []string{aloneWork, standbyWork} {
			sink, proxy := newCounter(), recorded.startProxy(burstEvents)
			replicas, dirs := b.newPair(proxy.endpoint, ndjsonTo(sink.URL)), []string{rig.TempDir(b.t)}
			running := []*rig.Exporter{replicas.start(dirs[0], "exporting")}
			if work == standbyWork {
				dirs = append(dirs, rig.TempDir(b.t))
				running = append(running, replicas.start(dirs[1], "has a copy"))
			}
			leader := running[0].Process
			leader.WaitUntil(b.t, "the watch", func() bool { return proxy.watches.Load() > 0 })
			time.Sleep(settle)
			cpuBefore, start := cpuTime(b.t, leader), time.Now()
			close(proxy.released)
			b.measure(work, ours, leader, burstEvents, start, cpuBefore, func() (int, time.Time) {
				got, last := sink.count()
				if time.Since(last) < settle || folderBytes(dirs[len(dirs)-1]) < folderBytes(dirs[0]) {
					got--
				}
				return got, last
			})
			for _, e := range running {
				e.Kill()
			}
			proxy.server.Close()
			sink.Close()
		}
	}
}

// fullCopy has new standbys copy a full spool. Memory counts from what each side holds when there is nothing to copy.
func (b *bench) fullCopy() {
	sink, full := newCounter(), rig.TempDir(b.t)
	defer sink.Close()
	b.add(fullCopyWork, ours, millionVersions, float64(fillSpool(full))/1e6)
	for range min(b.runs, 3) {
		replicas, copied := b.newPair(b.direct, "startFrom: now, "+ndjsonTo(sink.URL)), rig.TempDir(b.t)
		leader := replicas.start(full, "exporting")
		cpuTimeOnceQuiet(b.t, leader.Process)
		leaderIdle, start := leader.RSS(b.t), time.Now()
		standby := replicas.start(copied, "has a copy")
		b.add(fullCopyWork, ours, elapsed, float64(time.Since(start).Milliseconds()))
		if got := folderBytes(copied); got < defaultSpoolBytes*9/10 {
			b.t.Fatalf("the copy has %d bytes", got)
		}
		standbyPeak := standby.PeakRSS(b.t)
		b.add(fullCopyWork, "the leader", peakAboveIdle, float64(leader.PeakRSS(b.t)-leaderIdle)/mib)
		standby.Kill()

		const period = 10 * time.Second
		standby = replicas.start(copied, "has a copy")
		cpuBefore := cpuTime(b.t, leader.Process)
		time.Sleep(period)
		b.add(fullCopyWork, "the leader", idleCPU, float64(cpuTime(b.t, leader.Process)-cpuBefore)*1000/float64(period))
		b.add(fullCopyWork, "the standby", peakAboveIdle, float64(standbyPeak-standby.RSS(b.t))/mib)
		standby.Kill()
		leader.Kill()
		check(b.t, os.RemoveAll(copied))
	}
}

func folderBytes(dir string) int64 { return (&spool.Files{Dir: dir}).Usage().Bytes }

// traffic is an API server whose only watch never ends.
type traffic struct {
	spool.API
	feed source.Feed
}

func (t traffic) Feed(dedupe.Scope, source.BeforeGap) source.Feed { return t.feed }

// fillSpool writes a large cluster's Events of the past night, and returns how many fitted.
func fillSpool(dir string) (versions int) {
	ctx, isFull := context.WithCancel(context.Background())
	defer isFull()
	records, at := eventtest.NewTraffic(1), time.Now().Add(-12*time.Hour)
	var log *spool.Spool
	feed := func(_ context.Context, p dedupe.Position, emit func(*source.Entry) error) (err error) {
		defer isFull()
		for ; err == nil && (versions%1000 > 0 || log.Usage().Bytes < defaultSpoolBytes-17*mib); versions++ { // a segment less, so that none is removed
			at = at.Add(5 * time.Millisecond)
			r := records.Next(at)
			p = p.Advance(r.ResourceVersion, r)
			p.CaughtUp = r.Written
			err = emit(&source.Entry{Record: r, Position: p})
		}
		return err
	}
	log = spool.Open(spool.Options{
		Dir: dir, MaxBytes: defaultSpoolBytes, Scopes: []dedupe.Scope{{}}, Now: at, API: traffic{feed: feed},
		Prepare: func(f source.Feed) source.Feed { return f }, Count: func(*source.Entry) {}, Health: new(spool.Health),
	})
	defer log.Close()
	log.Run(ctx)
	return versions
}
