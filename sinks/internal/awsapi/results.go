package awsapi

import (
	"errors"
	"strconv"

	"event-exporter/sinks"
	"event-exporter/sinks/internal/httpx"
)

var errNoResult = errors.New("the answer has no result for the record, so it is no acknowledgement")

// An Outcome is the result of one entry, from a service that answers in the order of the request.
type Outcome struct {
	// An accepted entry has one of these, by its service: Kinesis, Firehose or EventBridge.
	SequenceNumber, RecordID, EventID string

	ErrorCode, ErrorMessage string
}

// ByPosition returns the result of a request with the given number of entries, of which the service says that some failed.
func ByPosition(answer *httpx.Response, entries, failed int, outcomes []Outcome) error {
	results := make(sinks.PerRecord, len(outcomes))
	named := 0
	for i, o := range outcomes {
		switch {
		case o.ErrorCode != "":
			results[i] = mark(answer, o.ErrorCode, o.ErrorMessage)
			named++
		case o.SequenceNumber+o.RecordID+o.EventID == "":
			results[i] = errNoResult
		}
	}
	if len(outcomes) != entries || named < failed {
		return errNoResult
	}
	return results.Err()
}

// EntryID names the entry at an index, for SQS and SNS. A record's own id has a colon, which they refuse.
func EntryID(index int) string { return strconv.Itoa(index) }

// A BatchResult is the answer of SQS or SNS, which name each entry by its [EntryID].
type BatchResult struct {
	Successful []struct {
		ID        string `xml:"Id"`
		MessageID string `xml:"MessageId"`
	} `xml:"PublishBatchResult>Successful>member"`
	Failed []struct {
		ID            string `xml:"Id"`
		Code, Message string
	} `xml:"PublishBatchResult>Failed>member"`
}

// Complete implements [Result].
func (b *BatchResult) Complete(*httpx.Response) bool { return len(b.Successful)+len(b.Failed) > 0 }

// Err returns the result of a request with the given number of entries.
func (b *BatchResult) Err(answer *httpx.Response, entries int) error {
	byID := map[string]error{}
	for _, entry := range b.Successful {
		if entry.MessageID != "" {
			byID[entry.ID] = nil
		}
	}
	for _, entry := range b.Failed {
		byID[entry.ID] = mark(answer, entry.Code, entry.Message)
	}
	results := make(sinks.PerRecord, entries)
	for i := range results {
		result, found := byID[EntryID(i)]
		if !found {
			result = errNoResult
		}
		results[i] = result
	}
	return results.Err()
}
