package slack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/rs/zerolog"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/chat"
	"event-exporter/sinks/internal/httpx"
)

const maxChannelBytes = 100

var errNoChannel = errors.New("channel is empty for this Event; set fallbackChannel")

type sink struct {
	*chat.Narrator
	config *config
	client *httpx.Client
	// address is an incoming webhook or, if bot is set, the Web API.
	address httpx.Address
	bot     bool
	log     zerolog.Logger
}

func (s *sink) Limits() sinks.Limits { return s.config.Pace.Limits(s.address) }

func (s *sink) Send(ctx context.Context, records []*event.Record) error {
	router := chat.Router{Address: s.address, URL: s.url, Channel: s.channel}
	return s.Narrator.Send(records, router, func(records []*event.Record, places chat.Places) error {
		var turn chat.Turn
		return batch.Each(records, places.URL, batch.Whole, func(g batch.Group[string, struct{}]) error {
			return s.postToChannels(ctx, &turn, g.Records, places)
		})
	})
}

// A destination is a channel, or a thread in it.
type destination struct{ channel, thread string }

// postToChannels posts one message to each channel and thread. The fallback channel comes last,
// so that its message also holds the records of every channel that turned out to be bad.
func (s *sink) postToChannels(ctx context.Context, turn *chat.Turn, records []*event.Record, places chat.Places) error {
	results := make(sinks.PerRecord, len(records))
	fallback := destination{channel: s.config.FallbackChannel}
	var destinations []destination
	indexes := map[destination][]int{} // into records
	for i, r := range records {
		to := destination{cmp.Or(places[r].Channel, places[r].Key), places[r].Thread}
		if indexes[to] == nil && to != fallback {
			destinations = append(destinations, to)
		}
		indexes[to] = append(indexes[to], i)
	}
	recordsOf := func(to destination) (group []*event.Record) {
		for _, i := range indexes[to] {
			group = append(group, records[i])
		}
		return group
	}
	setResult := func(to destination, err error) {
		for _, i := range indexes[to] {
			results[i] = err
		}
	}

	_, static := s.config.Channel.Static()
	var retryErr error // once set, the remaining channels get this error without a post
	for _, to := range destinations {
		err := retryErr
		if err == nil {
			err = s.post(ctx, turn, to, recordsOf(to), places)
		}
		switch verdict, _ := sinks.Classify(err); {
		case errors.Is(err, errBadChannel) && fallback.channel != "":
			s.log.Warn().Err(err).Msg("posting to the fallback channel")
			indexes[fallback] = append(indexes[fallback], indexes[to]...)
		case errors.Is(err, errBadChannel) && verdict == sinks.Retry && (!static || !s.isConfigured(to.channel)):
			// A channel that an Event chose may never exist. Only a channel that the config names is retried.
			err = sinks.Reject(err)
		case verdict == sinks.Retry:
			retryErr = err
		}
		setResult(to, err)
	}
	if slices.Sort(indexes[fallback]); indexes[fallback] != nil {
		setResult(fallback, s.post(ctx, turn, fallback, recordsOf(fallback), places))
	}
	return collapse(results)
}

// isConfigured is false for the channel of a story that began under an earlier config.
func (s *sink) isConfigured(channel string) bool {
	configured, _ := s.config.Channel.Static()
	return channel == strings.TrimSpace(configured)
}

// channel returns r's channel. It returns "" only for a webhook, which then posts to its own channel.
func (s *sink) channel(r *event.Record) (string, error) {
	channel, err := s.config.Channel.Render(r, channelName)
	if err != nil {
		return "", sinks.Reject(fmt.Errorf("channel: %w", err))
	}
	channel = strings.TrimSpace(channel)
	if channel == "" || channel == "#" {
		channel = s.config.FallbackChannel
	}
	// A bot lacks the key channel only in a preview, where its variable may be unset.
	if channel == "" && s.bot && !s.config.Channel.IsZero() {
		return "", sinks.Reject(errNoChannel)
	}
	return channel, nil
}

func (s *sink) TargetKey(r *event.Record) string {
	return s.address.Chosen(r) + s.config.Channel.Chosen(r, channelName)
}

// channelName removes the characters that a channel's name cannot hold. That includes the @ of a direct message.
func channelName(s string) string {
	return event.Cut(strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("#-_.", c) {
			return c
		}
		return -1
	}, s), maxChannelBytes)
}

// post sends one message about records, and notes where it went.
func (s *sink) post(ctx context.Context, turn *chat.Turn, to destination, records []*event.Record, places chat.Places) error {
	ts, err := s.Post(turn, func() (string, error) {
		body, err := s.config.compose(to, records, s.Context(records, to.thread != ""))
		if err != nil {
			return "", err
		}
		return s.call(ctx, httpx.Request{URL: places[records[0]].URL, Body: body, Record: records[0]})
	})
	switch {
	case err == nil:
		for _, r := range records {
			place := places[r]
			if place.Thread, place.Channel = cmp.Or(to.thread, ts), ""; to.channel != place.Key {
				place.Channel = to.channel
			}
			s.Book().Told(r, place)
		}
	case errors.Is(err, errBadThread) && to.thread != "":
		return s.post(ctx, turn, destination{channel: to.channel}, records, places)
	case errors.Is(err, errBadChannel) && to.channel != "":
		return fmt.Errorf("channel %s: %w", to.channel, err)
	}
	// An error about a digest does not say which record is at fault, so every record has the same result.
	return batch.ResultOf(err, 0, len(records))
}

// collapse returns a single error if all records have the same result. Rejections stay
// per record, because a single error would make the pipeline split the batch and post again.
func collapse(results sinks.PerRecord) error {
	first := results[0]
	verdict, _ := sinks.Classify(first)
	differs := slices.ContainsFunc(results, func(err error) bool { return !errors.Is(err, first) })
	if differs || verdict == sinks.Invalid {
		return results.Err()
	}
	return first
}

func (s *sink) Render(r *event.Record) (sinks.Payload, error) {
	channel, err := s.channel(r)
	if err != nil {
		return sinks.Payload{}, err
	}
	body, err := s.config.compose(destination{channel: channel}, []*event.Record{r}, chat.Context{Links: s.config.Links})
	if channel == "" || s.address.Files != nil {
		channel = strings.TrimSpace(s.address.Name(r) + " " + channel)
	}
	return sinks.Payload{Target: channel, Body: body}, err
}

func (s *sink) Check(ctx context.Context) error {
	empty := httpx.Request{ContentType: contentType, Body: []byte("{}"), Repeatable: true}
	if !s.bot {
		return s.client.ProbeRefusingPages(ctx, s.address, &empty)
	}
	url, err := s.url(nil)
	if err != nil {
		return err
	}
	empty.URL = strings.Replace(url, postPath, testPath, 1)
	_, err = s.call(ctx, empty)
	return err
}

func (s *sink) Close() error { return s.client.Close() }
