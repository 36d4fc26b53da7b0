package enrich

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"event-exporter/internal/config/setting"
	"event-exporter/internal/route/pattern"
)

// Config is the enrich key of the config.
type Config struct {
	Enabled     bool          `yaml:"enabled" doc:"Look up the involved object, its owners and its namespace."`
	Annotations []KeyPattern  `yaml:"annotations" doc:"Regexps for the whole keys of the annotations to export. They can hold secrets, so none by default."`
	QPS         int           `yaml:"qps" min:"1" max:"10000" doc:"The most lookups a second."`
	Timeout     time.Duration `yaml:"timeout" min:"10ms" doc:"How long one lookup may take."`
	MaxDelay    time.Duration `yaml:"maxDelay" doc:"How far lookups may put the export behind. Past that, records go on unenriched."`
	CacheTTL    time.Duration `yaml:"cacheTTL" min:"1s" doc:"How long what a lookup found is used before it is looked up again."`
	CacheBytes  setting.Bytes `yaml:"cacheBytes" min:"64Ki" doc:"The most memory for what lookups found."`
}

// SetDefaults sets the defaults.
func (c *Config) SetDefaults() {
	*c = Config{
		Enabled: true,
		// With the burst, no second sees more than 50.
		QPS:     48,
		Timeout: 10 * time.Second,
		// Inside etcd's five minutes of history, so that lookups cost no version of an Event.
		MaxDelay:   3 * time.Minute,
		CacheTTL:   time.Minute,
		CacheBytes: 8 << 20,
	}
}

// LongestWait is how long one record waits for its lookups. It leaves time for both tries of a request.
func (c *Config) LongestWait() time.Duration { return max(c.MaxDelay, 2*c.Timeout) }

// Exports reports whether annotations with this key are exported.
func (c *Config) Exports(key string) bool { return pattern.Any(c.Annotations, key) }

// A KeyPattern is a regular expression for a whole annotation key.
type KeyPattern struct{ pattern.Whole }

// leadingStar finds a star that, in a regular expression for a key, can only be a slip for ".*".
var leadingStar = regexp.MustCompile(`(^|/)\*`)

// UnmarshalText compiles the expression, reading "*" and "example.com/*" as they are meant.
func (p *KeyPattern) UnmarshalText(text []byte) error {
	return p.Whole.UnmarshalText(leadingStar.ReplaceAll(text, []byte("${1}.*")))
}

// A Permission is one thing that enrichment asks of the API server.
type Permission struct {
	Verb, Group, Resource string
	// ClusterScoped says that the resource is in no namespace.
	ClusterScoped bool
}

// Needs lists what enrichment must be allowed for the common kinds. Any other
// kind that Events name needs get as well. Without one, records go on unenriched.
func Needs(c Config) []Permission {
	if !c.Enabled {
		return nil
	}
	needs := []Permission{{"list", "", "namespaces", true}, {"watch", "", "namespaces", true}}
	for _, kind := range slices.Sorted(maps.Keys(common)) {
		r := common[kind]
		needs = append(needs, Permission{"get", r.group, r.name, !r.namespaced})
		if slices.Contains(sweptKinds, kind) {
			needs = append(needs, Permission{"list", r.group, r.name, false})
		}
	}
	return needs
}
