package migrate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"event-exporter/sinks"
)

// A kind is a type of receiver. Its function gives the key and the settings of our sink, and is nil if we have none.
type kind struct {
	key     string
	convert func(old *value) (key string, settings *object)
}

// kinds are in the order in which the old exporter chose among the keys of one receiver.
var kinds = []kind{
	{"inMemory", nil},
	{"pipe", pipe},
	{"webhook", webhook},
	{"file", file},
	{"syslog", syslog},
	{"stdout", stdout},
	{"elasticsearch", elasticsearch},
	{"kinesis", nil},
	{"firehose", nil},
	{"opensearch", opensearch},
	{"opsgenie", nil},
	{"sqs", nil},
	{"sns", nil},
	{"slack", slack},
	{"kafka", kafka},
	{"pubsub", nil},
	{"opscenter", nil},
	{"teams", teams},
	{"bigquery", nil},
	{"eventbridge", nil},
	{"loki", loki},
}

// A block is the YAML of one sink. A broken one is written as a comment, for its owner to finish.
type block struct {
	text   string
	broken bool
}

// receivers makes a sink of each receiver.
func (m *migration) receivers(old *value, paths []path) (blocks []block) {
	var names []string
	byName := map[string]*value{}
	for _, receiver := range old.items() {
		name := receiver.field("name").text()
		if earlier := byName[name]; earlier != nil {
			earlier.warn("the receiver on line %d has the same name and takes this one's place, as before", receiver.line)
		} else {
			names = append(names, name)
		}
		byName[name] = receiver
	}
	if len(names) == 0 {
		old.refuse("there is no receiver, and so nothing to migrate")
	}
	if len(names) > maxRules {
		old.refuse(fmt.Sprintf("past the limit of %d receivers; migrate them in parts", maxRules))
		return nil
	}
	leading := map[string][]path{}
	for _, p := range paths {
		name := p.receiver.text()
		if leading[name] = append(leading[name], p); byName[name] == nil {
			p.receiver.warn("no receiver has this name, so the rule sends nothing, as before")
		}
	}
	for i, ours := range sinkNames(names) {
		receiver := byName[names[i]]
		if receiver.path = "receivers." + ours; ours != names[i] {
			receiver.note("renamed, since a sink's name holds only ASCII letters, digits, dots, dashes and underscores")
		}
		blocks = append(blocks, m.sink(ours, receiver, leading[names[i]]))
	}
	return blocks
}

var notInName = regexp.MustCompile(`[^\w.-]+`)

// sinkNames makes the names valid and distinct. One that is valid stays.
func sinkNames(old []string) []string {
	const longest, room = 63, 58 // the rest is for a number
	names := make([]string, len(old))
	for i, name := range old {
		valid := strings.TrimLeft(notInName.ReplaceAllString(name, "-"), "_.-")
		if names[i] = name; name != "" && len(valid) <= longest && valid == name {
			continue
		}
		base := cmp.Or(valid[:min(len(valid), room)], "unnamed")
		names[i] = base
		for n := 2; slices.Contains(old, names[i]) || slices.Contains(names[:i], names[i]); n++ {
			names[i] = fmt.Sprintf("%s-%d", base, n)
		}
	}
	return names
}

// chooseKind returns the type key that counted.
func chooseKind(receiver *value) (chosen kind, settings *value) {
	for _, k := range kinds {
		switch v := receiver.field(k.key); {
		case v.node == nil:
		case settings == nil || !settings.given():
			chosen, settings = k, v
		case v.given():
			v.warn("ignored as before: a receiver has one type, and this one is %s", chosen.key)
		}
	}
	receiver.done()
	return chosen, settings
}

func (m *migration) sink(name string, receiver *value, paths []path) block {
	before, shown := len(m.findings), m.shows
	k, old := chooseKind(receiver)
	sink := new(object).set("startFrom", str("now"))
	var key string
	var settings *yaml.Node
	switch {
	case old == nil:
		receiver.fail("it has no type, such as stdout: {} or webhook: {endpoint: ...}, so it is left out")
	case k.convert == nil:
		old.fail("there is no %s sink, so this receiver is left out. Its routing is in a comment; a webhook or kafka sink may reach the service", k.key)
	default:
		var converted *object
		key, converted = k.convert(old)
		settings = converted.always()
		old.done()
	}
	filter(sink, receiver, paths, slices.ContainsFunc(m.types, func(t sinks.Type) bool { return t.Key == key && t.ForPeople }))
	b := block{text: encode(new(object).set(name, sink.set(key, settings).node()).node())}

	failed := func() bool { return slices.ContainsFunc(m.findings[before:], Finding.isError) }
	if !failed() {
		for _, p := range m.validate("enrich: {annotations: ['.*']}\nsinks:\n" + indent(b.text, "  ")) {
			at := cmp.Or(discreetPath(strings.TrimPrefix(p.Key, "sinks."+name+".")), "it")
			receiver.fail("left out, in a comment, because of its %s: %s", at, p.Message)
		}
	}
	if b.broken = failed(); b.broken {
		b.text = "Not migrated:\n" + b.text
		m.shows = shown
	}
	return b
}
