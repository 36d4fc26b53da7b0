package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/client-go/rest"

	"event-exporter/internal/config"
	"event-exporter/internal/daemon"
	"event-exporter/internal/kube"
	"event-exporter/internal/spool/replica"
	"event-exporter/sinks"
	"event-exporter/sinks/webhook"
)

const (
	eventTTL           = 100 * time.Second
	watchTimeout       = 12 * time.Second
	checkpointInterval = 2 * time.Second
)

var namespaces = []string{"shop", "shop-eu", "quiet"}

// A world is one seed's cluster, exporters and receivers.
type world struct {
	t     *testing.T
	rand  *rand.Rand
	story io.Writer
	plan  plan
	// pacesLast makes the last of the first sinks a paced one. It is not drawn, so that the finders still find.
	pacesLast bool
	// tenantRand is nil for a seed without tenants.
	tenantRand *rand.Rand
	tenants    tenantPlan
	// slowRand is nil for a finder.
	slowRand *rand.Rand
	slow     slowPlan
	// fleetRand is nil for a seed whose replicas do not copy the spool. cutRand is for the requests between them.
	fleetRand, cutRand *rand.Rand
	fleet              fleetPlan
	// nextPod, if set, is where the next process runs.
	nextPod *pod
	// bucket is nil for a seed without an archive.
	bucket *bucket

	mu                       sync.Mutex
	etcd                     *etcd
	configMap, lease, roster stored
	checkpoint               string
	requests                 int
	receivers                []*receiver
	processes                []*process
	running                  sync.WaitGroup

	// The scope, and when each namespace entered it.
	watched  []string
	selector string
	widened  time.Time
	narrow   func(*version) bool
	spoolDir string

	apiFault                   string
	cuts, silences, stuckBelow int
	// A stalled watch brings nothing, and yet ends on time. stalls hits the open watches, and allStall the new ones too.
	stalls   int
	allStall bool
	// frameDelay is the time that a watch takes for each frame.
	frameDelay          time.Duration
	tokensToExpire      int
	troubles, downtimes []*period
	// lasting is the trouble that begins with the first poison or with hanging lookups, and never ends.
	lasting *period
	// mended says that the sinks take poison at last.
	mended   bool
	poisons  int
	replaced time.Time
	// lastListed is the revision of the last list.
	lastListed int
	// refusals are the times at which a watch or a list could not go on from its version.
	refusals []time.Time
	// stopping is when the last SIGTERM came.
	stopping time.Time
	// fired counts the faults that an exporter really met.
	fired map[string]int
}

// A period has no end while it lasts.
type period struct{ from, to time.Time }

// A process is one run of the exporter.
type process struct {
	daemon *daemon.Daemon
	stop   context.CancelFunc
	done   chan struct{}
	log    *processLog
	// Only a fleet's processes have these.
	pod   *pod
	serve replica.Handler
	// A process that is cut off reaches no API server. A dead one reaches nothing.
	cutOff, dead bool
}

func (w *world) tell(format string, args ...any) {
	if w.story != io.Discard {
		_, _ = fmt.Fprintf(w.story, "%9s  %.600s\n", clock(time.Now()), fmt.Sprintf(format, args...))
	}
}

func (w *world) config() string {
	var text strings.Builder
	fmt.Fprintf(&text, `
server: {address: ""}
enrich: {enabled: %t}
source: {namespaces: [%s], fieldSelector: %q, eventTTL: %s, watchTimeout: %s, timeout: 10s, pageSize: %d}
checkpoint: {interval: %s}
leaderElection: {enabled: %t}
spool: {dir: %q, maxBytes: %d}
sinks:
`, w.tenants.enriches(), strings.Join(w.watched, ","), w.selector, eventTTL, watchTimeout, w.plan.pageSize, checkpointInterval, w.plan.elect, w.spoolDir, w.plan.spoolBytes)
	giveUpAfter := "auto"
	if w.tenants.giveUpAfter != 0 {
		giveUpAfter = w.tenants.giveUpAfter.String()
	}
	for _, r := range w.receivers {
		url, rule := "http://"+r.host, []string{}
		if r.templated {
			url += "/{{ .Namespace }}"
		}
		sink := fmt.Sprintf("webhook: {url: '%s', format: %s, concurrency: %d, batch: {records: 8}}", url, r.format, r.concurrency)
		if r.paced {
			sink = fmt.Sprintf("paced: {url: 'http://%s'}", r.host)
		}
		if r.hasDeadLetter {
			sink += fmt.Sprintf(", deadLetter: {webhook: {url: 'http://%s%s'}}", r.host, deadLetterPath)
		}
		if r.warningsOnly {
			rule = append(rule, "type: Warning")
		}
		if r.byLabel {
			rule = append(rule, "labels: {team: pay}")
		}
		fmt.Fprintf(&text, "  %s: {renamedFrom: %q, queueBytes: %d, startFrom: %s, giveUpAfter: %s, match: [{%s}], %s}\n",
			r.name, r.renamedFrom, r.queueBytes, map[bool]string{true: "now", false: "beginning"}[r.fromNow],
			giveUpAfter, strings.Join(rule, ", "), sink)
	}
	if w.bucket != nil {
		text.WriteString("  keep: {archive: {}}\n")
	}
	return text.String()
}

