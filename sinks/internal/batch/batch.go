// Package batch splits a batch into groups, such as one for each URL, and collects a result for each record.
package batch

import (
	"errors"
	"slices"

	"event-exporter/event"
	"event-exporter/sinks"
)

// Each prepares every record, groups the values by key in their order, and sends each group.
// A record that cannot be prepared fails alone. Send can return the result as it is.
func Each[K comparable, V any](
	records []*event.Record, prepare func(*event.Record) (K, V, error), send func(K, []V) error,
) error {
	type group struct {
		key     K
		values  []V
		indexes []int // the position in records of each value
	}
	results := make(sinks.PerRecord, len(records))
	var groups []group
	for i, r := range records {
		key, value, err := prepare(r)
		if err != nil {
			results[i] = err
			continue
		}
		if groups == nil {
			// Most batches make only one group, so the first group gets room for every record.
			groups = append(groups, group{key, make([]V, 0, len(records)), make([]int, 0, len(records))})
		}
		g := slices.IndexFunc(groups, func(g group) bool { return g.key == key })
		if g < 0 {
			g = len(groups)
			groups = append(groups, group{key: key})
		}
		groups[g].values = append(groups[g].values, value)
		groups[g].indexes = append(groups[g].indexes, i)
	}
	var err error
	for _, g := range groups {
		if !failsLaterGroups(err) {
			err = send(g.key, g.values)
		}
		if len(g.indexes) == len(records) {
			return err
		}
		for n, i := range g.indexes {
			results[i] = ResultOf(err, n, len(g.indexes))
		}
	}
	return results.Err()
}

// A NoAnswerError says that the destination could not be reached, or did not answer in time.
type NoAnswerError struct{ Err error }

func (e NoAnswerError) Error() string { return e.Err.Error() }
func (e NoAnswerError) Unwrap() error { return e.Err }

// failsLaterGroups reports whether the remaining groups should get err without being sent.
// Sending them would only wait for the same timeout again, or ignore the destination's request to wait.
func failsLaterGroups(err error) bool {
	_, noAnswer := errors.AsType[NoAnswerError](err)
	_, wait := sinks.Classify(err)
	return noAnswer || wait > 0
}

// ResultOf returns the result of the nth record of a group of size records, given the group's error.
func ResultOf(err error, n, size int) error {
	if results, ok := errors.AsType[sinks.PerRecord](err); ok && len(results) == size {
		return results[n]
	}
	if partial, ok := errors.AsType[sinks.PartialError](err); ok {
		// The destination did not say which records it discarded. Blaming the first records keeps the count right.
		if n < partial.Rejected {
			return sinks.Reject(partial)
		}
		return nil
	}
	if verdict, _ := sinks.Classify(err); size > 1 && (verdict == sinks.Invalid || verdict == sinks.Oversized) {
		// The error does not say which record is at fault, so the pipeline must split the group.
		return sinks.Refuse(err)
	}
	return err
}

// GroupBy groups items by key. The groups, and the items in each group, keep their order.
func GroupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	indexOf := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, known := indexOf[k]; !known {
			indexOf[k] = len(groups)
			groups = append(groups, nil)
		}
		i := indexOf[k]
		groups[i] = append(groups[i], item)
	}
	return groups
}
