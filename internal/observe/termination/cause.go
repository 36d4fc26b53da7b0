package termination

// A pod's status does not say why a container ended. This file looks for the signs that the end was not the container's own.
// A run gets its Event if any one version of its pod shows it as a failure.

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// exitLost is what a runtime reports, once it is back, for a container that ended without its seeing how.
	exitLost = 255
	// shortestReboot is the least time from a container's start until its runtime is back from a reboot.
	shortestReboot = time.Minute
	// clockSkew is how far a node's clock may be behind the API server's, before a stop looks like a failure.
	clockSkew = 5 * time.Second
)

func (f failure) isWorthAnEvent() bool {
	switch {
	case f.FinishedAt.IsZero(), f.diedWithNode():
		return false
	case f.Reason == reasonOOMKilled && f.ExitCode == exitKilled:
		// The reason stays when only a child was killed. The SIGKILL is then the kubelet's, if it came at the deletion's deadline.
		deadline := f.pod.Metadata.DeletionTimestamp
		return deadline.IsZero() || (f.FinishedAt.Before(deadline.Time) && !f.isInLastStepOfDeletion())
	default:
		return (f.ExitCode != 0 || f.Reason == reasonOOMKilled) && !f.wasStopped()
	}
}

// diedWithNode reports whether the run ended in a reboot. containerd gives such a run the reason Unknown, as it does one that
// ended while only containerd was down. Docker shows it just as it shows an app that exits with 255.
func (f failure) diedWithNode() bool {
	if f.ExitCode != exitLost || f.pod.livedThrough(f.FinishedAt.Time) {
		return false
	}
	// A failed pod loses its sandbox in any case, so it has no way to show that it lived on.
	return f.Reason == "Unknown" || (f.Reason == "Error" && strings.HasPrefix(f.ContainerID, "docker://") &&
		f.FinishedAt.Sub(f.StartedAt.Time) >= shortestReboot && f.pod.Status.Phase != corev1.PodFailed)
}

// livedThrough reports whether the pod's sandbox, or one of its containers, has been up since before a time.
func (p *Pod) livedThrough(at time.Time) bool {
	isEarlier := func(since timestamp) bool { return !since.IsZero() && since.Before(at) }
	isSandboxUp := func(c condition) bool {
		return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionTrue && isEarlier(c.LastTransitionTime)
	}
	isUp := func(s containerStatus) bool { return isEarlier(s.State.Running.StartedAt) }
	return slices.ContainsFunc(p.Status.Conditions, isSandboxUp) ||
		slices.ContainsFunc(p.Status.InitContainerStatuses, isUp) || slices.ContainsFunc(p.Status.ContainerStatuses, isUp)
}

// wasStopped reports whether the kubelet stopped the container, because its pod was ending or its spec had changed.
func (f failure) wasStopped() bool {
	if (f.isLastRun() && f.pod.Status.Reason != "") || f.wasDeleted() || f.wasAskedToRestart() {
		return true
	}
	completedAt := f.pod.completedAt()
	return f.role == sidecar && !completedAt.IsZero() && !f.FinishedAt.Before(completedAt)
}

// isInLastStepOfDeletion reports whether the grace period has been cut to 0 or 1. The API server then moves the deadline to now,
// which hides when the deletion began. The kubelet reports each container's end before that step, so the run has been judged.
func (f failure) isInLastStepOfDeletion() bool {
	m := &f.pod.Metadata
	return f.isLastRun() && !m.DeletionTimestamp.IsZero() && m.DeletionGracePeriodSeconds <= 1
}

func (f failure) wasDeleted() bool {
	m := &f.pod.Metadata
	began := m.DeletionTimestamp.Add(-time.Duration(m.DeletionGracePeriodSeconds) * time.Second)
	switch {
	case m.DeletionTimestamp.IsZero():
		return false
	case f.isInLastStepOfDeletion():
		return true
	case f.pod.policyOf(f.spec) == corev1.RestartPolicyOnFailure && f.restartCount() > 0 && !f.endedByStopSignal():
		// A Job deletes its pod as the last retry starts, so that retry often fails just then.
		return f.FinishedAt.After(began)
	default:
		return !f.FinishedAt.Before(began.Add(-clockSkew))
	}
}

// wasAskedToRestart reports whether the run ended within the grace period of a change that makes the kubelet restart it.
//
// Only managedFields keeps the time of such a change: by the time the status shows the run's end, it shows the new image and
// resources too. That time also moves when the same client changes something else, so the exit code must fit as well.
func (f failure) wasAskedToRestart() bool {
	if f.role == initContainer || !f.endedByStopSignal() {
		return false
	}
	grace := time.Duration(f.pod.Spec.TerminationGracePeriodSeconds) * time.Second
	return slices.ContainsFunc(f.pod.Metadata.ManagedFields, func(m managedFields) bool {
		took := f.FinishedAt.Sub(m.Time.Time)
		return m.Time.After(f.StartedAt.Time) && took >= -clockSkew && took <= grace+clockSkew && m.restarts(f.spec)
	})
}

// restarts reports whether the client has changed a field that the container must be restarted for.
func (m *managedFields) restarts(c container) bool {
	key := `k:{"name":"` + c.Name + `"}`
	fields, found := m.FieldsV1.Spec.Containers[key]
	if !found {
		fields = m.FieldsV1.Spec.InitContainers[key]
	}
	if m.Subresource != "resize" {
		// The pod's creator has set the name too. It holds the image whether or not it has changed it.
		return fields.Image != nil && fields.Name == nil
	}
	return slices.ContainsFunc(c.ResizePolicy, func(p corev1.ContainerResizePolicy) bool {
		resource := "f:" + string(p.ResourceName)
		return p.RestartPolicy == corev1.RestartContainer && cmp.Or(fields.Resources.Limits[resource], fields.Resources.Requests[resource]) != nil
	})
}

func (p *Pod) policyOf(c container) corev1.RestartPolicy {
	return cmp.Or(c.RestartPolicy, p.Spec.RestartPolicy)
}

// completedAt returns when the pod's work ended for good, or zero. The pod's phase says so only after its sidecars have stopped.
func (p *Pod) completedAt() (last time.Time) {
	for _, status := range p.Status.InitContainerStatuses {
		policy := p.policyOf(specOf(p.Spec.InitContainers, status.Name))
		if run := status.State.Terminated; policy == corev1.RestartPolicyNever && run.ExitCode != 0 {
			return run.FinishedAt.Time
		}
	}
	// An app that exits with 0 in an eviction or a node's shutdown leaves its pod Succeeded, whatever the policy.
	succeeded := p.Status.Phase == corev1.PodSucceeded
	for _, status := range p.Status.ContainerStatuses {
		run := status.State.Terminated
		policy := p.policyOf(specOf(p.Spec.Containers, status.Name))
		restarts := policy == corev1.RestartPolicyAlways || (policy == corev1.RestartPolicyOnFailure && run.ExitCode != 0)
		if run.FinishedAt.IsZero() || (restarts && !succeeded) {
			return time.Time{}
		}
		if run.FinishedAt.After(last) {
			last = run.FinishedAt.Time
		}
	}
	return last
}
