package chat

import (
	"hash/maphash"
	"regexp"
	"strings"
	"time"

	"k8s.io/utils/lru"

	"event-exporter/event"
)

// A Problem is the same for Events that a person would read as the same: those with one reason and container,
// whose messages differ only in the object's name and in what varies by itself, such as addresses, durations and random names.
type Problem uint64

var hashSeed = maphash.MakeSeed()

// ProblemOf returns the problem that r tells of.
func ProblemOf(r *event.Record) Problem {
	message := event.Cut(r.Message, maxMessage)
	if isNodeDown(r) {
		message = ""
	} else if name := r.InvolvedObject.Name; name != "" {
		message = strings.ReplaceAll(message, name, "0")
	}
	var hash maphash.Hash
	hash.SetSeed(hashSeed)
	maphash.WriteComparable(&hash, [2]string{r.Reason, r.InvolvedObject.FieldPath})
	previous := ""
	for word := range strings.FieldsSeq(message) {
		if word := withoutGenerated(word); !varies(word, previous) {
			maphash.WriteComparable(&hash, word)
		}
		previous = word
	}
	return Problem(hash.Sum64())
}

// generated matches a part of a name that Kubernetes has made up: a random suffix or a
// template's hash, whose alphabet has no vowels, or in hexadecimal digits, a digest or a CronJob's minute.
var generated = regexp.MustCompile(`-([bcdfghjklmnpqrstvwxz2456789]{5,10}|[0-9a-f]{8,})\b`)

func withoutGenerated(word string) string {
	if !strings.Contains(word, "-") {
		return word
	}
	return generated.ReplaceAllLiteralString(word, "-")
}

// varies reports whether a word has digits, and is neither an exit or status code nor a short name in quotes.
func varies(word, previous string) bool {
	const maxQuotedName = 32 // IDs are longer
	isCode := strings.HasSuffix(strings.TrimSuffix(previous, ":"), "code")
	isName := word[0] == '"' && len(word) <= maxQuotedName && !strings.Contains(word, "//")
	return strings.ContainsAny(word, "0123456789") && !isCode && !isName
}

const (
	// newsAgainAfter is how long a problem must have been absent to be news again.
	newsAgainAfter = 5 * time.Minute
	maxRemembered  = 1000
)

// News remembers the problems that each namespace has had lately. Embed it to implement [sinks.Summarizer].
type News struct {
	lastMet *lru.Cache
	now     func() time.Time
}

// NewNews returns a memory in which everything is news.
func NewNews(now func() time.Time) News { return News{lru.New(maxRemembered), now} }

// IsNews reports whether r's problem is new to its namespace, and remembers it.
func (n News) IsNews(r *event.Record) bool {
	key := [2]uint64{uint64(ProblemOf(r)), maphash.String(hashSeed, r.Namespace)}
	value, _ := n.lastMet.Get(key)
	lastMet, _ := value.(time.Time)
	now := n.now()
	n.lastMet.Add(key, now)
	return now.Sub(lastMet) > newsAgainAfter
}
