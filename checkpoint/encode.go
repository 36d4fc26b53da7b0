package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"event-exporter/dedupe"
	"event-exporter/event"
)

const (
	// formatVersion changes when an older release would misread the state.
	formatVersion = 1
	// The checkpoint is written every few seconds, so what sinks in trouble add to it is cut to fit usualBytes.
	// If positions alone take that much, the owed versions still get minOwedBytes.
	usualBytes, minOwedBytes = 250 << 10, 16 << 10
	briefErrorBytes          = 120
	// A ConfigMap holds 1 MiB. Above maxBytes, removed sinks are dropped.
	maxBytes = 1000 << 10
)

func (s State) encode() ([]byte, error) {
	s.Version = formatVersion
	data, err := json.MarshalIndent(s, "", "  ")
	if len(data) > usualBytes {
		data, err = json.Marshal(s)
	}
	// A forgotten story costs only its last message, so stories give way first.
	for keep := 128; len(data) > usualBytes && keep > 0 && s.mostStories() > 0; keep /= 2 {
		s.Sinks = maps.Clone(s.Sinks)
		for name, sink := range s.Sinks {
			sink.Stories = sink.Stories[:min(len(sink.Stories), keep/2)]
			s.Sinks[name] = sink
		}
		data, err = json.Marshal(s)
	}
	if len(data) > usualBytes {
		s.Sinks = s.briefSinks(len(data) - usualBytes)
		data, err = json.Marshal(s)
	}
	if len(data) > maxBytes {
		maps.DeleteFunc(s.Sinks, func(_ string, sink Sink) bool { return !sink.Removed.IsZero() })
		data, err = json.Marshal(s)
	}
	return data, err
}

func (s State) mostStories() (most int) {
	for _, sink := range s.Sinks {
		most = max(most, len(sink.Stories))
	}
	return most
}

// briefSinks shortens what the sinks in trouble say. If that does not save the excess, it cuts the longest lists of versions.
func (s State) briefSinks(excess int) map[string]Sink {
	sinks := maps.Clone(s.Sinks)
	var owed []*Owed
	for name, sink := range sinks {
		if sink.LastError == nil && sink.Owed == nil {
			continue
		}
		brief := sink.brief()
		before, _ := json.Marshal(sink) // the whole state has been encoded
		after, _ := json.Marshal(brief)
		excess -= len(before) - len(after)
		for i := range brief.Owed {
			owed = append(owed, &brief.Owed[i])
		}
		sinks[name] = brief
	}
	size := func() (bytes, longest int) {
		for _, o := range owed {
			text, _ := o.Versions.MarshalText() // it cannot fail
			bytes, longest = bytes+len(text), max(longest, len(o.Versions))
		}
		return bytes, longest
	}
	bytes, longest := size()
	for room := max(bytes-excess, minOwedBytes); bytes > room; bytes, longest = size() {
		for _, o := range owed {
			*o = o.limitedTo(longest * 3 / 4)
		}
	}
	return sinks
}

func (s Sink) brief() Sink {
	s.Owed, s.Positions, s.Gaps = slices.Clone(s.Owed), slices.Clone(s.Positions), s.Gaps[max(len(s.Gaps)-1, 0):]
	s.Refill = "" // the log has it too
	for i := range s.Positions {
		s.Positions[i].Anchor = nil // the witness is still checked
	}
	if s.LastError != nil {
		s.LastError = &Failure{Time: s.LastError.Time, Message: event.Cut(s.LastError.Message, briefErrorBytes), Ongoing: s.LastError.Ongoing}
	}
	if len(s.Parked) > 0 {
		s.Parked = []Parked{{Records: s.ParkedRecords(), Since: s.Parked[0].Since}}
	}
	return s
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
		positions := slices.Clone(sink.Positions)
		for _, owed := range sink.Owed {
			positions = append(positions, owed.Read)
			for _, since := range owed.Namespaces {
				positions = append(positions, dedupe.Scoped{Position: since})
			}
		}
		for _, position := range positions {
			if err := position.Validate(); err != nil {
				return State{}, fmt.Errorf("it is corrupt: sink %q: %w", name, err)
			}
		}
	}
	return s, nil
}
