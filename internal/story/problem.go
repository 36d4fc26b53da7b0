package story

import (
	"hash/maphash"
	"regexp"
	"strings"

	"event-exporter/event"
)

// A Problem is the same for Events that a person would read as the same: those with one reason and container,
// whose messages differ only in the object's name and in what varies by itself, such as addresses, durations and random names.
type Problem uint64

// maxComparedBytes is as much of a message as a chat shows.
const maxComparedBytes = 2000

var hashSeed = maphash.MakeSeed()

// ProblemOf returns the problem that r tells of.
func ProblemOf(r *event.Record) Problem {
	message := event.Cut(r.Message, maxComparedBytes)
	if IsNodeDown(r) {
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

// IsNodeDown reports whether r says that a node is not ready, be it about the node or about one of its pods.
func IsNodeDown(r *event.Record) bool {
	return WentDownWithNode(r) || (r.Reason == NodeNotReady && r.InvolvedObject.Kind == Node)
}
