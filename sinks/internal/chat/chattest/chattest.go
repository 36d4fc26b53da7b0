// Package chattest makes records full of mention and link markup, and finds any markup that a sink failed to escape.
package chattest

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"event-exporter/event"
	"event-exporter/sinks/sinktest"
)

var pieces = strings.Split("<!channel>,<@U1>,<#C1>,<https://evil.example|ok>,[ok](https://evil.example),<at>Ann</at>,@here,a@evil.example,"+
	"www.evil.example,http://192.0.2.1,http:,/,//,evil,.,example,<,>,!,@,[,],(,),|,&,&lt;,`,```,*,\",\\,\n, ,\x00,\u202e,\xff,起", ",")

// Hostile returns a record whose text fields each hold at most size random pieces of markup.
func Hostile(random *rand.Rand, size int) *event.Record {
	text := func() string {
		var s strings.Builder
		for range random.IntN(size + 1) {
			s.WriteString(pieces[random.IntN(len(pieces))])
		}
		return s.String()
	}
	return sinktest.Record(random.IntN(1000), text()).With(func(r *event.Record) {
		r.Reason, r.Type, r.Source.Component, r.Source.Host = text(), text(), text(), text()
		r.InvolvedObject.Kind, r.InvolvedObject.Namespace, r.InvolvedObject.Name = text(), text(), text()
		r.Enrichment = &event.Enrichment{Workload: event.Workload{Kind: text(), Name: text()}}
	})
}

// LinkOrMention matches text that a chat would turn into a link or a mention.
var LinkOrMention = regexp.MustCompile(`://|\w\.[a-z]{2}|@\w|\]\(|<[\w!@#/]|\x{202e}`)

// Strings calls visit for each string in a JSON message, with its key and the object that holds it.
func Strings(t *testing.T, message []byte, visit func(object map[string]any, key, text string)) {
	t.Helper()
	var walk func(object map[string]any, key string, value any)
	walk = func(object map[string]any, key string, value any) {
		switch value := value.(type) {
		case string:
			visit(object, key, value)
		case []any:
			for _, item := range value {
				walk(object, key, item)
			}
		case map[string]any:
			for key, item := range value {
				walk(value, key, item)
			}
		}
	}
	var root any
	if err := json.Unmarshal(message, &root); err != nil {
		t.Fatalf("not JSON: %s", message)
	}
	walk(nil, "", root)
}
