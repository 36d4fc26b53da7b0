// Package replica keeps a copy of the spool on each replica that may become the leader.
//
// Every replica publishes itself in a ConfigMap, serves its folder, and asks each peer once a second what it holds.
// A replica that does not lead copies what it lacks, from any peer. The Lease alone decides who leads, and no sink waits
// for a copy. Every other wait has a bound too. The price is that a copy which cannot be made is only reported.
package replica

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/backoff"
	"event-exporter/internal/kube"
	"event-exporter/internal/spool"
)

const (
	pollInterval = time.Second
	// requestTimeout also ends the request for a segment. What has come by then is kept, and the next request goes on from there.
	requestTimeout = 5 * time.Second
	// patience is how long a copy is waited for while it makes no progress. It is also the most that a copy delays a campaign,
	// and then the start of a term. Both together stay well within etcd's history.
	patience = 30 * time.Second
	// maxUnready lets a rollout go on in spite of a copy that never ends. Helm waits five minutes for all pods.
	maxUnready = 2 * time.Minute
	// heirTimeout is time for a new pod to start, if its node has the image.
	heirTimeout = 15 * time.Second
)

// A role is what a replica tells its peers about itself.
type role string

const (
	following role = "following"
	leading   role = "leading"
	leaving   role = "leaving"
)

// Options configure a replica.
type Options struct {
	Files   *spool.Files
	Network Network
	// ConfigMaps holds the roster, which is named Namespace/Name.
	ConfigMaps      kube.Resource[corev1.ConfigMap]
	Namespace, Name string
	// Identity names this replica for people.
	Identity string
	Clock    *kube.Clock
	Log      zerolog.Logger
}

// A Replica is one process's part in the copying. It is safe for concurrent use.
type Replica struct {
	Options
	// copying is a lock, held while the folder is written.
	copying chan struct{}
	// rosterWanted asks for the roster to be read soon.
	rosterWanted chan struct{}

	mu   sync.Mutex
	role role
	// mayCopy ends when the role is no longer following.
	mayCopy     context.Context
	stopCopying context.CancelFunc
	// joined is when the replica last began to take part. It is zero while it does not.
	joined time.Time
	// progressed is when the replica joined, or when its copy last grew.
	progressed time.Time
	// matched is when a peer last answered, and had nothing more to copy.
	matched time.Time
	// settled says that the first copy since joining is complete, or is no longer waited for.
	settled bool
	// peers are by key. The map is nil until the roster has been read.
	peers map[string]*peer
	// rosterErr is why the replica is not published. rosterRead is closed after the next attempt that begins.
	rosterErr  error
	rosterRead chan struct{}
}

// New returns a replica that has not joined yet.
func New(options Options) *Replica {
	r := &Replica{Options: options, copying: make(chan struct{}, 1), rosterWanted: make(chan struct{}, 1), rosterRead: make(chan struct{})}
	r.setRole(following)
	return r
}

// Join says whether the replica takes part. One that cannot become the leader needs no copy.
func (r *Replica) Join(takesPart bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if takesPart == !r.joined.IsZero() {
		return
	}
	if r.joined = (time.Time{}); takesPart {
		r.joined, r.progressed, r.settled = time.Now(), time.Now(), false
	}
	r.wantRoster()
}

// setRole returns once no copy is being written that the new role forbids.
func (r *Replica) setRole(next role) {
	r.mu.Lock()
	if r.role = next; next == following {
		r.mayCopy, r.stopCopying = context.WithCancel(context.Background())
		r.mu.Unlock()
		return
	}
	r.settled = true
	r.stopCopying()
	r.mu.Unlock()
	r.copying <- struct{}{}
	<-r.copying
}

// isJoining reports whether the first copy since joining is still worth waiting for. It needs the lock.
func (r *Replica) isJoining() bool {
	if r.settled || r.joined.IsZero() {
		return false
	}
	// A leader has taken in what the others held, so whoever has copied the leader need not wait for a peer that is silent.
	hasLeaders := r.anyPeer(func(p *peer) bool { return p.wasCopied && p.role == leading })
	waits := r.anyPeer(func(p *peer) bool { return p.holdsMore || (!p.wasCopied && !hasLeaders) }) ||
		(r.peers == nil && !errors.Is(r.rosterErr, errCannotJoin))
	if waits && time.Since(r.progressed) < patience && time.Since(r.joined) < maxUnready {
		return true
	}
	if r.settled = true; waits {
		r.Log.Warn().Msg("going on without a whole copy of the spool, so that a rollout can finish")
	} else if len(r.peers) > 0 {
		r.Log.Info().Msg("this replica has a copy of the spool")
	}
	return false
}