// start needs the world's lock, as do the methods after it.
func (w *world) start() {
	if w.tenants.emptyDir {
		w.spoolDir = filepath.Join(w.t.TempDir(), "spool")
	}
	p := &process{done: make(chan struct{}), log: &processLog{world: w, number: len(w.processes)}}
	if w.fleet.on {
		w.joinFleet(p)
	}
	c, err := config.Parse("sim", []byte(w.config()), config.Options{Types: []sinks.Type{webhook.Type, pacedType, w.archiveType(p)}})
	if err != nil {
		w.t.Fatal(err)
	}
	api := &rest.Config{Host: "http://api", Transport: roundTripper(func(r *http.Request) (*http.Response, error) { return w.serveAPI(p, r) })}
	options := daemon.Options{
		Config: c, Cluster: kube.Cluster{Config: api, Namespace: "monitoring"}, Log: zerolog.New(p.log),
		SinkTransport: roundTripper(func(r *http.Request) (*http.Response, error) { return w.serveSink(p, r) }),
	}
	if w.fleet.on {
		w.connect(p, &options)
	}
	p.daemon, err = daemon.New(options)
	if err != nil {
		w.t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	p.stop, w.processes = stop, append(w.processes, p)
	w.tell("process %d starts", len(w.processes)-1)
	for _, name := range slices.Sorted(maps.Keys(w.storedState().Sinks)) {
		s := w.storedState().Sinks[name]
		stored, _ := json.Marshal([]any{s.Positions, s.Owed})
		w.tell("  stored for %s: %s", name, stored)
	}
	w.running.Go(func() {
		defer close(p.done)
		if err := p.daemon.Run(ctx); err != nil {
			w.t.Errorf("the exporter failed: %v", err)
		}
	})
}

func (w *world) alive() (alive []*process) {
	for _, p := range w.processes {
		if !p.dead {
			alive = append(alive, p)
		}
	}
	return alive
}

func (w *world) terminate(p *process) {
	w.tell("SIGTERM")
	began := time.Now()
	w.stopping = began
	p.stop()
	w.unlocked(func() { <-p.done })
	if took := time.Since(began); took > 30*time.Second {
		w.t.Errorf("the shutdown took %s, which a pod does not get", took)
	}
	p.dead, p.cutOff = true, true
	w.allowRepeats(began, false)
}

// kill cuts a process off from everything at once, and lets it wind down unseen.
func (w *world) kill(p *process) {
	w.tell("kill -9")
	p.log.end()
	p.dead, p.cutOff = true, true
	w.etcd.notify()
	w.allowRepeats(time.Now(), true)
	if w.spoolDir != "" {
		// The next process gets what had reached the disk.
		left := filepath.Join(w.t.TempDir(), "spool")
		if err := os.CopyFS(left, os.DirFS(w.spoolDir)); err != nil && !os.IsNotExist(err) {
			w.t.Fatal(err)
		}
		w.spoolDir = left
	}
	p.stop()
}

// sleep ends with a check of every running pipeline's invariants.
func (w *world) sleep(d time.Duration) {
	alive := w.alive()
	w.unlocked(func() {
		time.Sleep(d)
		for _, p := range alive {
			if err := p.daemon.Check(); err != nil && !w.t.Failed() {
				w.t.Errorf("invariant: %v", err)
			}
		}
	})
}

// trouble opens a period in a list, and returns the function that ends it.
func trouble(list *[]*period) (end func()) {
	p := &period{from: time.Now()}
	*list = append(*list, p)
	return func() { p.to = time.Now() }
}

// later runs f with the world's lock, after d.
func (w *world) later(d time.Duration, f func()) {
	w.running.Go(func() {
		time.Sleep(d)
		w.mu.Lock()
		defer w.mu.Unlock()
		f()
	})
}
