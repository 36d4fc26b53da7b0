package sim

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
)

const (
	steps = 40
	// longestFault outlasts eventTTL, and recovery every backoff and timeout.
	longestFault = 140 * time.Second
	recovery     = 75 * time.Second
	// longestParkedDelay lets each parked record have its turn.
	longestParkedDelay = 11 * time.Minute
)

// A plan turns whole families of faults on or off, so that many seeds
// lack the faults that would excuse what another one must not cause.
type plan struct {
	sinkFaults, poison, apiFaults, compaction bool
	restarts, kills, reconfigure, replace     bool
	elect, standby                            bool
	pageSize, spoolBytes                      int
	spool, spoolFaults                        bool
}

func (w *world) chance(percent int) bool { return w.rand.IntN(100) < percent }

func pick[T any](w *world, from ...T) T { return from[w.rand.IntN(len(from))] }

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.rand.Int64N(int64(d/time.Millisecond)))*time.Millisecond + 137*time.Microsecond
}

func (w *world) draw() {
	p := &w.plan
	*p = plan{
		sinkFaults: w.chance(60), poison: w.chance(20), apiFaults: w.chance(40), compaction: w.chance(75),
		restarts: w.chance(40), kills: w.chance(35), reconfigure: w.chance(20), elect: w.chance(20),
		pageSize: pick(w, 3, 10, 500), spool: w.chance(20), spoolBytes: 1 << 30,
	}
	if w.chance(10) {
		// Noticing a new history is best effort, so other faults must leave it its signs.
		*p = plan{replace: true, restarts: p.restarts, pageSize: p.pageSize, spool: p.spool, spoolBytes: p.spoolBytes}
	}
	p.standby = p.elect && !p.spool && !p.reconfigure
	if p.spool {
		w.spoolDir = filepath.Join(w.t.TempDir(), "spool")
		if p.spoolFaults = !p.replace && w.chance(30); p.spoolFaults {
			p.spoolBytes = pick(w, 64<<10, 1<<30)
		}
	}
	if w.chance(35) {
		w.watched = pick(w, namespaces, namespaces[:1], namespaces[1:])
	}
	if w.chance(15) {
		w.selector = "type=Warning"
	}
	w.tell("plan: %+v", *p)
	for range 1 + w.rand.IntN(3) {
		w.addReceiver()
	}
	if last := w.receivers[len(w.receivers)-1]; w.pacesLast {
		// A queue of four records would fall behind for good at that pace.
		last.paced, last.queueBytes = true, max(last.queueBytes, 400_000)
	}
	w.with(w.tenantRand, w.drawTenants)
	w.slow.history = shortHistory
	w.with(w.slowRand, w.drawSlow)
	w.with(w.fleetRand, w.drawFleet)
}

func (w *world) addReceiver() {
	name := fmt.Sprint("sink", len(w.receivers))
	w.receivers = append(w.receivers, &receiver{
		host: name, name: name, added: time.Now(), format: pick(w, "single", "ndjson"), concurrency: pick(w, 1, 4),
		queueBytes: pick(w, 10_000, 40_000, 4<<20), warningsOnly: w.chance(20), fromNow: w.chance(20),
		poisonStatus: http.StatusBadRequest, refusedAtTarget: map[*version]bool{},
	})
}

// play runs the scenario, and leaves everything healthy and stopped.
func (w *world) play() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.with(w.slowRand, func() { w.etcd.ahead = time.Duration(pick(w, 0, 1, -1)) * w.upTo(20*time.Minute) })
	w.write(w.rand.IntN(30))
	w.sleep(1500 * time.Millisecond)
	w.draw()
	w.tell("config:%s", w.config())
	w.tokensToExpire = w.rand.IntN(4) * count(w.plan.apiFaults)
	for range 1 + count(w.plan.standby) {
		w.start()
	}
	w.sleep(w.upTo(50 * time.Millisecond))
	for step := range steps {
		if w.plan.replace && step == steps/2 {
			w.replaceHistory()
		}
		w.step()
		w.with(w.tenantRand, w.tenantStep)
		w.with(w.slowRand, w.slowStep)
		w.with(w.fleetRand, w.fleetStep)
		w.pass(w.upTo(pick(w, 20*time.Millisecond, time.Second, 15*time.Second)))
	}
	for slices.ContainsFunc(w.allTroubles(), func(p *period) bool { return p.to.IsZero() && p != w.lasting }) {
		w.pass(10 * time.Second)
	}
	w.sleep(recovery)
	if w.lasting != nil {
		// Half of the seeds leave time to give records up, and then what is still parked must arrive.
		for range 2 * w.rand.IntN(2) {
			w.writeEverywhere()
			w.sleep(w.tenants.patience())
		}
		w.mended = true
		w.tell("the poison is taken from now on")
		w.sleep(longestParkedDelay)
	}
	w.writeEverywhere()
	w.sleep(recovery / 2)
	w.judgeLive()
	for _, p := range w.alive() {
		w.terminate(p)
	}
	w.unlocked(w.running.Wait)
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

