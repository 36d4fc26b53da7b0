package sim

// The faults that make an open watch look current when it is not, and the clocks that differ between replicas.

import (
	"fmt"
	"strings"
	"time"
)

const (
	// shortHistory makes a quiet position expire. usualHistory is to watchTimeout as 150 s is to the default.
	shortHistory, usualHistory = 10 * time.Second, 5 * watchTimeout
	lastingPrefix              = "marker-"
)

// A slowPlan is drawn apart from the plan, so that the finders still find.
type slowPlan struct {
	slowWatches, skew bool
	// history is how much of it a compaction leaves.
	history time.Duration
}

func (w *world) drawSlow() {
	w.slow = slowPlan{slowWatches: !w.plan.replace && w.chance(40), skew: w.chance(40), history: pick(w, shortHistory, usualHistory)}
	w.tell("slow: %+v", w.slow)
}

// calm says that nothing but its own fault may delay a sink.
func (w *world) calm() bool {
	p := w.plan
	return !p.apiFaults && !p.restarts && !p.kills && !p.reconfigure && !p.replace && !w.slow.slowWatches && !w.fleet.on
}

// keepsHistory says that no position expires while it is being refreshed.
func (w *world) keepsHistory() bool { return !w.plan.compaction || w.slow.history == usualHistory }

func (w *world) slowStep() {
	if !w.slow.slowWatches || w.frameDelay > 0 || w.allStall || !w.chance(15) {
		return
	}
	fault, d := pick(w, "lag", "stall", "long stall"), w.duration()
	switch fault {
	case "lag":
		w.frameDelay = w.upTo(pick(w, 100*time.Millisecond, 3*time.Second))
	case "stall":
		w.stalls++
		d = 2 * watchTimeout
	default:
		// No client can know of an Event that comes and goes while whole watches pass over it, unless
		// a list shows that they are behind. So some Events outlast this fault. See docs/guarantees.md.
		w.allStall, d = true, min(d, eventTTL/2)
		w.writeEverywhere()
	}
	w.tell("watches: %s for %s", fault, d)
	end := trouble(&w.troubles)
	w.later(d, func() {
		w.tell("watches: %s ends", fault)
		w.frameDelay, w.allStall = 0, false
		w.etcd.notify()
		end()
	})
	for range w.rand.IntN(4) {
		w.comeAndGo()
		w.write(pick(w, 0, 0, 40))
		w.sleep(w.upTo(watchTimeout))
	}
	if w.chance(40) {
		w.etcd.compact(0)
	}
}

// comeAndGo writes versions that no list will show.
func (w *world) comeAndGo() {
	namespace, name := pick(w, namespaces...), fmt.Sprint("brief-", len(w.etcd.all))
	for range 1 + w.rand.IntN(3) {
		w.etcd.put(namespace, name, false)
	}
	w.remove(w.etcd.current[namespace+"/"+name])
}

// changeClock gives the next replica a clock that differs from the last one's by minutes. All processes read the
// bubble's clock, so the server's is moved against it while none runs. The server's own time never goes back.
func (w *world) changeClock() {
	if !w.slow.skew || len(w.alive()) > 0 || w.allStall { // a jump would expire the Events that must outlast the stall
		return
	}
	difference := time.Minute + w.upTo(9*time.Minute)
	if w.chance(50) {
		w.sleep(difference)
		difference = -difference
	}
	w.etcd.ahead += difference
	w.fired["clock change"]++
	w.tell("the next replica's clock is %s behind the server's", w.etcd.ahead)
	w.pass(0)
}

// remove deletes Events. In a long stall, it leaves others that a list can show.
func (w *world) remove(versions ...*version) {
	for _, v := range versions {
		if !w.allStall || !strings.HasPrefix(v.event.Name, lastingPrefix) {
			w.etcd.remove(v)
		}
	}
	if w.allStall {
		w.writeEverywhere()
	}
}
