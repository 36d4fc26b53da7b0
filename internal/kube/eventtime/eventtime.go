// Package eventtime deals with the times that the API server accepts in an
// Event and RFC 3339 cannot express. Such a time is treated as not set.
package eventtime

import (
	"encoding/json"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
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

var invalidTime = regexp.MustCompile(`("(?:firstTimestamp|lastTimestamp|eventTime|lastObservedTime|time)":\s*)"(?:-\d+|\d{5,})-\d\d-\d\dT[\d:.]+Z"`)

// Unmarshal is json.Unmarshal for Events. The API server writes an invalid time into its JSON as it is, and Go cannot read it.
func Unmarshal(data []byte, into any) error {
	if json.Unmarshal(data, into) == nil {
		return nil
	}
	return json.Unmarshal(invalidTime.ReplaceAll(data, []byte("${1}null")), into)
}