// pass lets time go by, with the cluster's own housekeeping.
func (w *world) pass(d time.Duration) {
	w.sleep(d)
	w.etcd.expire(eventTTL)
	w.etcd.writeOthers(w.rand.IntN(3))
	if w.plan.compaction && w.chance(40) {
		w.etcd.compact(w.slow.history)
	}
}

func (w *world) write(n int) {
	for range n {
		namespace := pick(w, "shop", "shop", "shop", "shop-eu", "shop-eu", pick(w, namespaces...))
		switch existing := w.etcd.existing(); {
		case len(existing) > 0 && w.chance(40):
			v := pick(w, existing[:min(len(existing), pick(w, 2, 1000))]...)
			w.etcd.put(v.event.Namespace, v.event.Name, false)
		case len(existing) > 0 && w.chance(10):
			w.remove(pick(w, existing...))
		default:
			w.etcd.put(namespace, fmt.Sprint("e", w.rand.IntN(300)), false)
		}
	}
}

// writeEverywhere gives every sink a record in every scope.
func (w *world) writeEverywhere() {
	for _, namespace := range namespaces {
		for range 2 {
			w.etcd.put(namespace, fmt.Sprint(lastingPrefix, len(w.etcd.all)), false)
		}
	}
}

func (w *world) step() {
	w.write(pick(w, 0, 1, 1, 2, 3, 5, 25))
	w.sleep(w.upTo(pick(w, 3*time.Millisecond, 300*time.Millisecond)))
	switch p := w.plan; w.rand.IntN(20) {
	case 0, 1, 2:
		when(p.sinkFaults, func() { w.breakSink("503", "400", "429", "hang", "flap", "slow", "lose answers") })
	case 3:
		when(p.poison && w.poisons < 3, w.writePoison)
	case 4, 5:
		when(p.apiFaults, w.breakAPI)
	case 6:
		when(p.restarts, func() { w.restart(w.terminate, nil) })
	case 7:
		when(p.kills, func() { w.restart(w.kill, nil) })
	case 8:
		when(p.reconfigure, func() { w.restart(w.terminate, w.reconfigure) })
	case 9:
		when(p.spoolFaults, w.damageSpool)
	}
}

func when(on bool, f func()) {
	if on {
		f()
	}
}

func (w *world) duration() time.Duration {
	return w.upTo(pick(w, 3*time.Second, 40*time.Second, longestFault))
}

func (w *world) breakSink(faults ...string) {
	// The first sink of several stays healthy, to show that the others do not delay it.
	r := pick(w, w.receivers[min(1, len(w.receivers)-1):]...)
	if r.fault != "" {
		return
	}
	r.fault, r.faulted = pick(w, faults...), true
	end, d := trouble(&r.troubles), w.duration()
	w.tell("%s: %s for %s", r.host, r.fault, d)
	w.later(d, func() {
		r.fault = ""
		end()
	})
}

func (w *world) lastingTrouble() {
	if w.lasting == nil {
		trouble(&w.troubles)
		w.lasting = w.troubles[len(w.troubles)-1]
	}
}

func (w *world) writePoison() {
	w.poisons++
	w.lastingTrouble()
	w.etcd.put("shop", fmt.Sprint("e", w.rand.IntN(300)), true)
	w.tell("poison: %s", w.etcd.all[len(w.etcd.all)-1])
}

