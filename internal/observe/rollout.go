package observe

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/checkpoint"
	"event-exporter/event"
	"event-exporter/internal/story"
)

const (
	deadlineExceeded = "ProgressDeadlineExceeded"
	// replicaSetAvailable is the reason of a Deployment's condition once a rollout is complete. Scaling leaves the condition alone.
	replicaSetAvailable = "NewReplicaSetAvailable"
)

// progress is where a workload stands in its rollouts. Only a status in which the controller has seen the spec counts.
type progress struct {
	// template is that of the current revision, which was last seen at seenAt. seenAt is zero before the first status.
	template digest
	seenAt   int64
	// revision is a Deployment's. The other kinds do not show theirs.
	revision int64
	// announced is the highest revision whose start is written, or 0 if that is not known.
	announced int64
	// openSince is a time before the start of the open rollout, which a revision must be newer than to be that rollout's.
	openSince int64
	// isEdited says that the template has been another since, even if it is the same again.
	isEdited, isOpen, isStalled bool
	// isInferred says that only a change of some kind, which a list showed, suggests the open rollout.
	isInferred bool
}

// followRollout queues the phases that a workload has entered.
func (o *Observer) followRollout(known *subject, w *workload, s sight) {
	p, m := &known.progress, &w.Metadata
	isFirst, isDeployment, at := p.seenAt == 0, s.kind == story.Deployment, o.writeTime(m)
	progressing := w.Status.Conditions.of(string(appsv1.DeploymentProgressing))
	// Was all that this version shows written before, or did it happen before the feature was turned on?
	isOld := !s.isNews || (s.isListed && isFirst && (at.Before(s.before.Time.Add(-time.Second)) ||
		(progressing.Reason == replicaSetAvailable && progressing.LastUpdateTime.Before(s.before.Time.Add(-time.Second)) && w.isRolledOut())))
	p.isEdited = p.isEdited || w.Spec.Template != p.template || (s.isListed && s.isNews)
	if w.Status.ObservedGeneration < m.Generation {
		// The first status that counts may come long after the start. Without a time, it would be taken for a new workload's.
		if isFirst && s.isListed {
			p.openSince = s.before.Time.Unix()
		}
		return
	}
	revision, _ := strconv.ParseInt(m.Annotations.Revision, 10, 64)
	base := phase{subject: known, revision: revision, pods: w.pods(), selector: selectorOf(w)}
	stored, isStored := o.rolling[known.name]
	switch {
	case isFirst && isOld:
		p.isOpen = (isStored && stored.Generation <= m.Generation) || w.showsRollout()
		p.template, p.announced, p.openSince = w.Spec.Template, revision, 0
	case isDeployment && !isFirst && revision == p.revision, !isDeployment && !p.isEdited:
	default:
		start := base
		start.reason, start.since = story.RolloutStarted, p.seenAt+1
		if isFirst && s.isListed {
			start.since = s.before.Time.Unix()
		} else if isFirst {
			start.since = p.openSince
		}
		if !p.isOpen {
			p.openSince = start.since - 1
		}
		p.isInferred = isFirst && s.isListed
		if isFirst && (isStored || w.showsRollout()) {
			p.openSince, p.isInferred = 0, false
		}
		// A list does not show when a rollout began, or whether one has.
		if !s.isListed {
			o.rolling[known.name] = checkpoint.Rolling{Since: at, Generation: m.Generation}
		} else if !isFirst && w.Spec.Template != p.template {
			delete(o.rolling, known.name)
		}
		p.template, p.isOpen, p.isStalled = w.Spec.Template, true, false
		if isOld {
			p.announced = revision
		} else {
			start.manager = managerOf(m, start.since-1)
			o.add(s.notice(m.Namespace, &start, at))
		}
	}
	p.revision, p.seenAt, p.isEdited = revision, max(at.Unix(), 1), false
	// In a rollback, a Deployment's status can be a step ahead of its revision.
	if p.isOpen && w.Spec.Template == p.template {
		o.followOpenRollout(known, w, s, base, isOld)
	}
}

func (o *Observer) followOpenRollout(known *subject, w *workload, s sight, end phase, isOld bool) {
	p, at := &known.progress, o.writeTime(&w.Metadata)
	progressing := w.Status.Conditions.of(string(appsv1.DeploymentProgressing))
	end.rolling, end.since, end.needsStart = o.rolling[known.name], p.openSince, p.isInferred
	switch {
	case w.isRolledOut():
		end.reason, p.isOpen = story.RolloutCompleted, false
		if isOld {
			delete(o.rolling, known.name)
		}
	// The condition of the revision before can linger.
	case progressing.Reason == deadlineExceeded && !p.isStalled && progressing.LastUpdateTime.After(end.rolling.Since):
		end.reason, end.deadline, p.isStalled = story.RolloutStalled, w.Spec.ProgressDeadlineSeconds, true
		isOld = isOld || (s.isListed && progressing.LastUpdateTime.Before(s.before.Time.Add(-time.Second)))
	default:
		return
	}
	if !isOld {
		o.add(s.notice(w.Metadata.Namespace, &end, at))
	}
}

