package loki

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"event-exporter/event"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/labelset"
)

const (
	// job is Grafana Alloy's default, which dashboards select.
	job = "loki.source.kubernetes_events"
	// maxAhead stays within the ten minutes that Loki lets an entry lie in the future.
	maxAhead       = 5 * time.Minute
	maxTenantBytes = 150
	// noTenant is Loki's own name for none. Without the header it would answer 401 for ever.
	noTenant = "fake"
)

var validTenant = regexp.MustCompile(`^[\w!.*'()-]*$`)

// An entry is a record as Loki stores it.
type entry struct {
	record *event.Record
	// stream is the labels as JSON.
	stream string
	time   time.Time
	line   string
}

func (c *config) entry(r *event.Record, now time.Time) (entry, error) {
	at := r.Time()
	if at.Unix() <= 0 || at.After(now.Add(maxAhead)) {
		at = now
	}
	labels := map[string]string{"job": job, "instance": "event-exporter", "cluster": r.ClusterName, "namespace": r.InvolvedObject.Namespace}
	if err := c.Labels.Fill(labels, r, labelset.MaxValue); err != nil {
		return entry{}, fmt.Errorf("labels.%w", err)
	}
	// Loki's refusal cannot be waited for: it reports one stream of a push at most.
	// No two entries of a backlog stream are a window apart, in whatever order they come.
	if window := c.OutOfOrderWindow; window > 0 && now.Sub(at) > window/2 {
		labels["backlog"] = at.Truncate(window).Format(time.RFC3339)
	}
	line, err := c.line(r)
	if err != nil {
		return entry{}, sinks.Reject(err)
	}
	stream, err := json.Marshal(labels)
	return entry{record: r, stream: string(stream), time: at, line: line}, err
}

func (c *config) tenant(r *event.Record) (string, error) {
	if tenant, static := c.Tenant.Static(); static {
		return tenant, nil
	}
	tenant, err := c.Tenant.Render(r, tmpl.Topic)
	if err != nil {
		return "", sinks.Reject(fmt.Errorf("tenant: %w", err))
	}
	return cmp.Or(event.Cut(tenant, maxTenantBytes), noTenant), nil
}

func (c *config) line(r *event.Record) (string, error) {
	if c.Format == wholeRecord || !c.Layout.IsZero() {
		line, err := c.Layout.JSON(r)
		return string(line), err
	}
	var line []byte
	for _, f := range fields(r) {
		switch {
		case f.value == "" && f.name != "msg":
		case c.Format == flatJSON:
			line = append(f.appendValue(append(append(append(line, '"'), f.name...), `":`...), !f.bare), ',')
		default:
			line = append(f.appendValue(append(append(line, f.name...), '='), f.name == "msg" || strings.ContainsFunc(f.value, needsQuotes)), ' ')
		}
	}
	if line = line[:len(line)-1]; c.Format == flatJSON {
		return "{" + string(line) + "}", nil
	}
	return string(line), nil
}

type field struct {
	name, value string
	// bare says that JSON writes the value without quotes.
	bare bool
}

// fields lists Grafana Alloy's fields in its order, and then what it lacks.
func fields(r *event.Record) []field {
	object, found := &r.InvolvedObject, r.Context()
	flag := func(set bool) string {
		if set {
			return "true"
		}
		return ""
	}
	return []field{
		{name: "name", value: object.Name},
		{name: "kind", value: object.Kind},
		{name: "action", value: r.Action},
		{name: "objectAPIversion", value: object.APIVersion},
		{name: "objectRV", value: object.ResourceVersion},
		{name: "eventRV", value: r.ResourceVersion},
		{name: "reportinginstance", value: r.ReportingInstance},
		{name: "reportingcontroller", value: r.ReportingController},
		{name: "sourcecomponent", value: r.Source.Component},
		{name: "sourcehost", value: r.Source.Host},
		{name: "reason", value: r.Reason},
		{name: "type", value: r.Type},
		{name: "count", value: strconv.Itoa(int(r.Occurrences())), bare: true},
		{name: "msg", value: r.Message},
		{name: "workloadkind", value: found.Workload.Kind},
		{name: "workload", value: found.Workload.Name},
		{name: "node", value: found.Node},
		{name: "truncated", value: flag(r.Truncated), bare: true},
		{name: "id", value: r.ID()},
	}
}

func needsQuotes(c rune) bool {
	return c <= ' ' || c >= unicode.MaxASCII || c == '"' || c == '=' || c == '\\'
}

func (f field) appendValue(line []byte, quoted bool) []byte {
	if quoted {
		return appendString(line, f.value)
	}
	return append(line, f.value...)
}

// appendString quotes s for JSON, and so for logfmt. Unlike encoding/json it
// leaves <, > and & alone, so that a line filter finds them.
func appendString(out []byte, s string) []byte {
	out = append(out, '"')
	for _, c := range s {
		switch {
		case c == '"', c == '\\':
			out = append(out, '\\', byte(c))
		case c == '\n':
			out = append(out, '\\', 'n')
		case unicode.IsControl(c):
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = append(out, string(c)...)
		}
	}
	return append(out, '"')
}
