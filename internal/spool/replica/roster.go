package replica

// The roster is a ConfigMap with an entry for each replica, under its key. It holds no secret.
// Whoever may write it can publish a key, and then read the spool.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/internal/kube"
)

const (
	// The roster is read every rosterInterval, and sooner when a peer comes or goes, but with rosterPause in between.
	rosterInterval, rosterPause = 15 * time.Second, 500 * time.Millisecond
	// A replica that was killed stays in the roster until its entry expires.
	renewAfter, expireAfter = time.Minute, 5 * time.Minute
	// UnpublishTimeout is how long Run goes on after its context has ended.
	UnpublishTimeout = 2 * time.Second
	maxPeers         = 32
	maxIdentityBytes = 300
)

var (
	keyPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)
	// errCannotJoin marks a failure that only an operator can end, so that nothing waits for it.
	errCannotJoin = errors.New("this replica takes no part in copying the spool")
)

// RosterName returns the name of the ConfigMap that goes with a checkpoint.
func RosterName(checkpoint string) string { return checkpoint + "-peers" }

type entry struct {
	Identity string         `json:"identity"`
	Address  netip.AddrPort `json:"address"`
	Renewed  time.Time      `json:"renewed"`
}

// Run publishes the replica while it takes part, serves its peers and follows them, until ctx ends.
func (r *Replica) Run(ctx context.Context) {
	var followers sync.WaitGroup
	defer followers.Wait()
	var address netip.AddrPort
	for published := false; ; {
		r.mu.Lock()
		takesPart, read := !r.joined.IsZero(), r.rosterRead
		r.rosterRead = make(chan struct{})
		r.mu.Unlock()

		var entries map[string]entry
		var err error
		if takesPart && !address.IsValid() {
			if address, err = r.Network.Listen(ctx, r.serve); err != nil {
				err = fmt.Errorf("%w: %w; check POD_IP and spool.replication.port", errCannotJoin, err)
			}
		}
		if err == nil && (takesPart || published) {
			entries, err = r.updateRoster(ctx, address, takesPart)
			published = takesPart || err != nil
		}
		if ctx.Err() == nil {
			r.setPeers(ctx, &followers, entries, takesPart, err)
		}
		close(read)
		if !r.awaitNextRead(ctx, err != nil && !errors.Is(err, errCannotJoin)) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), UnpublishTimeout)
			defer cancel()
			if published {
				_, _ = r.updateRoster(ctx, address, false) // the entry expires too
			}
			return
		}
	}
}

func (r *Replica) wantRoster() {
	select {
	case r.rosterWanted <- struct{}{}:
	default:
	}
}

func (r *Replica) awaitNextRead(ctx context.Context, retries bool) bool {
	wait := rosterInterval
	if retries {
		wait = requestTimeout
	}
	if backoff.Sleep(ctx, rosterPause) == nil {
		select {
		case <-r.rosterWanted:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// updateRoster adds, renews or removes this replica's entry, and returns the others.
func (r *Replica) updateRoster(ctx context.Context, address netip.AddrPort, takesPart bool) (others map[string]entry, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	verb := ""
	for range 5 {
		others, verb, err = r.tryUpdate(ctx, address, takesPart)
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			break
		}
	}
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return nil, fmt.Errorf("%w: ConfigMap %s: %w", errCannotJoin, r.Name, kube.Explain(err, verb, "configmaps", r.Namespace))
	}
	return others, kube.Explain(err, verb, "configmaps", r.Namespace)
}

func (r *Replica) tryUpdate(ctx context.Context, address netip.AddrPort, takesPart bool) (others map[string]entry, verb string, err error) {
	roster, err := r.ConfigMaps.Get(ctx, r.Name)
	isNew := apierrors.IsNotFound(err)
	if isNew {
		// The label of a checkpoint would make status take this for one.
		roster = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: r.Name, Labels: map[string]string{"app.kubernetes.io/component": "event-exporter-peers"}}}
	} else if err != nil {
		return nil, "get", err
	}
	now, ownKey := r.Clock.Now().Truncate(time.Second), r.Network.Key()
	data, others := map[string]string{}, map[string]entry{}
	for _, key := range slices.Sorted(maps.Keys(roster.Data)) {
		var e entry
		isValid := json.Unmarshal([]byte(roster.Data[key]), &e) == nil && e.Address.IsValid()
		switch age := now.Sub(e.Renewed).Abs(); {
		case !keyPattern.MatchString(key), isValid && key == ownKey && takesPart && age < renewAfter:
			data[key] = roster.Data[key]
		case isValid && key != ownKey && age < expireAfter && (e.Address != address || !takesPart): // else a container that ran here before
			if data[key] = roster.Data[key]; len(others) < maxPeers {
				e.Identity = event.Cut(e.Identity, maxIdentityBytes)
				others[key] = e
			}
		}
	}
	if takesPart && data[ownKey] == "" {
		own, _ := json.Marshal(entry{r.Identity, address, now}) // it cannot fail
		data[ownKey] = string(own)
	}
	if maps.Equal(data, roster.Data) {
		return others, "", nil
	}
	if roster.Data = data; isNew {
		_, err = r.ConfigMaps.Create(ctx, roster)
		return others, "create", err
	}
	_, err = r.ConfigMaps.Update(ctx, r.Name, roster)
	return others, "update", err
}

// setPeers starts and stops the followers. After an error it keeps the peers, so that the copy goes on while the API server is down.
func (r *Replica) setPeers(ctx context.Context, followers *sync.WaitGroup, entries map[string]entry, takesPart bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if errors.Is(err, errCannotJoin) && !errors.Is(r.rosterErr, errCannotJoin) {
		r.Log.Error().Err(err).Msg("the spool is not copied, so a rollout can erase what a sink is owed; retrying")
	}
	if r.rosterErr = err; err != nil && takesPart {
		return
	}
	peers := map[string]*peer{}
	for key, p := range r.peers {
		if takesPart && entries[key].Address == p.Address {
			peers[key] = p
		} else {
			p.stop()
		}
	}
	if r.peers = nil; !takesPart {
		return
	}
	r.peers = peers
	for key, e := range entries {
		if peers[key] == nil {
			p := &peer{entry: e, transport: r.Network.Transport(key), answered: time.Now()}
			p.ctx, p.stop = context.WithCancel(ctx)
			peers[key] = p
			followers.Go(func() { r.follow(p) })
		}
	}
}
