package cloudwatch

import "event-exporter/sinks/internal/httpx"

// A putResult is the answer to PutLogEvents.
type putResult struct {
	NextSequenceToken     string
	RejectedLogEventsInfo *struct {
		TooOldLogEventEndIndex, ExpiredLogEventEndIndex, TooNewLogEventStartIndex *int
	}
}

// Complete also goes by AWS's header, because the token is deprecated and every other field is optional.
func (r *putResult) Complete(answer *httpx.Response) bool {
	return r.NextSequenceToken != "" || r.RejectedLogEventsInfo != nil || answer.Header.Get("X-Amzn-Requestid") != ""
}

// rejects reports whether the entry at an index of the request may have been dropped.
//
// AWS says that the end of the old entries is exclusive, and does not say so of the expired ones.
// Taking both as inclusive can repeat one record, and cannot lose one.
func (r *putResult) rejects(index int) bool {
	info := r.RejectedLogEventsInfo
	if info == nil {
		return false
	}
	upTo := func(end *int) bool { return end != nil && index <= *end }
	tooNew := info.TooNewLogEventStartIndex != nil && index >= *info.TooNewLogEventStartIndex
	return upTo(info.TooOldLogEventEndIndex) || upTo(info.ExpiredLogEventEndIndex) || tooNew
}
