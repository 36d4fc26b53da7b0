package observe

// An Event opens a problem, and only the status ends it. Silence proves nothing: a crash loop is silent for five minutes at a time.

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"event-exporter/checkpoint"
	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/internal/story"
)

const (
	maxProblems, maxReasons = 20_000, 3
	// settleTime lets a list of old Events pass, so that one problem gets one end.
	settleTime = 2 * time.Second
	// forgetAfter is how long a problem waits for its workload or node to be listed, or created again.
	forgetAfter = 10 * time.Minute
)

// health is what the status of a workload or node has shown.
type health struct {
	// healthySince is zero while the subject is not healthy.
	healthySince time.Time
	pods         int32
	// wasSeen is false until the first status. rose says that healthySince is the end of a time in which the subject was not healthy.
	wasSeen, rose bool
}

type problem struct {
	checkpoint.Problem
	// heardAt is when this process last learned of trouble, and queuedAt when it queued the problem's end, by its own clock.
	heardAt, queuedAt time.Time
}

// plainReason keeps a tenant's text out of the checkpoint, and out of an Event that bears the exporter's name.
var plainReason = regexp.MustCompile(`^\w{1,64}$`)

func (p *problem) addReason(reason string) {
	if plainReason.MatchString(reason) && len(p.Reasons) < maxReasons && !slices.Contains(p.Reasons, reason) {
		p.Reasons = append(slices.Clip(p.Reasons), strings.Clone(reason))
	}
}

// problemOf finds or opens a subject's problem.
func (o *Observer) problemOf(name string, at time.Time) *problem {
	p := o.problems[name]
	if p == nil {
		if len(o.problems) >= maxProblems {
			story.Trim(o.problems, maxProblems*3/4, func(p *problem) time.Time { return p.heardAt })
		}
		p = &problem{Problem: checkpoint.Problem{Since: at.UTC().Truncate(time.Second)}}
		o.problems[name] = p
	}
	p.heardAt, o.changed = time.Now(), true
	return p
}

// Hear takes each record of the live feed. The observer may be nil.
func (o *Observer) Hear(r *event.Record) {
	if o == nil || !o.Recoveries.Enabled || r.IsForeign() || !(story.IsProblem(r) || story.IsRecovery(r)) {
		return
	}
	// An Event's writer can date it ahead.
	at := slices.MinFunc([]time.Time{r.Written.UTC(), o.Clock.Latest()}, time.Time.Compare)
	o.mu.Lock()
	defer o.mu.Unlock()
	name := o.ownerOf(r)
	if at.After(o.heard) {
		o.heard, o.changed = at, o.changed || story.IsRecovery(r)
	}
	if !story.IsProblem(r) || !story.CanRecover(name) || at.Before(o.heardBefore) {
		return
	}
	if _, _, object := story.Parts(name); o.problems[name] == nil && validation.IsDNS1123Subdomain(object) != nil {
		return // no workload or node has such a name
	}
	p := o.problemOf(name, at)
	switch {
	case !story.IsTermination(r):
		p.addReason(r.Reason)
	case r.Reason == story.OOMKilled:
		p.OOMKills++
	default:
		p.Failures++
	}
	// A container that restarts at once, or a node that reboots quickly, may never show in the status.
	if story.IsTermination(r) || slices.Contains([]string{"BackOff", "Killing", "Evicted", "Rebooted"}, r.Reason) {
		p.Fell, p.Crashed = true, slices.MaxFunc([]time.Time{p.Crashed, at}, time.Time.Compare)
	}
	if s := o.subjects[name]; s != nil && (s.healthySince.IsZero() || (s.rose && !s.healthySince.Before(at.Add(-time.Second)))) {
		p.Fell = true
	}
}

// ownerOf goes by a pod's name if the pod could not be looked up, because a crash that is missed would allow a false recovery.
func (o *Observer) ownerOf(r *event.Record) string {
	owner := story.OwnerOf(r)
	namespace, kind, name := story.Parts(owner)
	if kind != "Pod" || (r.Enrichment != nil && !r.Enrichment.ObjectFailed && !r.Enrichment.Deleted) {
		return owner
	}
	withoutSuffix := func(s string) string { return s[:max(strings.LastIndexByte(s, '-'), 0)] }
	name = withoutSuffix(name)
	for _, guess := range [][2]string{{story.StatefulSet, name}, {story.DaemonSet, name}, {story.Deployment, withoutSuffix(name)}} {
		if s := o.subjects[story.Subject(namespace, guess[0], guess[1])]; s != nil {
			return s.name
		}
	}
	return owner
}

