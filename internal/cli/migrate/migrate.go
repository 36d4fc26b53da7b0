// Package migrate turns a config of kubernetes-event-exporter into one of ours.
//
// The same Events reach the same receivers, and the result has passed our own
// validation. Whatever differs is a finding, which never quotes a value. The
// price is that the old config's mistakes are kept too, each with a warning.
package migrate

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"event-exporter/internal/config"
	"event-exporter/internal/config/setting"
	"event-exporter/sinks"
)

// A Result is a migrated config, and what to know about it.
type Result struct {
	// Config is YAML. It is empty if no receiver could be carried over.
	Config string `json:"config"`
	// Variables are the environment variables that Config names.
	Variables []string  `json:"variables"`
	Findings  []Finding `json:"findings"`
}

// Err is nil if every receiver was carried over.
func (r *Result) Err() error {
	switch {
	case r.Config == "":
		return errors.New("no receiver could be carried over, so there is no config")
	case slices.ContainsFunc(r.Findings, Finding.isError):
		return errors.New("the config is valid but incomplete: see the errors")
	}
	return nil
}

// A migration is the state of one call of Convert.
type migration struct {
	file     string
	types    []sinks.Type
	findings []Finding
	// malformed is what the old exporter would not have started with.
	malformed setting.Problems

	// lookups says that the old exporter looked the involved objects up.
	lookups bool
	// annotations holds the keys that rules ask about.
	annotations map[string]bool
	shows       exposure
	// documents and rules count towards their limits.
	documents, rules int
}

// An exposure is the most that any payload shows.
type exposure int

const (
	anyAnnotation exposure = iota + 1
	wholeRecords
)

// maxConfigBytes is the most that the daemon reads.
const maxConfigBytes setting.Bytes = 1 << 20

// Convert migrates a config, or the one in a ConfigMap or a chart's values.
// The error is a [setting.Problems], and means that the input cannot be understood.
func Convert(file string, data []byte, types []sinks.Type) (*Result, error) {
	m := &migration{file: file, types: types, annotations: map[string]bool{}}
	old, err := m.read(data)
	if err != nil {
		return nil, err
	}
	top := m.settings(old)
	blocks := m.receivers(old.field("receivers"), m.route(old.field("route"), path{}))
	top.set("enrich", m.enrichment())
	old.done()
	if m.malformed != nil {
		return nil, m.malformed
	}

	result := &Result{Variables: []string{}}
	if slices.ContainsFunc(blocks, func(b block) bool { return !b.broken }) {
		if err := result.write(top, blocks, m); err != nil {
			return nil, err
		}
		m.add(Note, 0, "", "each recurrence of an Event is now sent too, which the old exporter may have dropped. For one record an Event, give the sink repeats: first")
		if m.shows == wholeRecords {
			m.add(Note, 0, "", "a whole record has new fields, such as id and @timestamp, and leaves out an empty clusterName and a false deleted; see docs/migration.md")
		}
	}
	result.Findings = m.sorted()
	return result, nil
}

var hasRules = regexp.MustCompile(`(?m)^    (match|drop):$`)

func (r *Result) write(top *object, blocks []block, m *migration) error {
	var body, working strings.Builder
	if !top.empty() {
		body.WriteString(encode(top.node()) + "\n")
	}
	body.WriteString("sinks:\n")
	working.WriteString(body.String())
	for i, b := range blocks {
		if i > 0 {
			body.WriteString("\n")
		}
		if b.broken {
			body.WriteString(indent(b.text, "  # "))
			continue
		}
		body.WriteString(indent(b.text, "  "))
		working.WriteString(indent(b.text, "  "))
	}
	if problems := m.validate(body.String()); problems != nil {
		for i, p := range problems {
			problems[i] = setting.Problem{File: m.file, Key: discreetPath(p.Key), Message: p.Message}
		}
		return problems
	}
	r.Variables = variableNames(working.String())
	r.Config = "# Migrated from kubernetes-event-exporter.\n"
	if len(r.Variables) > 0 {
		r.Config += "# It reads these environment variables: " + strings.Join(r.Variables, ", ") + "\n"
	}
	if hasRules.MatchString(working.String()) {
		r.Config += "# Patterns match a whole value, except for message. The old ones matched any part, hence the .*\n"
	}
	if r.Config += body.String(); setting.Bytes(len(r.Config)) > maxConfigBytes {
		return m.problem(0, fmt.Sprintf("the result is past the limit of %s; migrate the receivers in parts", maxConfigBytes))
	}
	return nil
}

// validate loads a config as the daemon would, but without what this process has in its environment.
func (m *migration) validate(text string) setting.Problems {
	text = strings.ReplaceAll(text, "${", "${NEVER_SET_")
	_, err := config.Parse(m.file, []byte(text), config.Options{Types: m.types, AllowUnsetEnv: true})
	problems, _ := err.(setting.Problems) //nolint:errorlint // Parse returns nothing else
	return problems
}

// settings carries over the top-level keys that need no knowledge of the rest.
func (m *migration) settings(old *value) *object {
	top := new(object).set("clusterName", text(old.field("clusterName").text()))
	top.set("log", new(object).
		set("level", old.field("logLevel").renamed(map[string]string{
			"trace": "debug", "debug": "debug", "info": "", "warn": "warn", "error": "error", "fatal": "error", "panic": "error", "disabled": "error",
		})).
		set("format", old.field("logFormat").renamed(map[string]string{"json": "", "pretty": "console"})).node())
	if namespace := text(old.field("namespace").text()); namespace != nil {
		top.set("source", new(object).set("namespaces", list(namespace)).node())
	}
	m.lookups = !old.field("omitLookup").flag(false)

	election := old.field("leaderElection")
	election.field("enabled")
	if id := election.field("leaderElectionID"); id.text() != "" {
		id.note("not carried over: the Lease is named by checkpoint.name, which must differ between two installs in one namespace")
	}
	election.done()
	if prefix := old.field("metricsNamePrefix"); prefix.text() != "" {
		prefix.note("not carried over: the metrics have other names, all starting with event_exporter_; see docs/metrics.md")
	}
	for _, key := range []string{"maxEventAgeSeconds", "throttlePeriod"} {
		if age := old.field(key); age.given() {
			age.note("not needed: the checkpoint prevents repeats after a restart, and no Event is discarded for being late")
		}
	}
	for _, key := range []string{"kubeQPS", "kubeBurst", "cacheSize"} {
		old.field(key)
	}
	return top
}

// enrichment exports as few annotations as keep the routing and the payloads the same.
func (m *migration) enrichment() *yaml.Node {
	if !m.lookups {
		return new(object).set("enabled", plain("false")).node()
	}
	var keys []*yaml.Node
	for _, key := range slices.Sorted(maps.Keys(m.annotations)) {
		if !hasVariable(key) {
			key = regexp.QuoteMeta(key)
		}
		keys = append(keys, str(key))
	}
	if m.shows >= anyAnnotation {
		keys = []*yaml.Node{comment(text(".*"), "as before; annotations can hold secrets, so list only those that you use")}
		m.add(Note, 0, "", "every annotation of the involved object is exported, as before. They can hold secrets; narrow enrich.annotations")
	}
	return new(object).set("annotations", column(keys...)).node()
}

// ChartValues nests a config under the key that our Helm chart reads it from.
func ChartValues(config string) string {
	if config == "" {
		return ""
	}
	return "config:\n" + indent(config, "  ")
}
