package termination

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/kube/eventtime"
)

const (
	// reasonOOMKilled is also the container runtime's own word for such a termination.
	reasonOOMKilled = "OOMKilled"
	reasonFailed    = "ContainerFailed"
	exitKilled      = 137
	exitTerminated  = 143
)

// A Pod holds the few fields of a pod that are decoded. The termination message is not among them, because it can hold secrets.
type Pod struct {
	Metadata struct {
		Name, Namespace, UID, ResourceVersion string
		DeletionTimestamp                     timestamp
		DeletionGracePeriodSeconds            int64
		ManagedFields                         []managedFields
	}
	Spec struct {
		NodeName                      string
		RestartPolicy                 corev1.RestartPolicy
		TerminationGracePeriodSeconds int64
		Resources                     resources
		InitContainers, Containers    []container
	}
	Status struct {
		Phase corev1.PodPhase
		// Reason is set when the kubelet has ended the whole pod, as in Evicted or DeadlineExceeded.
		Reason                                   string
		Conditions                               []condition
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
}

type container struct {
	Name string
	// RestartPolicy, if set, overrides the pod's. It is Always for an init container that is a sidecar.
	RestartPolicy corev1.RestartPolicy
	Resources     resources
	ResizePolicy  []corev1.ContainerResizePolicy
}

type condition struct {
	Type               corev1.PodConditionType
	Status             corev1.ConditionStatus
	LastTransitionTime timestamp
}

// A managedFields says which fields one client has set, and when it last changed any of them.
type managedFields struct {
	Subresource string
	Time        timestamp
	FieldsV1    struct {
		Spec struct {
			// The keys have the form k:{"name":"app"}.
			InitContainers map[string]containerFields `json:"f:initContainers"`
			Containers     map[string]containerFields `json:"f:containers"`
		} `json:"f:spec"`
	}
}

type containerFields struct {
	Name      *struct{} `json:"f:name"`
	Image     *struct{} `json:"f:image"`
	Resources struct {
		// The keys have the form f:memory.
		Limits   map[string]*struct{} `json:"f:limits"`
		Requests map[string]*struct{} `json:"f:requests"`
	} `json:"f:resources"`
}

type resources struct{ Limits struct{ Memory string } }

type containerStatus struct {
	// ContainerID and RestartCount are those of the newest run.
	Name, ContainerID string
	RestartCount      int32
	Resources         resources
	State, LastState  struct {
		Running    struct{ StartedAt timestamp }
		Terminated terminated
	}
}

// A terminated has no FinishedAt if the container has not ended, or if the kubelet has lost track of it.
type terminated struct {
	ExitCode, Signal      int32
	Reason, ContainerID   string
	StartedAt, FinishedAt timestamp
}

type timestamp = eventtime.Lenient

// A role is what a container is to its pod. It starts the Event's message.
type role string

const (
	mainContainer role = "Container"
	initContainer role = "Init container"
	sidecar       role = "Sidecar"
)

// A failure is one run of a container that was OOM-killed or failed.
type failure struct {
	pod    *Pod
	role   role
	spec   container
	status *containerStatus
	*terminated
}

// failures returns the failed runs that the pod's status shows, each container's earlier run first.
func (p *Pod) failures() (all []failure) {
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

func (f failure) isLastRun() bool { return f.terminated == &f.status.State.Terminated }

// restartCount is how many runs came before this one.
func (f failure) restartCount() int32 {
	if f.isLastRun() || f.ContainerID == f.status.ContainerID {
		return f.status.RestartCount
	}
	return max(f.status.RestartCount-1, 0)
}

// endedByStopSignal reports whether the exit code is that of a signal with which the kubelet stops a container.
func (f failure) endedByStopSignal() bool {
	return f.ExitCode == exitTerminated || f.ExitCode == exitKilled
}