func (r *Replica) anyPeer(is func(*peer) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.peers)), is)
}

// IsReady reports whether a rollout may stop the next of the other replicas.
func (r *Replica) IsReady() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.isJoining()
}

// AwaitCopy comes before a campaign, so that the Lease goes to a replica that holds the spool.
func (r *Replica) AwaitCopy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for began := time.Now(); ; {
		r.mu.Lock()
		// A replica that has long heard from no peer may lack anything. The others need only a head start.
		isCutOff := len(r.peers) > 0 && began.Sub(r.matched) > patience && time.Since(began) < requestTimeout
		waits := r.isJoining() || isCutOff || r.anyPeer(func(p *peer) bool { return p.holdsMore })
		r.mu.Unlock()
		if !waits || backoff.Sleep(ctx, pollInterval/20) != nil {
			return
		}
	}
}

// Lead copies what the peers have written last, and then leaves the folder alone until end is called.
func (r *Replica) Lead(ctx context.Context) (end func()) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r.eachAnsweringPeer(func(p *peer) {
		for r.poll(ctx, p) {
		}
	})
	r.setRole(leading)
	return func() { r.setRole(following) }
}

// Leave returns once the peers have copied what this replica holds, or have stopped making progress.
// If no other stays, it asks needsHeir once, and may wait a while for a new peer. That saves a backlog when all pods are deleted at once.
func (r *Replica) Leave(ctx context.Context, needsHeir func(context.Context) bool) {
	r.setRole(leaving)
	isNeeded := sync.OnceValue(func() bool { return needsHeir(ctx) })
	own, _ := r.Files.Index() // a folder that cannot be read has nothing to wait for
	var hasHeir atomic.Bool
	for began := time.Now(); ; {
		r.eachAnsweringPeer(func(p *peer) {
			if r.handOver(ctx, p, own) {
				hasHeir.Store(true)
			}
		})
		if hasHeir.Load() || len(own.Segments) == 0 || !isNeeded() || time.Since(began) > heirTimeout || backoff.Sleep(ctx, pollInterval/4) != nil {
			return
		}
	}
}

// handOver waits while a peer copies, and reports whether the peer stays with all that it will take.
func (r *Replica) handOver(ctx context.Context, p *peer, own spool.Index) bool {
	var before int64
	for progressed := time.Now(); time.Since(progressed) < requestTimeout; {
		if state, err := r.askState(ctx, p); err == nil {
			_, lacking := state.Lacks(own)
			if lacking == 0 || state.Role != following {
				return state.Role != leaving
			}
			if lacking != before {
				before, progressed = lacking, time.Now()
			}
		} else if p.ctx.Err() != nil {
			break
		}
		if backoff.Sleep(ctx, pollInterval/4) != nil {
			break
		}
	}
	return false
}

// eachAnsweringPeer calls f for them all at once, and waits.
func (r *Replica) eachAnsweringPeer(f func(*peer)) {
	var calls sync.WaitGroup
	defer calls.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.peers {
		if time.Since(p.answered) < 2*requestTimeout {
			calls.Go(func() { f(p) })
		}
	}
}

// Copies counts the peers that keep up with this leader. If there is none, the error says why.
func (r *Replica) Copies() (copies int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	err = errors.New("no other replica is running")
	for _, key := range slices.Sorted(maps.Keys(r.peers)) {
		switch p := r.peers[key]; {
		case p.keepsUp:
			copies++
		case p.err != nil:
			err = p.explain()
		case p.role != leaving:
			err = errors.New(p.Identity + " has not caught up; see its log")
		}
	}
	if copies > 0 {
		return copies, nil
	}
	if r.rosterErr != nil {
		return 0, r.rosterErr
	}
	return 0, err
}
