package awsapi

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"event-exporter/event"
	"event-exporter/sinks/internal/batch"
)

// A Message is an entry for SQS or SNS.
type Message struct {
	ID   string `json:"Id"`
	Body string `json:"MessageBody"`
	// Only a FIFO queue or topic takes these.
	GroupID         string `json:"MessageGroupId,omitempty"`
	DeduplicationID string `json:"MessageDeduplicationId,omitempty"`
}

// NewMessage makes the entry for a queue or a topic. It has no ID yet.
func NewMessage(destination string, r *event.Record, payload []byte) batch.Entry[Message] {
	m := Message{Body: string(payload)}
	if strings.HasSuffix(destination, ".fifo") {
		m.GroupID = Key(string(r.UID))
		m.DeduplicationID = Key(r.ID())
	}
	return batch.Entry[Message]{Value: m, Size: len(payload)}
}

// EscapeForSQS escapes the two characters that JSON allows and SQS refuses. The JSON keeps its meaning.
func EscapeForSQS(document []byte) []byte {
	document = bytes.ReplaceAll(document, []byte("\ufffe"), []byte(`\ufffe`))
	return bytes.ReplaceAll(document, []byte("\uffff"), []byte(`\uffff`))
}

const maxKeyBytes = 128

var validKey = regexp.MustCompile(`^[!-~]+$`)

// Key returns an id as a group, deduplication or partition key.
// An Event from a file can have any id, so one that AWS would refuse is replaced by its digest.
func Key(id string) string {
	if len(id) <= maxKeyBytes && validKey.MatchString(id) {
		return id
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(id)))
}
