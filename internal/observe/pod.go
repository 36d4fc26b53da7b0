package observe

import (
	"context"
	"time"

	"event-exporter/internal/observe/termination"
	"event-exporter/internal/story"
)

// reportDelay is how long a kubelet may take to report a container's end, with the error of its clock.
const reportDelay = 2 * time.Minute

type pod struct{ termination.Pod }

func (p *pod) place() (namespace, version string) {
	return p.Metadata.Namespace, p.Metadata.ResourceVersion
}

// seePod queues the pod's failures that are recent and new.
func (o *Observer) seePod(p *pod, s sight) {
	// A pod that changed while no process ran also shows failures that were written before. Only their times tell those apart.
	var writtenUntil time.Time
	if s.isListed && !s.hasListed {
		if writtenUntil = s.before.Time; s.before.Version != "" {
			writtenUntil = writtenUntil.Add(-reportDelay)
		}
	}
	for _, t := range p.Terminations(func(id uint64, at time.Time) bool {
		return o.Clock.Now().Sub(at) < o.maxAge() && o.remember(id) && s.isNews && !at.Before(writtenUntil)
	}) {
		o.add(s.notice(p.Metadata.Namespace, new(failure(t)), t.FinishedAt))
	}
}

type failure termination.Termination

func (f *failure) String() string { return "pod " + f.Pod + ": " + f.Message }

func (f *failure) draft(_ context.Context, o *Observer, n *notice) (*draft, error) {
	object := referenceTo(story.Subject(n.namespace, "Pod", f.Pod), f.PodUID)
	object.FieldPath = f.FieldPath
	return &draft{id: f.ID, object: object, reason: f.Reason, message: f.Message, node: f.Node, isWarning: true, at: n.at, counter: o.Metrics.Terminations}, nil
}
