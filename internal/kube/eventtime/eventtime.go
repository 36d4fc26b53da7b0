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
	// layouts are RFC 3339, and what Python's str and strftime make of a time.
	layouts   = []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05Z0700"}
	unsetTime = regexp.MustCompile(`^(|null|(-\d+|\d{5,})-\d\d-\d\dT[\d:.]+Z)$`)

	errNoTime = errors.New("write a time as 2026-03-01T10:00:00Z")
)

// lenient accepts what encoding/json does, which takes 2.3 times as long, and more forms of a time.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), json.MatchCaseInsensitiveNames(true),
	json.WithUnmarshalers(json.JoinUnmarshalers(
		json.UnmarshalFromFunc(func(in *jsontext.Decoder, t *metav1.Time) error { return readTime(in, &t.Time, time.Second) }),
		json.UnmarshalFromFunc(func(in *jsontext.Decoder, t *metav1.MicroTime) error { return readTime(in, &t.Time, time.Microsecond) }),
	)))

// Unmarshal reads JSON that holds Events. Its errors name the field, where the library's own name Go's types.
func Unmarshal(data []byte, into any) error {
	err := json.Unmarshal(data, into, lenient)
	if broken, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("%s is broken: %w", field(broken.JSONPointer), broken.Err)
	}
	wrong, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, errNoTime):
		return fmt.Errorf("%s has a value of the wrong form; %w", field(wrong.JSONPointer), errNoTime)
	default:
		return fmt.Errorf("%s has a value of the wrong form", field(wrong.JSONPointer))
	}
}

func field(at jsontext.Pointer) string {
	return cmp.Or(strings.ReplaceAll(strings.TrimPrefix(string(at), "/"), "/", "."), "the JSON")
}

// readTime keeps as much of a time as its field can write.
func readTime(in *jsontext.Decoder, into *time.Time, precision time.Duration) error {
	*into = time.Time{}
	token, err := in.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	text := token.String()
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			*into = t.Truncate(precision).Local()
			return nil
		}
	}
	if unsetTime.MatchString(text) {
		return nil
	}
	return errNoTime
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
