package observe

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"event-exporter/event"
	"event-exporter/internal/story"
)

const (
	// maxWordBytes bounds the text that a container runtime or a client chooses.
	maxWordBytes = 64
	// reportDelay is how long a kubelet may take to report a container's end, with the error of its clock.
	reportDelay = 2 * time.Minute
)

// A termination is what the queue keeps of a failure: enough for its Event, in a third of an Event's memory.
type termination struct {
	id                                         uint64
	pod, podUID, node, fieldPath, reason, text string
}

func (p *pod) place() (namespace, version string) {
	return p.Metadata.Namespace, p.Metadata.ResourceVersion
}

// seePod queues the pod's failures that are recent and new.
func (o *Observer) seePod(p *pod, s sight) {
	since := o.Clock.Now().Add(-o.maxAge())
	for _, f := range p.failures() {
		if f.FinishedAt.Before(since) || !o.remember(f.id()) || !s.isNews {
			continue
		}
		// A pod that changed while no watch ran also shows failures that were written before. Once this process has listed the pods, it knows them all.
		writtenUntil := s.before.Time
		if s.before.Version != "" {
			writtenUntil = writtenUntil.Add(-reportDelay)
		}
		if !s.isListed || s.hasListed || !f.FinishedAt.Before(writtenUntil) {
			o.add(s.notice(p.Metadata.Namespace, f.termination(), f.FinishedAt.Time))
		}
	}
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
		id: f.id(), pod: m.Name, podUID: m.UID, node: f.pod.Spec.NodeName,
		fieldPath: "spec.containers{" + f.status.Name + "}", reason: story.ContainerFailed, text: f.message(),
	}
	if f.role != mainContainer {
		t.fieldPath = "spec.initContainers{" + f.status.Name + "}"
	}
	if f.Reason == reasonOOMKilled {
		t.reason = story.OOMKilled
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

func (t *termination) String() string { return "pod " + t.pod + ": " + t.text }

func (t *termination) draft(_ context.Context, o *Observer, n *notice) (*draft, error) {
	object := referenceTo(story.Subject(n.namespace, "Pod", t.pod), t.podUID)
	object.FieldPath = t.fieldPath
	return &draft{id: t.id, object: object, reason: t.reason, message: t.text, node: t.node, isWarning: true, at: n.at, counter: o.Metrics.Terminations}, nil
}
