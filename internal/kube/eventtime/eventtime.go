// Package eventtime deals with the times in an Event that Go cannot read or write. A time that the API
// server accepts and RFC 3339 cannot express is treated as not set. So is the text "null", which some tools write.
package eventtime

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The years 0 to 9999, in Unix seconds.
const first, last = -62167219200, 253402300799

// ClearInvalid unsets each of e's own times that lies outside the years 0 to 9999.
func ClearInvalid(e *corev1.Event) {
	clearInvalid(&e.FirstTimestamp.Time)
	clearInvalid(&e.LastTimestamp.Time)
	clearInvalid(&e.EventTime.Time)
	if e.Series != nil && !valid(e.Series.LastObservedTime.Time) {
		e.Series = &corev1.EventSeries{Count: e.Series.Count} // the old one may be shared
	}
}

func clearInvalid(t *time.Time) {
	if !valid(*t) {
		*t = time.Time{}
	}
}

func valid(t time.Time) bool { return first <= t.Unix() && t.Unix() <= last }

var (
	timeField = regexp.MustCompile(`("(?:(?:first|last|creation|deletion|deprecatedFirst|deprecatedLast)Timestamp|eventTime|lastObservedTime|time)"\s*:\s*)"([^"\\]*)"`)
	// layouts are RFC 3339, and what Python's str and strftime make of a time.
	layouts   = []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05Z0700"}
	unsetTime = regexp.MustCompile(`^(|null|(-\d+|\d{5,})-\d\d-\d\dT[\d:.]+Z)$`)
)

// lenient accepts what encoding/json does, which takes 2.3 times as long.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), json.MatchCaseInsensitiveNames(true))

// Unmarshal reads JSON that holds Events. If that fails, it repairs the times and tries again.
func Unmarshal(data []byte, into any) error {
	if json.Unmarshal(data, into, lenient) == nil {
		return nil
	}
	err := json.Unmarshal(timeField.ReplaceAllFunc(data, repair), into, lenient)
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		// The library's own text names Go's types.
		return fmt.Errorf("%s has a value of the wrong form", cmp.Or(strings.ReplaceAll(strings.TrimPrefix(string(wrong.JSONPointer), "/"), "/", "."), "the JSON"))
	}
	return err
}

// repair rewrites a field that holds a time. An eventTime must have exactly six decimals, and the other times may.
func repair(field []byte) []byte {
	parts := timeField.FindSubmatch(field)
	key, value := string(parts[1]), string(parts[2])
	if unsetTime.MatchString(value) {
		return []byte(key + "null")
	}
	for _, layout := range layouts {
		if t, err := time.Parse(layout, value); err == nil {
			return []byte(key + `"` + t.Format(metav1.RFC3339Micro) + `"`)
		}
	}
	return field
}

// A Lenient time is zero if it cannot be read, so that one object's status cannot stop a watch.
type Lenient struct{ time.Time }

// UnmarshalJSON never fails.
func (t *Lenient) UnmarshalJSON(text []byte) error {
	if t.Time.UnmarshalJSON(text) != nil {
		t.Time = time.Time{}
	}
	return nil
}