func (o *Observer) noteHealth(known *subject, isHealthy bool, m *metadata, s sight) {
	p := o.problems[known.name]
	switch {
	case !isHealthy:
		known.healthySince = time.Time{}
	case known.wasSeen && known.healthySince.IsZero() && !s.isListed:
		known.healthySince, known.rose = o.Clock.Now(), true
	case s.isListed && s.isNews:
		// The subject may have fallen and risen unseen, up to its last write.
		known.healthySince, known.rose = o.writeTime(m), s.before.Version != ""
	case known.healthySince.IsZero():
		known.healthySince = o.writeTime(m)
	}
	known.wasSeen = true
	if p != nil && !p.Fell && (!isHealthy || (known.rose && !known.healthySince.Before(p.Since))) {
		p.Fell, o.changed = true, true
	}
}

// recoveredAt returns since when a subject has been healthy and has not crashed, if that is for long enough. Otherwise it returns zero.
func (o *Observer) recoveredAt(name string, p *problem) time.Time {
	s := o.subjects[name]
	if s == nil || !s.watch.isLive || s.healthySince.IsZero() || time.Since(p.heardAt) < min(settleTime, o.Recoveries.After) {
		return time.Time{}
	}
	since := slices.MaxFunc([]time.Time{s.healthySince, p.Crashed, p.Since}, time.Time.Compare)
	if o.Clock.Now().Sub(since) < o.Recoveries.After {
		return time.Time{}
	}
	return since
}

func (o *Observer) awaitRecoveries(ctx context.Context) {
	for backoff.Sleep(ctx, time.Second) == nil {
		o.mu.Lock()
		for name, p := range o.problems {
			isOver := !o.recoveredAt(name, p).IsZero()
			switch {
			// Trouble that never showed in the status has no end that the status could tell.
			case isOver && !p.Fell, o.subjects[name] == nil && time.Since(p.heardAt) > forgetAfter:
				delete(o.problems, name)
				o.changed = true
			case isOver && time.Since(p.queuedAt) > o.maxAge():
				namespace, _, _ := story.Parts(name)
				if namespace == "" {
					namespace = metav1.NamespaceDefault
				}
				p.queuedAt = time.Now()
				o.add(&notice{line: line{namespace: namespace}, happening: recovery(name), at: o.Clock.Now()})
			}
		}
		o.mu.Unlock()
	}
}

// A recovery is the end of the problem of the subject that it names.
type recovery string

func (r recovery) String() string { return "the recovery of " + string(r) }

// draft judges again, because the problem may have returned while the notice waited.
func (r recovery) draft(_ context.Context, o *Observer, _ *notice) (*draft, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	name := string(r)
	p := o.problems[name]
	if p == nil {
		return nil, nil //nolint:nilnil // see happening
	}
	since := o.recoveredAt(name, p)
	if since.IsZero() {
		p.queuedAt = time.Time{}
		return nil, nil //nolint:nilnil // see happening
	}
	s, heardAt := o.subjects[name], p.heardAt
	who := fmt.Sprintf("All %d pods have", s.pods)
	if s.watch.kind == story.Node {
		who = "The node has"
	} else if s.pods == 1 {
		who = "Its pod has"
	}
	return &draft{
		id: idOf(s.uid, story.Recovered, p.Since.Unix()), object: referenceTo(name, s.uid), reason: story.Recovered,
		at: since.Add(o.Recoveries.After), counter: o.Metrics.Recoveries,
		message: fmt.Sprintf("%s been ready for %s, after %s over %s", who, short(o.Recoveries.After), p.summary(), short(since.Sub(p.Since))),
		done: func() bool {
			delete(o.problems, name)
			// What was heard during the write is the start of the next problem.
			if p.heardAt != heardAt {
				next := o.problemOf(name, o.Clock.Now())
				next.Fell, next.Reasons = p.Crashed.After(since), p.Reasons
			}
			return false
		},
	}, nil
}

// summary is, for example, "14 OOM kills" or "FailedMount and Unhealthy".
func (p *problem) summary() string {
	var parts []string
	for noun, n := range map[string]int{"OOM kill": p.OOMKills, "failed container": p.Failures} {
		if n == 1 {
			parts = append(parts, "1 "+noun)
		} else if n > 1 {
			parts = append(parts, fmt.Sprintf("%d %ss", n, noun))
		}
	}
	slices.Sort(parts)
	if parts == nil {
		parts = p.Reasons
	}
	if len(parts) < 2 {
		return cmp.Or(strings.Join(parts, ""), "trouble")
	}
	return strings.Join(parts[:len(parts)-1], ", ") + " and " + parts[len(parts)-1]
}

// short gives "5m" and "1m12s".
func short(d time.Duration) string {
	text := max(d, 0).Round(time.Second).String()
	return strings.Replace(strings.Replace(text, "m0s", "m", 1), "h0m", "h", 1)
}
