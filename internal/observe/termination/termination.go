// Package termination finds in a pod's status the containers that were OOM-killed or failed, and words their Events.
//
// It needs only one version of one pod. The price is that some stops cannot be told from a failure, and count as one.
package termination

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"event-exporter/event"
	"event-exporter/internal/story"
)

// maxWordBytes bounds the text that a container runtime chooses.
const maxWordBytes = 64

// A Termination is enough of a failure for its Event, in a third of an Event's memory.
type Termination struct {
	ID                                            uint64
	Pod, PodUID, Node, FieldPath, Reason, Message string
	FinishedAt                                    time.Time
}

// Terminations returns the failures that isWanted chooses. A pod's status shows each many times, so only those are worded.
func (p *Pod) Terminations(isWanted func(id uint64, finishedAt time.Time) bool) (wanted []Termination) {
	for _, f := range p.failures() {
		if isWanted(f.id(), f.FinishedAt.Time) {
			wanted = append(wanted, f.termination())
		}
	}
	return wanted
}

// id is the same wherever and whenever a pod's status shows this run. It ends the Event's name, so it must never change between releases.
func (f failure) id() uint64 {
	run := cmp.Or(f.ContainerID, f.FinishedAt.UTC().Format(time.RFC3339))
	sum := sha256.Sum256([]byte(f.pod.Metadata.UID + "\n" + f.status.Name + "\n" + run))
	return binary.BigEndian.Uint64(sum[:])
}

func (f failure) termination() Termination {
	m := &f.pod.Metadata
	t := Termination{
		ID: f.id(), Pod: m.Name, PodUID: m.UID, Node: f.pod.Spec.NodeName,
		FieldPath: "spec.containers{" + f.status.Name + "}", Reason: story.ContainerFailed, Message: f.message(), FinishedAt: f.FinishedAt.Time,
	}
	if f.role != mainContainer {
		t.FieldPath = "spec.initContainers{" + f.status.Name + "}"
	}
	if f.Reason == reasonOOMKilled {
		t.Reason = story.OOMKilled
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
