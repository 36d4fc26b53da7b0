package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/internal/config/setting"
	"event-exporter/internal/route"
	"event-exporter/sinks"
)

// Sink is one entry under sinks.
type Sink struct {
	Enabled     bool          `yaml:"enabled" doc:"A disabled sink gets nothing, and keeps its position."`
	StartFrom   string        `yaml:"startFrom" enum:"beginning,now" doc:"Where to start without a position: beginning, or now for chat and alerts."`
	RenamedFrom string        `yaml:"renamedFrom" doc:"The name whose position this sink takes over."`
	QueueBytes  setting.Bytes `yaml:"queueBytes" min:"1Ki" max:"1Gi" doc:"The memory that its waiting records may take."`
	GiveUpAfter GiveUpAfter   `yaml:"giveUpAfter" doc:"How long a record may keep failing while others are accepted, or wait for a lookup: a duration, 5m by default, or never."`
	DeadLetter  *Destination  `yaml:"deadLetter" doc:"Where to send the records that this sink gives up: one type key, such as file."`
	Rules       route.Rules   `yaml:",inline"`

	Name string
	Destination
}

// A Destination is a type's key and its settings: a sink's own, or its dead letter's.
type Destination struct {
	Type sinks.Type
	// Settings is what the type's key holds.
	Settings sinks.Config
	typeKeys []string
}

// GiveUpAfter is a duration, or zero for never.
type GiveUpAfter struct{ time.Duration }

// UnmarshalText reads a duration or never.
func (g *GiveUpAfter) UnmarshalText(text []byte) (err error) {
	word := strings.TrimSpace(string(text))
	if strings.EqualFold(word, "never") {
		g.Duration = 0
		return nil
	}
	if g.Duration, err = setting.ParseDuration(word); err != nil || g.Duration < time.Second {
		return errors.New("want never, or a duration of at least 1s with its unit, such as 5m or 1h")
	}
	return nil
}

// SetDefaults is called by the decoder.
func (s *Sink) SetDefaults() {
	s.Enabled, s.QueueBytes, s.GiveUpAfter.Duration = true, 4<<20, 5*time.Minute
}

// Extend receives the type's key.
func (d *Destination) Extend(key string, value any) {
	d.typeKeys = append(d.typeKeys, key)
	d.Settings, _ = value.(sinks.Config)
}

// Validate demands exactly one type key.
func (d *Destination) Validate() error {
	switch len(d.typeKeys) {
	case 0:
		return errors.New("the sink has no type; add one key such as stdout: {} or webhook: {url: ...}")
	case 1:
		return nil
	default:
		return setting.Errorf(d.typeKeys[1], "a sink has one type, and this has %s; give each a sink of its own", strings.Join(d.typeKeys, " and "))
	}
}

func (d *Destination) findType(types []sinks.Type) {
	key := d.typeKeys[0]
	d.Type = types[slices.IndexFunc(types, func(t sinks.Type) bool { return t.Key == key || slices.Contains(t.Aliases, key) })]
}

// complete fills in what depends on the sink's name and type.
func (s *Sink) complete(name string, types []sinks.Type) {
	s.Name = name
	s.findType(types)
	if s.DeadLetter != nil {
		s.DeadLetter.findType(types)
	}
	s.Rules.ApplyDefaults(s.Type)
	if s.StartFrom == "" && s.Type.ForPeople {
		s.StartFrom = "now"
	}
}

// Plan says what to do about the sink's position.
func (s *Sink) Plan() checkpoint.Plan {
	return checkpoint.Plan{Name: s.Name, RenamedFrom: s.RenamedFrom, Enabled: s.Enabled, SkipExisting: s.StartFrom == "now"}
}

// Open makes the sink, in env under its own name.
func (s *Sink) Open(env sinks.Env) (sinks.Sink, error) {
	env.Name, env.Log = s.Name, env.Log.With().Str("sink", s.Name).Logger()
	sink, err := s.Settings.Open(env)
	if err != nil {
		return nil, fmt.Errorf("sink %q: %w", s.Name, err)
	}
	return sink, nil
}

// OpenDeadLetter makes the sink's dead letter, or returns nil if it has none.
func (s *Sink) OpenDeadLetter(env sinks.Env) (sinks.Sink, error) {
	if s.DeadLetter == nil {
		return nil, nil //nolint:nilnil // the pipeline takes nil for none
	}
	env.Name, env.Log = s.Name, env.Log.With().Str("sink", s.Name).Bool("deadLetter", true).Logger()
	sink, err := s.DeadLetter.Settings.Open(env)
	if err != nil {
		return nil, fmt.Errorf("sink %q: deadLetter: %w", s.Name, err)
	}
	return sink, nil
}
