// Package checkpoint remembers where each sink resumes after a restart.
//
// A position never passes a record that its sink has yet to accept or reject, and it
// is written at intervals. A crash may therefore repeat records, but loses none.
package checkpoint

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
)

const (
	// formatVersion changes when an older release would misread the state.
	formatVersion = 1
	// keepRemoved is how long a sink's position is kept after the sink has left the config.
	keepRemoved = 7 * 24 * time.Hour
	// A ConfigMap holds 1 MiB. Above maxIndentedBytes the JSON is not indented, and above maxBytes removed sinks are dropped.
	maxIndentedBytes = 512 << 10
	maxBytes         = 1000 << 10
)

// State is the content of checkpoint.json.
type State struct {
	Version int `json:"version"`
	// Installation tells this exporter from any other that has the same clusterName. The first leader makes it up.
	Installation string `json:"installation,omitempty"`
	// Writer is the identity of the replica that wrote it, at Written.
	Writer  string          `json:"writer"`
	Written time.Time       `json:"written"`
	Sinks   map[string]Sink `json:"sinks"`
	// Resumed is the time given to Resume, which new positions start from.
	Resumed time.Time `json:"-"`
}

// Sink is what is kept for one sink.
type Sink struct {
	// Positions has one entry for each watched scope.
	Positions []dedupe.Scoped `json:"positions"`
	// Waiting is when the oldest undelivered record began to wait. It is zero if there is none.
	Waiting   time.Time `json:"waitingSince,omitzero"`
	LastError *Failure  `json:"lastError,omitempty"`
	// Gaps holds the sink's latest few gaps.
	Gaps []event.Gap `json:"gaps,omitempty"`
	// Undecided counts the records that were routed without a lookup that a rule needed.
	Undecided *Undecided `json:"undecided,omitempty"`
	// Covered is set only for a sink that keeps proof of what it has had, such as an archive.
	Covered Covered `json:"covered,omitzero"`

	// Idle says that the sink is disabled or removed.
	Idle bool `json:"idle,omitempty"`
	// Removed is when the sink was first missing from the config.
	Removed time.Time `json:"removed,omitzero"`
	// Reset asks the leader to drop the positions. Writing the positions directly would race with the leader.
	Reset *Reset `json:"reset,omitempty"`
}

// A Failure is an error from a sink.
type Failure struct {
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
	// Ongoing says that the sink is still failing, or that a record is still set aside or waits for a lookup.
	Ongoing bool `json:"ongoing,omitempty"`
}

// Undecided is a count of records, with the time and the involved object's kind of the latest.
type Undecided struct {
	Records int64     `json:"records"`
	Time    time.Time `json:"time"`
	Kind    string    `json:"kind"`
}

// Covered says where the reports to a sink continue.
type Covered struct {
	// Mark is the sink's name for the last report that it stored, and Through is the end of the time in that report.
	Mark    string    `json:"mark,omitempty"`
	Through time.Time `json:"through"`
	// Filter is a digest of the scope and the rules that have applied since Through. It is empty if they have changed since.
	Filter string `json:"filter,omitempty"`
}

// A Reset is an operator's request to start a sink anew.
type Reset struct {
	// SkipExisting starts the sink from the time of the request, not from the beginning.
	SkipExisting bool      `json:"skipExisting,omitempty"`
	Requested    time.Time `json:"requested"`
}

// CaughtUp is when the sink last had every Event of every scope.
func (s Sink) CaughtUp() time.Time {
	var oldest time.Time
	for i, p := range s.Positions {
		if i == 0 || p.CaughtUp.Before(oldest) {
			oldest = p.CaughtUp
		}
	}
	return oldest
}

// A Plan is what the config says about a sink's position.
type Plan struct {
	Name, RenamedFrom string
	Enabled           bool
	SkipExisting      bool
}

// Resume returns the state with a position for each enabled sink in each scope.
// Other sinks keep what they had, until they have been out of the config for a week.
func (s State) Resume(plans []Plan, scopes []dedupe.Scope, now time.Time) State {
	sinks := map[string]Sink{}
	for name, sink := range s.Sinks {
		sink.Idle = true
		if sink.Removed.IsZero() {
			sink.Removed = now
		}
		if now.Sub(sink.Removed) < keepRemoved {
			sinks[name] = sink
		}
	}
	for _, plan := range plans {
		sink, known := s.Sinks[plan.Name]
		if !known {
			sink, known = s.Sinks[plan.RenamedFrom]
		}
		sink.Idle = !plan.Enabled
		sink.Removed = time.Time{}
		if plan.Enabled {
			sinks[plan.Name] = sink.resume(scopes, plan.SkipExisting, now)
		} else if known {
			sinks[plan.Name] = sink
		}
	}
	s.Sinks = sinks
	s.Resumed = now
	s.Installation = cmp.Or(s.Installation, strings.ToLower(rand.Text()[:8]))
	return s
}

func (s Sink) resume(scopes []dedupe.Scope, skipExisting bool, now time.Time) Sink {
	stored := s.Positions
	if s.Reset != nil {
		stored = nil
		s.Covered = Covered{}
		skipExisting = s.Reset.SkipExisting
		if skipExisting {
			now = s.Reset.Requested
		}
	}
	s.Reset = nil
	s.Positions = make([]dedupe.Scoped, len(scopes))
	for i, scope := range scopes {
		s.Positions[i] = dedupe.Scoped{Scope: scope, Position: dedupe.Resume(stored, scope, skipExisting, now)}
	}
	return s
}

func (s State) encode() ([]byte, error) {
	s.Version = formatVersion
	data, err := json.MarshalIndent(s, "", "  ")
	if len(data) > maxIndentedBytes {
		data, err = json.Marshal(s)
	}
	if len(data) > maxBytes {
		s.Sinks = maps.Clone(s.Sinks)
		maps.DeleteFunc(s.Sinks, func(_ string, sink Sink) bool { return !sink.Removed.IsZero() })
		data, err = json.Marshal(s)
	}
	return data, err
}

func decode(data []byte) (State, error) {
	// The version is read alone first, since a newer format need not fit this one's types.
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return State{}, fmt.Errorf("it is corrupt: %w", err)
	}
	if header.Version > formatVersion {
		return State{}, fmt.Errorf("a newer release wrote it, in format version %d, and this one reads up to %d; run that release", header.Version, formatVersion)
	}
	var s State
	if err := json.Unmarshal(data, &s); err != nil {
		return State{}, fmt.Errorf("it is corrupt: %w", err)
	}
	if s.Version < 1 || s.Sinks == nil {
		return State{}, errors.New("it is corrupt: it lacks its version or its sinks")
	}
	for name, sink := range s.Sinks {
		for _, position := range sink.Positions {
			if err := position.Validate(); err != nil {
				return State{}, fmt.Errorf("it is corrupt: sink %q: %w", name, err)
			}
		}
	}
	return s, nil
}
