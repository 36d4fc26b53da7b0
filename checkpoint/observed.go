package checkpoint

import (
	"time"

	"event-exporter/dedupe"
)

// Observed says how far the exporter has written its own Events, and what is not over yet. Package observe bounds each part.
type Observed struct {
	// Watches has an entry for each watch, such as "pods" or "deployments/shop".
	Watches map[string]Watch `json:"watches,omitempty"`
	// Recent holds the ids of the Events that were written last, in eight bytes each.
	Recent []byte `json:"recent,omitempty"`
	// Rolling and Problems are keyed by a workload or node, as in "shop/Deployment/checkout".
	Rolling  map[string]Rolling `json:"rolling,omitempty"`
	Problems map[string]Problem `json:"problems,omitempty"`
	// Heard is the write time of the newest Event that Problems takes into account.
	Heard time.Time `json:"heard,omitzero"`
}

// A Mark is a version of a watch, with a time at which that version was current. The version is empty before the first list.
type Mark struct {
	Version string    `json:"version,omitempty"`
	Time    time.Time `json:"time"`
}

// A Watch says that the Events for all changes up to its Mark are written, except in the namespaces that are Behind.
type Watch struct {
	Mark
	Behind map[string]Mark `json:"behind,omitempty"`
}

// In returns the mark that holds for a namespace.
func (w Watch) In(namespace string) Mark {
	if mark, behind := w.Behind[namespace]; behind {
		return mark
	}
	return w.Mark
}

// Oldest returns the mark that holds for all namespaces.
func (w Watch) Oldest() Mark {
	for _, mark := range w.Behind {
		if dedupe.Compare(mark.Version, w.Version) < 0 {
			w.Mark = mark
		}
	}
	return w.Mark
}

// Rolling is a rollout whose end is not written yet.
type Rolling struct {
	Since time.Time `json:"since"`
	// Generation is the workload's, when the rollout began.
	Generation int64 `json:"generation"`
}

// A Problem sums up the trouble of a workload or node that has not recovered yet.
type Problem struct {
	Since time.Time `json:"since"`
	// Crashed is the time of the last crash or reboot.
	Crashed time.Time `json:"crashed,omitzero"`
	// Fell says that the trouble showed in the status, or was a crash.
	Fell     bool     `json:"fell,omitempty"`
	OOMKills int      `json:"oomKills,omitempty"`
	Failures int      `json:"failures,omitempty"`
	Reasons  []string `json:"reasons,omitempty"`
}

// A Rollout is a recent RolloutStarted Event, which chat names beside a problem.
type Rollout struct {
	Subject string    `json:"subject"`
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
}

// A Story is a problem that a sink has told of, and has not closed yet.
type Story struct {
	Subject string `json:"subject"`
	// Node is set if the subject was named only as a workload that this node's problem hit.
	Node   string  `json:"node,omitempty"`
	Places []Place `json:"places"`
}

// A Place is where a sink has told of a problem.
type Place struct {
	// Key is a chat's channel, or an alert's labels.
	Key string `json:"key,omitempty"`
	// Channel is set if the message went to a fallback instead.
	Channel string `json:"channel,omitempty"`
	// If a template chose URL, Target is the name of its file, or else its digest. URL is a secret, and is never stored.
	Target string `json:"target,omitempty"`
	URL    string `json:"-"`
	// Thread names the first message, which was posted at Time.
	Thread string    `json:"thread,omitempty"`
	Time   time.Time `json:"time"`
}
