package batch

import (
	"fmt"

	"event-exporter/event"
	"event-exporter/sinks"
)

// requestsAtOnce is how many requests of one batch may be in flight.
const requestsAtOnce = 8

// A Quota is what a service takes in one request.
type Quota struct {
	Entries, Bytes int
	// EntryBytes is the size of the largest entry. It is not above Bytes.
	EntryBytes int
}

// An Entry is a record as a part of a request.
type Entry[V any] struct {
	Value V
	// Size is what the service counts towards the [Quota].
	Size int
	// Only entries with the same Key share a request.
	Key string
}

// Pack encodes the records, and sends them in requests that keep to a quota, several at a time and so in no order.
// A sink's Send can return the result as it is. An error from encode rejects the record.
func Pack[V any](records []*event.Record, quota Quota, encode func(*event.Record) (Entry[V], error), send func([]V) error) error {
	type filling struct{ group, bytes int }
	open := map[string]*filling{}
	results := make(sinks.PerRecord, len(records))
	var groups []Group[string, V]
	for i, r := range records {
		entry, err := encode(r)
		if err != nil {
			results[i] = sinks.Reject(err)
			continue
		}
		if entry.Size > quota.EntryBytes {
			results[i] = sinks.TooLarge(fmt.Errorf("the record has %d bytes, and the service takes %d", entry.Size, quota.EntryBytes))
			continue
		}
		request := open[entry.Key]
		if request == nil || len(groups[request.group].Values) == quota.Entries || request.bytes+entry.Size > quota.Bytes {
			request = &filling{group: len(groups)}
			open[entry.Key] = request
			groups = append(groups, Group[string, V]{Key: entry.Key})
		}
		request.bytes += entry.Size
		groups[request.group].add(i, r, entry.Value)
	}
	return sendGroups(requestsAtOnce, groups, results, func(g Group[string, V]) error { return send(g.Values) })
}
