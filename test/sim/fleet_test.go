package sim

// The default install: two pods that copy the spool, and the rollouts and failures that replace them.

import (
	"io"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"event-exporter/internal/daemon"
)

const (
	// A rollout must get past each new pod within longestUnready, whatever befalls its copy.
	longestUnready = 150 * time.Second
	minReady       = 5 * time.Second
)

// A fleetPlan is drawn apart from the plan, so that the finders still find.
type fleetPlan struct {
	on bool
	// careful means one fault at a time, and only while a copy exists. Then no sink may miss a version.
	careful bool
}

// A pod outlives its process if the container restarts. Its faults are guarded by the world's lock.
type pod struct {
	number int
	dir    string
	// copyFault befalls every request between this pod and another: "cut", "slow" or "blocked".
	copyFault string
	// room is what the pod's disk still takes of a copy, if isFull is set.
	isFull bool
	room   int
}

func (w *world) drawFleet() {
	if w.plan.replace {
		return
	}
	w.fleet = fleetPlan{on: true, careful: w.chance(60)}
	p := &w.plan
	p.elect, p.standby, p.spool, p.reconfigure, w.tenants.emptyDir = true, true, false, false, false
	if p.spoolFaults = !w.fleet.careful && w.chance(40); !p.spoolFaults {
		p.spoolBytes = 1 << 30
	}
	if w.fleet.careful {
		p.apiFaults, p.restarts, p.kills, p.compaction = false, false, false, true
		w.slow.slowWatches, w.slow.history = false, usualHistory
	}
	w.tell("fleet: %+v", w.fleet)
}

// joinFleet gives a process its pod. That is a new one, unless a container is restarting.
func (w *world) joinFleet(p *process) {
	if p.pod, w.nextPod = w.nextPod, nil; p.pod == nil {
		p.pod = w.newPod()
	}
	w.spoolDir = p.pod.dir
}

func (w *world) newPod() *pod {
	return &pod{number: len(w.processes), dir: filepath.Join(w.t.TempDir(), "spool")}
}

func (w *world) connect(p *process, options *daemon.Options) {
	options.PeerNetwork = &network{world: w, process: p}
	options.WrapCopy = func(file io.Writer) io.Writer { return podDisk{w, p.pod, file} }
}

type podDisk struct {
	world *world
	pod   *pod
	file  io.Writer
}

func (d podDisk) Write(data []byte) (int, error) {
	d.world.mu.Lock()
	defer d.world.mu.Unlock()
	if !d.pod.isFull || len(data) <= d.pod.room {
		d.pod.room -= len(data)
		return d.file.Write(data)
	}
	d.world.fired["standby's disk full"]++
	n, _ := d.file.Write(data[:max(d.pod.room, 0)])
	d.pod.room = 0
	return n, syscall.ENOSPC
}

func (w *world) leader() *process {
	i := slices.IndexFunc(w.alive(), func(p *process) bool { return testutil.ToFloat64(p.daemon.Metrics().Leader) == 1 })
	if i < 0 {
		return nil
	}
	return w.alive()[i]
}

// goOn lets the cluster work for a while.
func (w *world) goOn(d time.Duration) {
	w.write(w.rand.IntN(4))
	w.pass(d)
}

// await goes on until done, and reports whether that came in time.
func (w *world) await(limit time.Duration, done func() bool) bool {
	for began := time.Now(); !done(); w.goOn(w.upTo(3 * time.Second)) {
		if time.Since(began) > limit {
			return false
		}
	}
	return true
}

// fleetStep replaces pods while a sink is down for longer than etcd's history.
func (w *world) fleetStep() {
	if !w.fleet.on || !w.chance(8) {
		return
	}
	r := pick(w, w.receivers...)
	if r.fault == "" {
		r.fault, r.faulted = "503", true
		defer trouble(&r.troubles)()
		defer func() { r.fault = "" }()
	}
	for range 3 {
		w.comeAndGo()
		w.goOn(w.upTo(usualHistory))
	}
	for range 1 + w.rand.IntN(2) {
		if w.fleet.careful {
			w.awaitCopy()
		}
		end := trouble(&w.downtimes)
		pick(w, w.rollOut, w.rollOut, w.killLeader, w.deposeLeader)()
		end()
	}
	w.goOn(w.upTo(usualHistory))
}

// awaitCopy asks the checkpoint, as an operator would.
func (w *world) awaitCopy() {
	w.sleep(3 * checkpointInterval)
	if !w.await(longestUnready, func() bool { s := w.storedState().Spool; return s != nil && s.Copies > 0 }) {
		w.t.Errorf("no copy, long after the last fault: %+v", w.storedState().Spool)
	}
}

// rollOut does what a Deployment does: it stops an old pod once a new one is ready, and starts the next at the same time.
func (w *world) rollOut() {
	w.tell("rollout")
	w.fired["rollout"]++
	old := w.alive()
	w.rand.Shuffle(len(old), func(i, j int) { old[i], old[j] = old[j], old[i] })
	var pods []*pod
	stopping := 0
	for _, p := range old {
		next := w.newPod()
		// One new pod that cannot copy must cost nothing, as the other one has the spool.
		switch fault := pick(w, "", "cut", "slow", "blocked", "full"); {
		case w.fleet.careful && slices.ContainsFunc(pods, (*pod).cannotCopy):
		case fault == "full":
			next.isFull, next.room = true, w.rand.IntN(3000)
		default:
			next.copyFault = fault
		}
		w.tell("new pod: %+v", *next)
		w.nextPod, pods = next, append(pods, next)
		w.start()
		started := w.processes[len(w.processes)-1]
		isReady := w.await(longestUnready, func() (ready bool) {
			w.unlocked(func() { ready = started.daemon.IsReady() })
			return ready
		})
		if !isReady && !w.plan.apiFaults {
			w.t.Errorf("a new pod was not ready after %s", longestUnready)
		}
		w.goOn(minReady)
		stopping++
		w.later(0, func() {
			w.terminate(p)
			stopping--
		})
	}
	w.await(time.Minute, func() bool { return stopping == 0 })
	w.goOn(w.upTo(10 * time.Second))
	for _, p := range pods {
		w.later(time.Duration(count(!w.fleet.careful))*w.duration(), func() { p.copyFault, p.isFull = "", false })
	}
}

func (p *pod) cannotCopy() bool { return p.isFull || p.copyFault == "blocked" }

func (w *world) killLeader() {
	p := w.leader()
	if p == nil {
		return
	}
	w.fired["leader killed"]++
	w.spoolDir = p.pod.dir
	w.kill(p)
	if w.chance(50) {
		w.tell("the container restarts")
		p.pod.dir, w.nextPod = w.spoolDir, p.pod
	}
	w.goOn(w.upTo(pick(w, time.Second, 30*time.Second)))
	w.start()
	w.goOn(20 * time.Second)
}

// deposeLeader cuts the leader off from the API server. It still serves its spool, or does so again later.
func (w *world) deposeLeader() {
	p := w.leader()
	if p == nil || p.cutOff {
		return
	}
	w.tell("the leader is cut off")
	w.fired["leader deposed"]++
	defer trouble(&w.troubles)()
	p.pod.copyFault = pick(w, "", "blocked")
	w.goOn(w.upTo(5 * time.Second))
	p.cutOff = true
	w.etcd.notify()
	w.goOn(20*time.Second + w.upTo(20*time.Second))
	w.allowRepeats(time.Now(), true)
	p.pod.copyFault = ""
	w.goOn(w.upTo(20 * time.Second))
	p.cutOff = p.dead
}
