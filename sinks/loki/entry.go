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
	// maxAhead is safely below the ten minutes that Loki lets an entry's time be in the future.
	maxAhead       = 5 * time.Minute
	maxTenantBytes = 150
	// noTenant is Loki's own name for "no tenant". Without the header, Loki would answer 401 for ever.
	noTenant = "fake"
)

var validTenant = regexp.MustCompile(`^[\w!.*'()-]*$`)

// An entry is a record as Loki stores it in a stream.
type entry struct {
	time time.Time
	line string
}

func (c *config) entry(r *event.Record) (entry, error) {
	line, err := c.line(r)
	return entry{time: entryTime(r), line: line}, err
}

// entryTime is the Event's time, unless Loki would refuse that.
func entryTime(r *event.Record) time.Time {
	if at := r.Time(); at.Unix() > 0 && time.Until(at) <= maxAhead {
		return at
	}
	return time.Now()
}

// stream returns r's labels as JSON.
func (c *config) stream(r *event.Record) (string, error) {
	labels := map[string]string{
		"job": job, "instance": "event-exporter", "cluster": r.ClusterName, "namespace": r.ObjectNamespace(),
	}
	if err := c.Labels.Fill("labels", labels, r, labelset.MaxValue); err != nil {
		return "", sinks.Reject(err)
	}
	// The entries of a backlog stream are less than a window apart, so Loki takes them in any order.
	at := entryTime(r)
	if window := c.OutOfOrderWindow; window > 0 && time.Since(at) > window/2 {
		labels["backlog"] = at.Truncate(window).Format(time.RFC3339)
	}
	stream, err := json.Marshal(labels)
	return string(stream), err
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
		if f.value == "" && f.name != "msg" {
			continue
		}
		if c.Format == flatJSON {
			line = append(f.appendJSON(line), ',')
		} else {
			line = append(f.appendLogfmt(line), ' ')
		}
	}
	line = line[:len(line)-1] // the last separator
	if c.Format == flatJSON {
		return "{" + string(line) + "}", nil
	}
	return string(line), nil
}

type field struct {
	name, value string
	// unquoted says that JSON writes the value without quotes.
	unquoted bool
}

// fields lists Grafana Alloy's fields in Alloy's order, and then the fields that this exporter adds.
func fields(r *event.Record) []field {
	object := &r.InvolvedObject
	enrichment := r.Context()
	truncated := ""
	if r.Truncated {
		truncated = "true"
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
		{name: "count", value: strconv.Itoa(int(r.Occurrences())), unquoted: true},
		{name: "msg", value: r.Message},
		{name: "workloadkind", value: enrichment.Workload.Kind},
		{name: "workload", value: enrichment.Workload.Name},
		{name: "node", value: enrichment.Node},
		{name: "truncated", value: truncated, unquoted: true},
		{name: "id", value: r.ID()},
	}
}

func needsQuotes(c rune) bool {
	return c <= ' ' || c >= unicode.MaxASCII || c == '"' || c == '=' || c == '\\'
}

func (f field) appendJSON(line []byte) []byte {
	line = append(line, '"')
	line = append(line, f.name...)
	line = append(line, `":`...)
	if f.unquoted {
		return append(line, f.value...)
	}
	return tmpl.AppendJSONString(line, f.value)
}

// appendLogfmt quotes a value as JSON does. It leaves <, > and & alone, so that a line filter finds them.
func (f field) appendLogfmt(line []byte) []byte {
	line = append(line, f.name...)
	line = append(line, '=')
	if f.name == "msg" || strings.ContainsFunc(f.value, needsQuotes) {
		return tmpl.AppendJSONString(line, f.value)
	}
	return append(line, f.value...)
}
