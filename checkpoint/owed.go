package checkpoint

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
)

// Owed says how far past its position a sink has read in one scope, and what it has yet to deliver in between.
// A release that ignores it resumes from the position, and loses no record.
//
// It names versions and namespaces, and never a target, because the config that mends a target may also rename it.
type Owed struct {
	Read     dedupe.Scoped `json:"read"`
	Versions Versions      `json:"versions,omitempty"`
	// Namespaces holds, for each namespace that is owed as a whole, the position since which it is.
	Namespaces map[string]dedupe.Position `json:"namespaces,omitempty"`
	// Gaps are those whose record the sink has yet to accept.
	Gaps []event.Gap `json:"gaps,omitempty"`
	// Hole is a time that the position has passed, and that the log lacked. If an owed version does not turn up, it is a gap.
	Hole *event.Gap `json:"hole,omitempty"`
}

// Parked describes a sink's parked records at one target.
type Parked struct {
	Records int       `json:"records"`
	Since   time.Time `json:"since"`
	// Target, Namespace and Error are those of the latest failure. The target holds no secret.
	Target    string `json:"target,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Error     string `json:"error,omitempty"`
}

// Versions are sorted resourceVersions. As text, they are the varints of their differences, in base64.
type Versions []uint64

// MarshalText takes one or two bytes for most versions.
func (v Versions) MarshalText() ([]byte, error) {
	var data []byte
	var previous uint64
	for _, version := range v {
		data = binary.AppendUvarint(data, version-previous)
		previous = version
	}
	return base64.RawStdEncoding.AppendEncode(nil, data), nil
}

// UnmarshalText reverses MarshalText.
func (v *Versions) UnmarshalText(text []byte) error {
	data, err := base64.RawStdEncoding.AppendDecode(nil, text)
	*v = nil
	for version := uint64(0); len(data) > 0 && err == nil; {
		step, size := binary.Uvarint(data)
		if size <= 0 || version+step < version {
			return errors.New("a list of owed versions is malformed")
		}
		version, data = version+step, data[size:]
		*v = append(*v, version)
	}
	return err
}

// limitedTo returns o with at most n versions. It then claims less as read, so a restart repeats what followed.
func (o Owed) limitedTo(n int) Owed {
	if len(o.Versions) <= n {
		return o
	}
	read := dedupe.Position{History: o.Read.History, Mark: o.Read.Mark}
	read.Version = slices.MinFunc([]string{read.Version, strconv.FormatUint(max(o.Versions[n], 2)-1, 10)}, dedupe.Compare)
	o.Read.Position, o.Versions = read, o.Versions[:n]
	return o
}

// resumeOwed returns what a sink owes in each scope, given what it owed in the scopes of an earlier config.
func (s Sink) resumeOwed(scopes []dedupe.Scope) (resumed []Owed) {
	var reads []dedupe.Scoped
	for _, o := range s.Owed {
		reads = append(reads, o.Read)
	}
	for _, scope := range scopes {
		next := Owed{Read: dedupe.Scoped{Scope: scope, Position: dedupe.Resume(reads, scope, false, s.CaughtUp())}}
		overlaps, hasNamespaces := false, false
		for _, o := range s.Owed {
			if o.Read.Scope == scope {
				next, overlaps, hasNamespaces = o, true, false
				break
			}
			if o.Read.Overlaps(scope) {
				next.Versions, next.Gaps, next.Hole = slices.Concat(next.Versions, o.Versions), slices.Concat(next.Gaps, o.Gaps), next.Hole.Join(o.Hole)
				overlaps, hasNamespaces = true, hasNamespaces || len(o.Namespaces) > 0
			}
		}
		// Namespaces have positions of their old scope, so their records and those that followed are read again.
		if hasNamespaces {
			next.Read.Position = dedupe.Position{}
		}
		if overlaps {
			next.Versions = slices.Sorted(slices.Values(next.Versions))
			resumed = append(resumed, next)
		}
	}
	return resumed
}
