package chat

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"event-exporter/checkpoint"
	"event-exporter/event"
	"event-exporter/internal/story"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/httpx"
)

// maxReplies is how many threads of one channel get a reply in a turn. The rest make a digest, because Slack takes about a post a second.
const maxReplies = 10

// A Narrator sends what follows a problem to where the problem went. Embed it to implement [story.Teller] and [sinks.Summarizer].
type Narrator struct {
	News
	book  story.Book
	late  Lateness
	links Links
	// rehearse is nil unless this is a rehearsal, whose messages are numbered.
	rehearse  func()
	rehearsed int
}

// NewNarrator returns a narrator that has told nothing yet.
func NewNarrator(pace Pace, links Links, hasThreads bool, env sinks.Env) *Narrator {
	late := pace.Lateness(env)
	return &Narrator{News: NewNews(late.now), book: story.Book{HasThreads: hasThreads, Now: late.now}, late: late, links: links, rehearse: env.Rehearse}
}

// Post makes one message by calling post, which returns the name of the message's thread. It returns an error to retry if the turn has no room.
func (n *Narrator) Post(turn *Turn, post func() (thread string, err error)) (string, error) {
	if n.rehearse != nil {
		n.rehearse()
		if n.rehearsed++; n.book.HasThreads {
			return strconv.Itoa(n.rehearsed), nil
		}
		return "", nil
	}
	if turn.posts == maxPosts {
		return "", errTooManyPosts
	}
	turn.posts++
	return post()
}

// Book holds the open stories.
func (n *Narrator) Book() *story.Book { return &n.book }

// Context returns what a message about records says beyond them.
func (n *Narrator) Context(records []*event.Record, isReply bool) Context {
	return Context{Late: n.late.Note(records), Links: n.links, Rollouts: n.book.Rollouts, IsReply: isReply}
}

// A Router says where the config sends a record.
type Router struct {
	Address httpx.Address
	URL     func(*event.Record) (string, error)
	// Channel may be nil.
	Channel func(*event.Record) (string, error)
}

func (n *Narrator) placeOf(r *event.Record, to Router) (place checkpoint.Place, err error) {
	if place.Target = to.Address.Chosen(r); place.Target != "" && to.Address.Files == nil {
		place.Target = fmt.Sprintf("%.8x", sha256.Sum256([]byte(place.Target)))
	}
	if place.URL, err = n.urlOf(place, func() (string, error) { return to.URL(r) }); err == nil && to.Channel != nil {
		place.Key, err = to.Channel(r)
	}
	return place, err
}

// urlOf makes a URL up in a rehearsal, which must do without secrets.
func (n *Narrator) urlOf(place checkpoint.Place, read func() (string, error)) (string, error) {
	if n.rehearse != nil {
		return "rehearsal:" + place.Target, nil
	}
	return read()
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
		own, err := n.placeOf(r, to)
		var found []checkpoint.Place
		found, results[i] = n.placesOf(r, own, to, inBatch)
		switch {
		case found != nil, results[i] != nil, n.book.IsOnlySequel(r):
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
	var err error
	if to.Address.Files == nil || n.rehearse != nil {
		err = send(posted, places)
	} else {
		err = sendApart(posted, places, to.Address, send)
	}
	if slices.Equal(posted, records) && results.Err() == nil {
		return err
	}
	for at, i := range origins {
		results[i] = cmp.Or(results[i], batch.ResultOf(err, at, len(posted)))
	}
	return results.Err()
}

// sendApart sends to each team at once, since a node's recovery goes to many, of which any may hang.
func sendApart(records []*event.Record, places Places, address httpx.Address, send func([]*event.Record, Places) error) error {
	teams := batch.GroupBy(records, func(r *event.Record) string { return places[r].Target })
	if len(teams) == 1 && places[records[0]].Target == address.Chosen(records[0]) {
		return send(records, places)
	}
	errs := make([]error, len(teams))
	var sending sync.WaitGroup
	for i, team := range teams {
		sending.Go(func() { errs[i] = send(team, places) })
	}
	sending.Wait()
	failures := map[*event.Record]error{}
	for i, team := range teams {
		for at, r := range team {
			failures[r] = batch.ResultOf(errs[i], at, len(team))
			if target := places[r].Target; failures[r] != nil && target != address.Chosen(r) {
				// The error loses its mark, which would blame or pause the record's own team.
				failures[r] = errors.New("at " + target + ": " + failures[r].Error())
			}
		}
	}
	results := make(sinks.PerRecord, len(records))
	for i, r := range records {
		results[i] = failures[r]
	}
	return results.Err()
}

// placesOf returns where a sequel goes, and an error if one of those URLs cannot be read.
// It returns neither for any other record, and for a sequel that has no story.
func (n *Narrator) placesOf(r *event.Record, own checkpoint.Place, to Router, inBatch map[string][]checkpoint.Place) (found []checkpoint.Place, failure error) {
	if !n.book.IsSequel(r) {
		return nil, nil
	}
	for _, place := range slices.Concat(inBatch[story.SubjectOf(r)], n.book.Places(r)) {
		var err error
		if place.Target == own.Target {
			place.URL, err = n.urlOf(place, func() (string, error) { return to.URL(r) })
		} else if files := to.Address.Files; files != nil && place.Target != "" {
			place.URL, err = n.urlOf(place, func() (string, error) { return files.URL(place.Target) })
		}
		switch {
		case err != nil:
			failure = err
		case place.URL == "":
			// The URL was not stored, and r's own templates give another.
			n.book.Told(r, place)
		case !slices.ContainsFunc(found, func(p checkpoint.Place) bool { return p.Key == place.Key && p.Target == place.Target }):
			found = append(found, place)
		}
	}
	return found, failure
}
