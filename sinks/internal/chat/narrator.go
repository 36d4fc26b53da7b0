package chat

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"event-exporter/checkpoint"
	"event-exporter/event"
	"event-exporter/internal/story"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/batch"
)

// maxReplies is how many threads of one channel get a reply in a turn. The rest make a digest, because Slack takes about a post a second.
const maxReplies = 10

// A Narrator sends what follows a problem to where the problem went. Embed it to implement [story.Teller] and [sinks.Summarizer].
type Narrator struct {
	News
	book  story.Book
	late  Lateness
	links Links
}

// NewNarrator returns a narrator that has told nothing yet.
func NewNarrator(pace Pace, links Links, hasThreads bool, env sinks.Env) *Narrator {
	return &Narrator{News: NewNews(), book: story.Book{HasThreads: hasThreads}, late: pace.Lateness(env), links: links}
}

// Book holds the open stories.
func (n *Narrator) Book() *story.Book { return &n.book }

// Context returns what a message about records says beyond them.
func (n *Narrator) Context(records []*event.Record, isReply bool) Context {
	return Context{Late: n.late.Note(records), Links: n.links, Rollouts: n.book.Rollouts, IsReply: isReply}
}

// A Router says where the config sends a record.
type Router struct {
	URL func(*event.Record) (string, error)
	// Chosen returns the URL if a template chose it, or else "".
	Chosen func(*event.Record) string
	// Channel may be nil.
	Channel func(*event.Record) (string, error)
}

func (to Router) placeOf(r *event.Record) (place checkpoint.Place, err error) {
	if chosen := to.Chosen(r); chosen != "" {
		place.Target = fmt.Sprintf("%.8x", sha256.Sum256([]byte(chosen)))
	}
	if place.URL, err = to.URL(r); err == nil && to.Channel != nil {
		place.Key, err = to.Channel(r)
	}
	return place, err
}

// Places gives each record's place. A record that goes to several places is there once for each, as a copy.
type Places map[*event.Record]checkpoint.Place

// URL suits [batch.Each].
func (p Places) URL(r *event.Record) (string, error) { return p[r].URL, nil }

// Send finds the places of the records, and passes them to send, which must call [story.Book.Told] for each that it has posted.
func (n *Narrator) Send(records []*event.Record, to Router, send func([]*event.Record, Places) error) error {
	results, places := make(sinks.PerRecord, len(records)), Places{}
	var posted []*event.Record
	var origins []int
	// inBatch holds the places of the problems that the book does not know yet.
	inBatch, replies := map[string][]checkpoint.Place{}, map[string][]string{}
	outdated := story.Outdated(records)
	for i, r := range records {
		if outdated[r] {
			continue
		}
		own, err := to.placeOf(r)
		found := n.placesOf(r, own, inBatch)
		switch {
		case found != nil, n.book.IsOnlySequel(r):
		case err != nil:
			results[i] = err
		default:
			found = []checkpoint.Place{n.book.Thread(r, own)}
		}
		for _, place := range found {
			channel := cmp.Or(place.Channel, place.Key)
			if threads := replies[channel]; place.Thread != "" && !slices.Contains(threads, place.Thread) {
				if len(threads) < maxReplies {
					replies[channel] = append(threads, place.Thread)
				} else {
					place.Thread = ""
				}
			}
			if _, isPlaced := places[r]; isPlaced {
				r = r.With(func(*event.Record) {})
			}
			places[r], posted, origins = place, append(posted, r), append(origins, i)
			if subject := story.SubjectOf(r); story.IsProblem(r) && !slices.Contains(inBatch[subject], place) {
				inBatch[subject] = append(inBatch[subject], place)
			}
		}
	}
	if len(posted) == 0 {
		return results.Err()
	}
	err := send(posted, places)
	if slices.Equal(posted, records) {
		return err
	}
	for at, i := range origins {
		results[i] = cmp.Or(results[i], batch.ResultOf(err, at, len(posted)))
	}
	return results.Err()
}

// placesOf returns where a sequel goes. It returns nil for any other record, and for a sequel that has no story.
func (n *Narrator) placesOf(r *event.Record, own checkpoint.Place, inBatch map[string][]checkpoint.Place) (found []checkpoint.Place) {
	if !n.book.IsSequel(r) {
		return nil
	}
	for _, place := range slices.Concat(inBatch[story.SubjectOf(r)], n.book.Places(r)) {
		if place.Target == own.Target {
			place.URL = own.URL
		}
		switch {
		case place.URL == "":
			// The URL was not stored, and r's own templates give another.
			n.book.Told(r, place)
		case !slices.ContainsFunc(found, func(p checkpoint.Place) bool { return p.Key == place.Key && p.Target == place.Target }):
			found = append(found, place)
		}
	}
	return found
}
