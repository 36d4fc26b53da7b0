package syslog

import (
	"context"
	"crypto/tls"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/batch"
)

// From RFC 5424.
const (
	severityWarning = 4
	severityInfo    = 6
	timeLayout      = "2006-01-02T15:04:05.999999Z07:00"
	maxHostname     = 255
	maxAppName      = 48
	maxMessageID    = 32
)

type sink struct {
	config   *config
	to       target
	tls      *tls.Config
	facility int
	link     *link
}

func (s *sink) Limits() sinks.Limits {
	if s.to.transport == "udp" {
		// A larger burst overflows the receiver's socket.
		return sinks.Limits{Records: 32, Bytes: 32 << 10, Ordered: true}
	}
	return sinks.Limits{Records: 1000, Bytes: 256 << 10, Ordered: true}
}

func (s *sink) Send(ctx context.Context, records []*event.Record) error {
	return batch.Each(records, s.prepare, func(_ struct{}, messages [][]byte) error {
		// Nothing is written first, so no later version overtakes the one that must be cut.
		for _, message := range messages {
			if len(message) > int(s.config.MaxBytes) {
				return sinks.TooLarge(fmt.Errorf("a message has %d bytes, and maxBytes is %d", len(message), s.config.MaxBytes))
			}
		}
		return s.within(ctx, func(ctx context.Context) error { return s.write(ctx, s.frame(messages)) })
	})
}

func (s *sink) prepare(r *event.Record) (struct{}, []byte, error) {
	body, err := s.config.Layout.JSON(r)
	if err != nil {
		return struct{}{}, nil, sinks.Reject(err)
	}
	severity := severityInfo
	if r.Type == corev1.EventTypeWarning {
		severity = severityWarning
	}
	return struct{}{}, fmt.Appendf(nil, "<%d>1 %s %s %s - %s - %s", s.facility*8+severity, r.Time().Format(timeLayout),
		headerField(r.ClusterName, maxHostname), headerField(s.config.Tag, maxAppName), headerField(r.Reason, maxMessageID), body), nil
}

// headerField keeps text within one field of the header.
func headerField(s string, limit int) string {
	if s == "" {
		return "-"
	}
	return event.Cut(strings.Map(func(c rune) rune {
		if c < '!' || c > '~' {
			return '_'
		}
		return c
	}, s), limit)
}

// frame returns what to write: a datagram for each message, or one run of them all.
func (s *sink) frame(messages [][]byte) [][]byte {
	if s.to.transport == "udp" {
		return messages
	}
	var stream []byte
	for _, message := range messages {
		if s.config.Framing == "newline" {
			stream = append(append(stream, message...), '\n')
		} else {
			stream = append(append(strconv.AppendInt(stream, int64(len(message)), 10), ' '), message...)
		}
	}
	return [][]byte{stream}
}

func (s *sink) write(ctx context.Context, frames [][]byte) (err error) {
	if s.link == nil || !s.link.usable() {
		_ = s.Close() // it is of no use either way
		if s.link, err = dial(ctx, s.to, s.tls); err != nil {
			return err
		}
	}
	if err = s.link.write(ctx, frames); err != nil {
		// Half a frame may be on it.
		_ = s.Close()
	}
	return err
}

// within runs one attempt under the timeout, and names the receiver in its error.
func (s *sink) within(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.config.Timeout, fmt.Errorf("no progress within %s", s.config.Timeout))
	defer cancel()
	err := attempt(ctx)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("%s: %w", s.to, err)
}

func (s *sink) Render(r *event.Record) (sinks.Payload, error) {
	_, message, err := s.prepare(r)
	return sinks.Payload{Target: s.to.String(), Body: message}, err
}

// Check connects, which for UDP only finds the host.
func (s *sink) Check(ctx context.Context) error {
	return s.within(ctx, func(ctx context.Context) error {
		l, err := dial(ctx, s.to, s.tls)
		if err == nil {
			l.close()
		}
		return err
	})
}

func (s *sink) Close() error {
	if s.link != nil {
		s.link.close()
		s.link = nil
	}
	return nil
}