func (w *world) breakAPI() {
	if w.apiFault != "" {
		return
	}
	fault := pick(w, "refuse", "hang", "500", "429", "cut", "silence", "stuck", "compact", "tokens", "partition", "delete checkpoint")
	w.tell("API server: %s", fault)
	end, d, heal := trouble(&w.troubles), time.Duration(0), func() {}
	switch fault {
	case "cut":
		w.cuts++
	case "silence":
		w.silences++
	case "stuck":
		w.cuts++
		w.write(3)
		w.stuckBelow = w.etcd.revision
	case "compact":
		w.cuts++
		w.write(3)
		w.etcd.compact(0)
	case "tokens":
		w.tokensToExpire = 3
	case "delete checkpoint":
		w.deleteCheckpoint()
	case "partition":
		p := pick(w, w.alive()...)
		d, p.cutOff, heal = w.duration(), true, func() { p.cutOff = p.dead }
		w.allowRepeatsOnFailover(d)
	default:
		w.cuts++
		d, w.apiFault, heal = w.duration(), fault, func() { w.apiFault = "" }
		w.allowRepeatsOnFailover(d)
	}
	w.etcd.notify()
	w.later(d, func() {
		w.tell("API server: %s ends", fault)
		heal()
		end()
	})
}

// deleteCheckpoint does so under a running leader, and waits for it to be back: without one, the sinks start anew.
func (w *world) deleteCheckpoint() {
	w.sleep(time.Second)
	leads := func(p *process) bool { return !p.cutOff && testutil.ToFloat64(p.daemon.Metrics().Leader) == 1 }
	if w.etcd.now().Sub(w.storedState().Written) > checkpointInterval || !slices.ContainsFunc(w.alive(), leads) {
		return
	}
	w.fired["delete checkpoint"]++
	for w.configMap.object = nil; w.configMap.object == nil; {
		w.pass(5 * time.Second)
	}
}

// allowRepeatsOnFailover covers a leader that loses its Lease to a standby before it can write.
func (w *world) allowRepeatsOnFailover(d time.Duration) {
	if w.plan.standby {
		w.later(d, func() { w.allowRepeats(time.Now(), true) })
	}
}

func (w *world) restart(stop func(*process), meanwhile func()) {
	end := trouble(&w.downtimes)
	stop(pick(w, w.alive()...))
	for range w.rand.IntN(3) {
		w.write(w.rand.IntN(10))
		w.pass(w.duration() / 2)
	}
	w.with(w.slowRand, w.changeClock)
	when(meanwhile != nil, meanwhile)
	w.start()
	end()
	if w.chance(30) {
		w.sleep(w.upTo(30 * time.Millisecond)) // to stop it halfway through catching up
		w.restart(stop, nil)
	}
}

func (w *world) reconfigure() {
	// A config that comes and goes within one outage leaves no trace, which the model does not follow.
	if w.apiFault != "" || !w.stamped() {
		return
	}
	switch r := pick(w, w.receivers...); {
	case w.chance(35) && len(w.receivers) < 4:
		w.sleep(time.Second)
		w.addReceiver()
	case w.chance(50):
		r.name, r.renamedFrom = r.name+"x", r.name
	case w.widened.IsZero():
		w.sleep(time.Second)
		watched, selector := w.watched, w.selector
		w.narrow = func(v *version) bool { return inScope(watched, selector, v) }
		w.watched, w.selector, w.widened = pick(w, nil, namespaces), "", time.Now()
	}
	w.tell("config:%s", w.config())
}

func (w *world) replaceHistory() {
	w.writeEverywhere()
	backup := pick(w, 1, w.etcd.revision)
	for range 2 {
		w.writeEverywhere()
		w.sleep(2 * watchTimeout)
	}
	replace := func() {
		w.tell("etcd goes back from revision %d to %d", w.etcd.revision, backup)
		overtake := w.etcd.revision - backup + 10
		w.etcd.restore(backup)
		w.replaced = time.Now()
		w.fired["replaced history"]++
		w.write(pick(w, 1, overtake))
	}
	if w.chance(50) {
		w.restart(w.terminate, replace)
	} else {
		replace()
	}
	w.sleep(2 * watchTimeout)
}

func (w *world) damageSpool() {
	segments, _ := filepath.Glob(filepath.Join(w.spoolDir, "*.spool"))
	if len(segments) == 0 {
		return
	}
	path := pick(w, segments...)
	data, _ := os.ReadFile(path)
	w.fired["spool damage"]++
	w.tell("damage to %s", filepath.Base(path))
	if len(data) == 0 || w.chance(30) {
		_ = os.Remove(path)
		return
	}
	data[w.rand.IntN(len(data))] ^= 0x10
	_ = os.WriteFile(path, data, 0o600)
}
