package termination

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/event"
)

const (
	component = "event-exporter"
	// maxPodNameBytes leaves room for the id, within the 253 bytes of an Event's name.
	maxPodNameBytes = 236
	// maxWordBytes bounds the text that a container runtime chooses.
	maxWordBytes = 64
)

// A termination is what the queue keeps of a failure: enough for its Event, in a third of an Event's memory.
type termination struct {
	id                                                    uint64
	namespace, pod, podUID, node, fieldPath, reason, text string
	finishedAt                                            time.Time
}

// id is the same wherever and whenever a pod's status shows this run. It ends the Event's name, so it must never change between releases.
func (f failure) id() uint64 {
	run := cmp.Or(f.ContainerID, f.FinishedAt.UTC().Format(time.RFC3339))
	sum := sha256.Sum256([]byte(f.pod.Metadata.UID + "\n" + f.status.Name + "\n" + run))
	return binary.BigEndian.Uint64(sum[:])
}

func (f failure) termination() *termination {
	m := &f.pod.Metadata
	t := &termination{
		id: f.id(), namespace: m.Namespace, pod: m.Name, podUID: m.UID, node: f.pod.Spec.NodeName,
		fieldPath: "spec.containers{" + f.status.Name + "}", reason: reasonFailed, text: f.message(), finishedAt: f.FinishedAt.Time,
	}
	if f.role != mainContainer {
		t.fieldPath = "spec.initContainers{" + f.status.Name + "}"
	}
	if f.Reason == reasonOOMKilled {
		t.reason = reasonOOMKilled
	}
	return t
}

// message is, for example, "Container app was OOM-killed after 3m2s: exit code 137 (SIGKILL), restart count 4, memory limit 256Mi".
func (f failure) message() string {
	what := "failed"
	facts := []string{f.exit(), fmt.Sprintf("restart count %d", f.restartCount())}
	switch f.Reason {
	case reasonOOMKilled:
		what = "was OOM-killed"
		if f.ExitCode != exitKilled {
			what = "had a process OOM-killed, and exited"
		}
		facts = append(facts, f.memoryLimit())
	case "", "Error":
	default:
		facts = append(facts, "reason "+event.Cut(f.Reason, maxWordBytes))
	}
	// A container that could not be started has the start of 1970 as its time.
	when := "before it ran"
	if f.StartedAt.Unix() > 0 {
		when = "after " + max(f.FinishedAt.Sub(f.StartedAt.Time), 0).Round(time.Second).String()
	}
	return fmt.Sprintf("%s %s %s %s: %s", f.role, f.status.Name, what, when, strings.Join(facts, ", "))
}

// signalNames holds Linux's numbers, whatever system the exporter runs on.
var signalNames = map[int32]string{
	1: "SIGHUP", 2: "SIGINT", 3: "SIGQUIT", 4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE",
	9: "SIGKILL", 11: "SIGSEGV", 13: "SIGPIPE", 15: "SIGTERM",
}

// exit names the signal too. Runtimes mostly report a signal only in the exit code, as 128 plus its number.
func (f failure) exit() string {
	text := fmt.Sprintf("exit code %d", f.ExitCode)
	if f.Signal != 0 {
		text += fmt.Sprintf(", signal %d", f.Signal)
	}
	if name := signalNames[cmp.Or(f.Signal, f.ExitCode-128)]; name != "" {
		text += " (" + name + ")"
	}
	return text
}

// memoryLimit prefers the status, because the spec may hold a resize that has not happened yet.
func (f failure) memoryLimit() string {
	if limit := cmp.Or(f.status.Resources.Limits.Memory, f.spec.Resources.Limits.Memory); limit != "" {
		return "memory limit " + event.Cut(limit, maxWordBytes)
	}
	if limit := f.pod.Spec.Resources.Limits.Memory; limit != "" {
		return "the pod's memory limit " + event.Cut(limit, maxWordBytes)
	}
	return "no memory limit"
}

func (t *termination) event() *corev1.Event {
	name := fmt.Sprintf("%s.%016x", strings.TrimRight(event.Cut(t.pod, maxPodNameBytes), ".-"), t.id)
	at := metav1.NewTime(t.finishedAt)
	return &corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: name},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: t.namespace, Name: t.pod, UID: types.UID(t.podUID), FieldPath: t.fieldPath,
		},
		Type: corev1.EventTypeWarning, Reason: t.reason, Message: t.text, Count: 1, FirstTimestamp: at, LastTimestamp: at,
		Source: corev1.EventSource{Component: component, Host: t.node}, ReportingController: component,
	}
}
