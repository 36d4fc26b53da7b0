// Package status says who leads, and how far each sink has got.
//
// It reads only the checkpoint and the Lease, so it works from anywhere, and when every replica
// is down. The price is that it is as fresh as the last write, and takes ages by this machine's clock.
package status

import (
	"context"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"event-exporter/checkpoint"
	"event-exporter/event"
	"event-exporter/internal/config"
	"event-exporter/internal/kube"
)

const (
	// staleAfter is twice the longest that a leader leaves between two writes.
	staleAfter = 2 * time.Minute
	// behindAfter is the lag that batching and a chat sink's pace cannot explain.
	behindAfter = time.Minute
)

// A State sums a sink up.
type State string

// The states of a sink.
const (
	OK      State = "ok"
	Behind  State = "behind"
	Failing State = "failing"
	// Starting is a sink that has not finished its first list.
	Starting State = "starting"
	// Stopped is a sink that nobody is known to deliver to.
	Stopped  State = "stopped"
	Disabled State = "disabled"
	Removed  State = "removed"
)

// A Report is one exporter's status.
type Report struct {
	Time time.Time `json:"time"`
	// Healthy says that an exporter is running, and that no sink is failing or behind.
	Healthy    bool       `json:"healthy"`
	Checkpoint Checkpoint `json:"checkpoint"`
	// Leader is nil if there is no Lease, or LeaseError says why it could not be read.
	Leader     *Leader `json:"leader"`
	LeaseError string  `json:"leaseError,omitempty"`
	Sinks      []Sink  `json:"sinks"`
}

// Checkpoint says where the checkpoint is, and who last wrote it.
type Checkpoint struct {
	Place
	Writer  string    `json:"writer"`
	Written time.Time `json:"written"`
	Stale   bool      `json:"stale"`
}

// Leader is what the Lease says.
type Leader struct {
	// Identity is empty if the Lease was released.
	Identity string    `json:"identity"`
	Since    time.Time `json:"since,omitzero"`
	Renewed  time.Time `json:"renewed,omitzero"`
	Expires  time.Time `json:"expires,omitzero"`
	Active   bool      `json:"active"`
}

// Sink is one sink's status.
type Sink struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// LagSeconds is how long its oldest undelivered record has waited, or may have if none is being read.
	LagSeconds int64               `json:"lagSeconds"`
	CaughtUp   time.Time           `json:"caughtUp,omitzero"`
	LastError  *checkpoint.Failure `json:"lastError,omitempty"`
	Gaps       []event.Gap         `json:"gaps"`
	// Undecided counts the records that were judged without a lookup that a rule needed.
	Undecided *checkpoint.Undecided `json:"undecided,omitempty"`
	// Reset is a request that the leader has yet to apply.
	Reset *checkpoint.Reset `json:"pendingReset,omitempty"`
}

// Read makes the report. The config says how the exporter should behave, and may be the default one.
func Read(ctx context.Context, api *kube.Client, at Place, c *config.Config) (Report, error) {
	_, state, err := Load(ctx, api, at)
	if err != nil {
		return Report{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lease, err := api.Leases(at.Namespace).Get(ctx, at.Name)
	if err != nil {
		lease = nil
	}
	report := describe(state, lease, c, time.Now().UTC())
	report.Checkpoint.Place = at
	if err != nil && !apierrors.IsNotFound(err) && c.LeaderElection.Enabled {
		report.LeaseError = kube.Explain(err, "get", "leases", at.Namespace).Error()
	}
	return report, nil
}

func describe(state checkpoint.State, lease *coordinationv1.Lease, c *config.Config, now time.Time) Report {
	stale := now.Sub(state.Written) > staleAfter+c.Checkpoint.Interval
	r := Report{Time: now, Checkpoint: Checkpoint{Writer: state.Writer, Written: state.Written, Stale: stale}, Sinks: []Sink{}}
	running := !stale
	if lease != nil {
		r.Leader = leaderOf(&lease.Spec, now)
		// A write after the Lease ran out is from an exporter that no longer holds elections.
		running = running && (r.Leader.Active || state.Written.After(r.Leader.Expires))
	}
	r.Healthy = running
	// A quiet sink is found caught up only when a watch ends, and that is stored a little later.
	quiet := 2*c.Source.WatchTimeout + staleAfter
	for _, name := range slices.Sorted(maps.Keys(state.Sinks)) {
		s := sinkOf(name, state.Sinks[name], running, quiet, now)
		r.Sinks, r.Healthy = append(r.Sinks, s), r.Healthy && s.State != Failing && s.State != Behind
	}
	return r
}

func leaderOf(spec *coordinationv1.LeaseSpec, now time.Time) *Leader {
	l := &Leader{}
	if spec.HolderIdentity != nil {
		l.Identity = *spec.HolderIdentity
	}
	if spec.AcquireTime != nil && spec.RenewTime != nil && spec.LeaseDurationSeconds != nil {
		l.Since, l.Renewed = spec.AcquireTime.UTC(), spec.RenewTime.UTC()
		l.Expires = l.Renewed.Add(time.Duration(*spec.LeaseDurationSeconds) * time.Second)
	}
	l.Active = l.Identity != "" && now.Before(l.Expires)
	return l
}

func sinkOf(name string, stored checkpoint.Sink, running bool, quiet time.Duration, now time.Time) Sink {
	s := Sink{Name: name, CaughtUp: stored.CaughtUp(), LastError: stored.LastError, Gaps: append([]event.Gap{}, stored.Gaps...)}
	s.Undecided, s.Reset = stored.Undecided, stored.Reset
	var lag time.Duration
	if !stored.Waiting.IsZero() {
		lag = now.Sub(stored.Waiting)
	} else if unread := now.Sub(s.CaughtUp); !s.CaughtUp.IsZero() && (!running || stored.Idle || unread > quiet) {
		lag = unread
	}
	s.LagSeconds = int64(max(lag, 0).Seconds())
	listed := true
	for _, position := range stored.Positions {
		listed = listed && position.Version != ""
	}
	switch {
	case !stored.Removed.IsZero():
		s.State = Removed
	case stored.Idle:
		s.State = Disabled
	case !running:
		s.State = Stopped
	case stored.LastError != nil && stored.LastError.Ongoing:
		s.State = Failing
	case lag > behindAfter:
		s.State = Behind
	case !listed:
		s.State = Starting
	default:
		s.State = OK
	}
	return s
}
