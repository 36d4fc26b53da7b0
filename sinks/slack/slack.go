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
	"event-exporter/sinks/internal/httpx"
)

const (
	// maxChannels keeps one turn within what Slack lets a workspace post in a minute.
	maxChannels     = 50
	maxChannelBytes = 100
)

var (
	errBusy      = fmt.Errorf("more than %d channels have news at once; the rest wait for the next turn", maxChannels)
	errNoChannel = errors.New("channel is empty for this Event; set fallbackChannel")
)

type sink struct {
	config *config
	api    api
	log    zerolog.Logger
}

func (s *sink) Limits() sinks.Limits { return s.config.Pace.Limits() }

// Send posts once to each channel. The fallback comes last, to take in one message all that the others could not.
func (s *sink) Send(ctx context.Context, records []*event.Record) error {
	t := turn{sink: s, records: records, results: make(sinks.PerRecord, len(records))}
	fallback := s.config.FallbackChannel
	var channels []string
	waiting := map[string][]int{}
	for i, r := range records {
		channel, err := s.channel(r)
		if t.results[i] = err; err != nil {
			continue
		}
		if waiting[channel] == nil && channel != fallback {
			channels = append(channels, channel)
		}
		waiting[channel] = append(waiting[channel], i)
	}

	_, static := s.config.Channel.Static()
	var stop error
	for n, channel := range channels {
		err := stop
		if err == nil && n >= maxChannels {
			err = errBusy
		} else if err == nil {
			err = t.post(ctx, channel, waiting[channel])
		}
		switch verdict, _ := sinks.Classify(err); {
		case errors.Is(err, errChannel) && fallback != "":
			s.log.Warn().Err(err).Msg("posting to the fallback channel")
			waiting[fallback] = append(waiting[fallback], waiting[channel]...)
		case errors.Is(err, errChannel) && !static:
			// The Event chose the channel. One that the config names is worth waiting for.
			t.set(waiting[channel], sinks.Reject(err))
		default:
			if t.set(waiting[channel], err); verdict == sinks.Retry {
				stop = err
			}
		}
	}
	if places := waiting[fallback]; places != nil {
		slices.Sort(places)
		t.set(places, t.post(ctx, fallback, places))
	}
	return t.result()
}

// channel is empty only for a webhook's own.
func (s *sink) channel(r *event.Record) (string, error) {
	channel, err := s.config.Channel.Render(r, channelName)
	if err != nil {
		return "", sinks.Reject(fmt.Errorf("channel: %w", err))
	}
	if channel = strings.TrimSpace(channel); channel == "#" {
		channel = ""
	}
	if channel = cmp.Or(channel, s.config.FallbackChannel); channel == "" && s.api.bot {
		return "", sinks.Reject(errNoChannel)
	}
	return channel, nil
}

func (s *sink) Target(r *event.Record) string { return s.config.Channel.Chosen(r, channelName) }

// channelName keeps what a channel's name may hold, and so no @.
func channelName(s string) string {
	return event.Cut(strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("#-_.", c) {
			return c
		}
		return -1
	}, s), maxChannelBytes)
}

// A turn is one call of Send. It names records by their places in the batch.
type turn struct {
	*sink
	records []*event.Record
	results sinks.PerRecord
}

func (t turn) post(ctx context.Context, channel string, places []int) error {
	group := make([]*event.Record, len(places))
	for n, i := range places {
		group[n] = t.records[i]
	}
	body, err := t.config.compose(channel, group)
	if err == nil {
		err = t.api.post(ctx, body, group[0])
	}
	if errors.Is(err, errChannel) && channel != "" {
		return fmt.Errorf("channel %s: %w", channel, err)
	}
	if verdict, _ := sinks.Classify(err); (verdict == sinks.Invalid || verdict == sinks.Oversized) && len(group) > 1 {
		// A digest does not say which record is at fault.
		return sinks.Refuse(err)
	}
	return err
}

func (t turn) set(places []int, err error) {
	for _, i := range places {
		t.results[i] = err
	}
}

// result is one error where one says it all, unless that would have the pipeline split what is rejected already.
func (t turn) result() error {
	first := t.results[0]
	verdict, _ := sinks.Classify(first)
	if verdict == sinks.Invalid || slices.ContainsFunc(t.results, func(err error) bool { return !errors.Is(err, first) }) {
		return t.results.Err()
	}
	return first
}

func (s *sink) Render(r *event.Record) (sinks.Payload, error) {
	channel, err := s.channel(r)
	if err != nil {
		return sinks.Payload{}, err
	}
	url, _ := s.api.url() // a preview needs no Secret
	body, err := s.config.compose(channel, []*event.Record{r})
	return sinks.Payload{Target: cmp.Or(channel, httpx.Origin(url)), Body: body}, err
}

func (s *sink) Check(ctx context.Context) error { return s.api.check(ctx) }

func (s *sink) Close() error { return s.api.client.Close() }
