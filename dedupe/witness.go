package dedupe

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"event-exporter/event"
)

// A Witness is a version of an Event that was handled. If the server has
// no such Event at that version, etcd has been wiped or restored.
type Witness struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Version   string    `json:"resourceVersion"`
	// After a restore, an Event can recur at the same revision as before. These Unix times tell the two versions apart.
	// Each is zero if it is not known.
	Occurred int64 `json:"occurred,omitempty"`
	Updated  int64 `json:"updated,omitempty"`
}

// WitnessOf makes a witness of r.
func WitnessOf(r *event.Record) Witness {
	w := Witness{Namespace: r.Namespace, Name: r.Name, UID: r.UID, Version: r.ResourceVersion, Occurred: max(r.Time().Unix(), 0)}
	if r.Written.After(r.CreationTimestamp.Time) {
		w.Updated = r.Written.Unix()
	}
	return w
}

// Clone returns a witness that does not keep its record's buffer alive. It makes one allocation.
func (w Witness) Clone() Witness {
	text := strings.Join([]string{w.Namespace, w.Name, string(w.UID), w.Version}, "")
	take := func(n int) (part string) {
		part, text = text[:n], text[n:]
		return part
	}
	w.Namespace, w.Name, w.UID, w.Version = take(len(w.Namespace)), take(len(w.Name)), types.UID(take(len(w.UID))), take(len(w.Version))
	return w
}

// Usable reports whether the witness can be stored and asked for. The API server
// accepts a name that is too long for a URL, and one that is not UTF-8.
func (w Witness) Usable() bool {
	for i := range len(w.Name) {
		if w.Name[i] <= ' ' || w.Name[i] > '~' {
			return false
		}
	}
	return w.Name != "" && len(w.Name) <= validation.DNS1123SubdomainMaxLength
}

// Matches reports whether found is the version that w saw.
func (w Witness) Matches(found Witness) bool {
	if w.Occurred == 0 {
		found.Occurred = 0
	}
	if w.Updated == 0 {
		found.Updated = 0
	}
	return found == w
}
