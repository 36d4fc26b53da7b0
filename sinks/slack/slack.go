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
	chat.News
	config *config
	late   chat.Lateness
	client *httpx.Client
	// address is an incoming webhook or, if bot is set, the Web API.
	address httpx.Address
	bot     bool
	log     zerolog.Logger
}

func (s *sink) Limits() sinks.Limits { return s.config.Pace.Limits() }

func (s *sink) Send(ctx context.Context, records []*event.Record) error {
	var turn chat.Turn
	return batch.Each(records, s.url, batch.Whole, func(g batch.Group[string, struct{}]) error {
		return s.postToChannels(ctx, &turn, g.Key, g.Records)
	})
}

// postToChannels posts one message to each channel. The fallback channel comes last,
// so that its message also holds the records of every channel that turned out to be bad.
func (s *sink) postToChannels(ctx context.Context, turn *chat.Turn, url string, records []*event.Record) error {
	results := make(sinks.PerRecord, len(records))
	fallback := s.config.FallbackChannel
	var channels []string
	byChannel := map[string][]int{} // indexes into records
	for i, r := range records {
		channel, err := s.channel(r)
		if err != nil {
			results[i] = err
			continue
		}
		if byChannel[channel] == nil && channel != fallback {
			channels = append(channels, channel)
		}
		byChannel[channel] = append(byChannel[channel], i)
	}
	setResult := func(channel string, err error) {
		for _, i := range byChannel[channel] {
			results[i] = err
		}
	}

	post := func(channel string) error {
		if err := turn.AddPost(); err != nil {
			return err
		}
		return s.post(ctx, url, channel, records, byChannel[channel])
	}

	_, static := s.config.Channel.Static()
	var retryErr error // once set, the remaining channels get this error without a post
	for _, channel := range channels {
		err := retryErr
		if err == nil {
			err = post(channel)
		}
		switch verdict, _ := sinks.Classify(err); {
		case errors.Is(err, errBadChannel) && fallback != "":
			s.log.Warn().Err(err).Msg("posting to the fallback channel")
			byChannel[fallback] = append(byChannel[fallback], byChannel[channel]...)
		case errors.Is(err, errBadChannel) && !static && verdict == sinks.Retry:
			// A channel that an Event chose may never exist. Only a channel that the config names is retried.
			err = sinks.Reject(err)
		case verdict == sinks.Retry:
			retryErr = err
		}
		setResult(channel, err)
	}
	if indexes := byChannel[fallback]; indexes != nil {
		slices.Sort(indexes)
		setResult(fallback, post(fallback))
	}
	return collapse(results)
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
	if channel == "" && s.bot {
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

// post sends one message to channel, about the records at the given indexes.
func (s *sink) post(ctx context.Context, url, channel string, records []*event.Record, indexes []int) error {
	group := make([]*event.Record, len(indexes))
	for n, i := range indexes {
		group[n] = records[i]
	}
	body, err := s.config.compose(channel, group, s.late.Note(group))
	if err == nil {
		err = s.call(ctx, httpx.Request{URL: url, Body: body, Record: group[0]})
	}
	if errors.Is(err, errBadChannel) && channel != "" {
		return fmt.Errorf("channel %s: %w", channel, err)
	}
	// An error about a digest does not say which record is at fault, so every record has the same result.
	return batch.ResultOf(err, 0, len(group))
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
	body, err := s.config.compose(channel, []*event.Record{r}, "")
	return sinks.Payload{Target: cmp.Or(channel, s.address.Origin()), Body: body}, err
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
	return s.call(ctx, empty)
}

func (s *sink) Close() error { return s.client.Close() }
