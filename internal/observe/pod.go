package observe

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// reasonOOMKilled is also the container runtime's own word for such a termination.
	reasonOOMKilled = "OOMKilled"
	reasonFailed    = "ContainerFailed"
	exitKilled      = 137
	// exitLostWithNode is what a runtime reports after a reboot, for each container that was running.
	exitLostWithNode = 255
	// clockSkew is how far a node's clock may be behind the API server's, before a deletion looks like a failure.
	clockSkew = 5 * time.Second
)

// A pod holds the few fields of a pod that are decoded. The termination message is not among them, because it can hold secrets.
type pod struct {
	Metadata struct {
		Name, Namespace, UID, ResourceVersion string
		DeletionTimestamp                     timestamp
		DeletionGracePeriodSeconds            int64
	}
	Spec struct {
		NodeName                   string
		RestartPolicy              corev1.RestartPolicy
		Resources                  resources
		InitContainers, Containers []container
	}
	Status struct {
		// Reason is set when the kubelet has ended the whole pod, as in Evicted or DeadlineExceeded.
		Reason                                   string
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
}

type container struct {
	Name string
	// RestartPolicy, if set, overrides the pod's. It is Always for an init container that is a sidecar.
	RestartPolicy corev1.RestartPolicy
	Resources     resources
}

type resources struct{ Limits struct{ Memory string } }

type containerStatus struct {
	Name             string
	RestartCount     int32
	Resources        resources
	State, LastState struct{ Terminated terminated }
}

// A terminated has no FinishedAt if the container has not ended, or if the kubelet has lost track of it.
type terminated struct {
	ExitCode, Signal      int32
	Reason, ContainerID   string
	StartedAt, FinishedAt timestamp
}

// A timestamp is zero if it cannot be read, so that one pod's status cannot stop the watch.
type timestamp struct{ time.Time }

func (t *timestamp) UnmarshalJSON(text []byte) error {
	if t.Time.UnmarshalJSON(text) != nil {
		t.Time = time.Time{}
	}
	return nil
}

// A role is what a container is to its pod. It starts the Event's message.
type role string

const (
	mainContainer role = "Container"
	initContainer role = "Init container"
	sidecar       role = "Sidecar"
)

// A failure is one run of a container that was OOM-killed or failed.
type failure struct {
	pod    *pod
	role   role
	spec   container
	status *containerStatus
	*terminated
}

// failures returns the failed runs that the pod's status shows, each container's earlier run first.
func (p *pod) failures() (all []failure) {
	add := func(specs []container, statuses []containerStatus, ordinary role) {
		for i := range statuses {
			status := &statuses[i]
			f := failure{pod: p, role: ordinary, status: status, spec: specOf(specs, status.Name)}
			if ordinary == initContainer && f.spec.RestartPolicy == corev1.RestartPolicyAlways {
				f.role = sidecar
			}
			for _, run := range []*terminated{&status.LastState.Terminated, &status.State.Terminated} {
				f.terminated = run
				if f.isWorthAnEvent() {
					all = append(all, f)
				}
			}
		}
	}
	add(p.Spec.InitContainers, p.Status.InitContainerStatuses, initContainer)
	add(p.Spec.Containers, p.Status.ContainerStatuses, mainContainer)
	return all
}

func specOf(specs []container, name string) container {
	if i := slices.IndexFunc(specs, func(c container) bool { return c.Name == name }); i >= 0 {
		return specs[i]
	}
	return container{}
}

func (f failure) isWorthAnEvent() bool {
	switch {
	case f.FinishedAt.IsZero(), f.Reason == "Unknown" && f.ExitCode == exitLostWithNode:
		return false
	case f.Reason == reasonOOMKilled:
		// With another exit code, only a child process was killed, perhaps long before the container was stopped.
		return f.ExitCode == exitKilled || !f.wasStopped()
	default:
		return f.ExitCode != 0 && !f.wasStopped()
	}
}

// wasStopped reports whether the kubelet stopped the container because its pod was ending.
func (f failure) wasStopped() bool {
	p := f.pod
	isLastRun := f.terminated == &f.status.State.Terminated
	if isLastRun && p.Status.Reason != "" {
		return true
	}
	if deadline := p.Metadata.DeletionTimestamp; !deadline.IsZero() {
		grace := time.Duration(p.Metadata.DeletionGracePeriodSeconds) * time.Second
		// When the grace period is cut to 0 or 1, the API server moves the deadline to now, which hides when the deletion began.
		if (isLastRun && grace <= time.Second) || !f.FinishedAt.Before(deadline.Add(-grace-clockSkew)) {
			return true
		}
	}
	completedAt := p.completedAt()
	return f.role == sidecar && !completedAt.IsZero() && !f.FinishedAt.Before(completedAt)
}

// completedAt returns when the pod's work ended for good, or zero. The pod's phase says so only after its sidecars have stopped.
func (p *pod) completedAt() (last time.Time) {
	policy := p.Spec.RestartPolicy
	for _, status := range p.Status.InitContainerStatuses {
		isSidecar := specOf(p.Spec.InitContainers, status.Name).RestartPolicy == corev1.RestartPolicyAlways
		if run := status.State.Terminated; policy == corev1.RestartPolicyNever && !isSidecar && run.ExitCode != 0 {
			return run.FinishedAt.Time
		}
	}
	for _, status := range p.Status.ContainerStatuses {
		run := status.State.Terminated
		policy := cmp.Or(specOf(p.Spec.Containers, status.Name).RestartPolicy, policy)
		restarts := policy == corev1.RestartPolicyAlways || (policy == corev1.RestartPolicyOnFailure && run.ExitCode != 0)
		if run.FinishedAt.IsZero() || restarts {
			return time.Time{}
		}
		if run.FinishedAt.After(last) {
			last = run.FinishedAt.Time
		}
	}
	return last
}
