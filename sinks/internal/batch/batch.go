// Package batch helps a sink whose records do not all go to one place.
package batch

import (
	"errors"
	"slices"

	"event-exporter/event"
	"event-exporter/sinks"
)

// Each prepares every record, groups the results by key in their order, and sends each group.
// A record that cannot be prepared fails alone. The result is fit to return from Send.
func Each[K comparable, V any](records []*event.Record, prepare func(*event.Record) (K, V, error), send func(K, []V) error) error {
	type group struct {
		key     K
		values  []V
		indexes []int
	}
	results := make(sinks.PerRecord, len(records))
	var groups []group
	for i, r := range records {
		key, value, err := prepare(r)
		if results[i] = err; err != nil {
			continue
		}
		g := slices.IndexFunc(groups, func(g group) bool { return g.key == key })
		if g < 0 {
			g, groups = len(groups), append(groups, group{key: key})
			if g == 0 { // as a rule the only one
				groups[0].values, groups[0].indexes = make([]V, 0, len(records)), make([]int, 0, len(records))
			}
		}
		groups[g].values, groups[g].indexes = append(groups[g].values, value), append(groups[g].indexes, i)
	}
	var err error
	for _, g := range groups {
		if !endsTheAttempt(err) {
			err = send(g.key, g.values)
		}
		if len(g.indexes) == len(records) {
			return err
		}
		perRecord, _ := errors.AsType[sinks.PerRecord](err)
		for n, i := range g.indexes {
			if len(perRecord) == len(g.indexes) {
				results[i] = perRecord[n]
			} else {
				results[i] = shared(err, n, len(g.indexes))
			}
		}
	}
	return results.Err()
}

// A NoAnswerError says that the destination could not be reached, or did not answer in time.
type NoAnswerError struct{ Err error }

func (e NoAnswerError) Error() string { return e.Err.Error() }
func (e NoAnswerError) Unwrap() error { return e.Err }

// endsTheAttempt reports whether the remaining groups would only wait out the same timeout, or ignore a request to wait.
func endsTheAttempt(err error) bool {
	_, silent := errors.AsType[NoAnswerError](err)
	_, wait := sinks.Classify(err)
	return silent || wait > 0
}

// shared is the result for the nth record of a group that had one result for all.
func shared(err error, n, size int) error {
	if partial, ok := errors.AsType[sinks.PartialError](err); ok {
		// Only the count is known, and only the count is reported.
		if n < partial.Rejected {
			return sinks.Reject(partial)
		}
		return nil
	}
	if verdict, _ := sinks.Classify(err); size > 1 && (verdict == sinks.Invalid || verdict == sinks.Oversized) {
		// It does not say which record is at fault, so the pipeline must split the group.
		return sinks.Refuse(err)
	}
	return err
}