// showsRollout reports whether the status alone shows a rollout under way. A StatefulSet also counts a pod that is being deleted as not updated.
func (w *workload) showsRollout() bool {
	s, p := &w.Status, w.pods()
	return (p.updated < p.existing && (s.UpdateRevision == "" || s.UpdateRevision != s.CurrentRevision)) ||
		slices.Contains([]string{"NewReplicaSetCreated", "FoundNewReplicaSet", "ReplicaSetUpdated", deadlineExceeded}, s.Conditions.of(string(appsv1.DeploymentProgressing)).Reason)
}

// isRolledOut is the test of "kubectl rollout status", but a StatefulSet's partition does not end a rollout.
func (w *workload) isRolledOut() bool {
	p := w.pods()
	return p.updated >= p.desired && p.existing <= p.updated && p.available >= p.desired
}

func selectorOf(w *workload) string {
	selector, err := metav1.LabelSelectorAsSelector(&w.Spec.Selector)
	if err != nil {
		return "" // the owner still tells the revisions apart
	}
	return selector.String()
}

// managerOf names the program that last changed the template, if it did so since a time.
func managerOf(m *metadata, since int64) (manager string) {
	for _, entry := range m.ManagedFields {
		if entry.FieldsV1.Spec.Template != nil && entry.Time.Unix() >= since {
			manager, since = event.Cut(entry.Manager, maxWordBytes), entry.Time.Unix()
		}
	}
	return manager
}

// A phase is the start, the stall or the end of a rollout.
type phase struct {
	*subject
	reason, selector, manager string
	// revision is 0 for a StatefulSet or DaemonSet, whose revisions go by time: those before since are not meant.
	revision, since int64
	rolling         checkpoint.Rolling
	pods            pods
	deadline        int32
	// needsStart says to write an end only if its start was found.
	needsStart bool
}

func (p *phase) String() string { return p.reason + " of " + p.name }

func (p *phase) draft(ctx context.Context, o *Observer, n *notice) (*draft, error) {
	d := &draft{object: referenceTo(p.name, p.uid), reason: p.reason, at: n.at, counter: o.Metrics.Rollouts}
	current := revision{number: p.revision, at: n.at}
	var all revisions
	if p.reason == story.RolloutStarted || p.revision == 0 {
		var err error
		if all, err = o.readRevisions(ctx, p); err != nil {
			return nil, err
		}
		if p.revision == 0 {
			current = all.currentAt(n.at)
		}
	}
	o.mu.Lock()
	announced := p.announced
	o.mu.Unlock()
	switch p.reason {
	case story.RolloutStarted:
		// Quick edits can make several revisions between two statuses.
		next := slices.IndexFunc(all, func(r revision) bool {
			isNew := r.number > announced
			// Scaling moves a ReplicaSet's time too, so that dates a rollback only if someone has changed the template.
			if announced == 0 && r.isRollback && p.revision > 0 && p.manager == "" {
				r.at = r.created
			}
			if announced == 0 {
				isNew = r.at.Unix() >= p.since || (r.number == current.number && r.at.Unix() >= p.since-1)
			}
			return isNew && r.number <= current.number
		})
		if next < 0 {
			return nil, nil //nolint:nilnil // see happening
		}
		started := all[next]
		d.id, d.message = idOf(p.uid, p.reason, started.number), all.describe(next)
		if p.manager != "" && started.number == current.number {
			d.message += " (by " + p.manager + ")"
		}
		if started.at.Before(d.at) && started.at.Unix() >= p.since-1 {
			d.at = started.at
		}
		d.done = func() bool {
			p.announced = max(p.announced, started.number)
			return started.number < current.number
		}
	case story.RolloutStalled:
		d.id, d.isWarning = idOf(p.uid, p.reason, p.revision), true
		d.message = fmt.Sprintf("Revision %d made no progress for %s: %d of %d replicas updated",
			p.revision, short(time.Duration(p.deadline)*time.Second), p.pods.updated, p.pods.desired)
	default:
		d.id, d.message = idOf(p.uid, p.reason, current.number), fmt.Sprintf("Revision %d is available", current.number)
		if !p.rolling.Since.IsZero() {
			d.message += " after " + short(n.at.Sub(p.rolling.Since))
		}
		d.done = func() bool {
			if o.rolling[p.name] == p.rolling {
				delete(o.rolling, p.name)
			}
			return false
		}
		// An edit that was undone at once, or a list, can look like a rollout although there is no new revision.
		if current.number == 0 || current.at.Unix() < p.since || (p.needsStart && announced < current.number) {
			o.mu.Lock()
			defer o.mu.Unlock()
			d.done()
			return nil, nil //nolint:nilnil // see happening
		}
	}
	return d, nil
}
