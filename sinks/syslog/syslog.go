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
	to       receiver
	tls      *tls.Config
	facility int
	conn     *connection
}

func (s *sink) Limits() sinks.Limits {
	if s.to.transport == "udp" {
		// A larger burst overflows the receiver's socket.
		return sinks.Limits{Records: 32, Bytes: 32 << 10, Ordered: true}
	}
	return sinks.Limits{Records: 1000, Bytes: 256 << 10, Ordered: true}
}

func (s *sink) Send(ctx context.Context, records []*event.Record) error {
	return batch.All(records, s.encode, func(messages [][]byte) error {
		for _, message := range messages {
			if len(message) > int(s.config.MaxBytes) {
				return sinks.TooLarge(fmt.Errorf("a message has %d bytes, and maxBytes is %d", len(message), s.config.MaxBytes))
			}
		}
		return s.withTimeout(ctx, func(ctx context.Context) error { return s.write(ctx, s.frame(messages)) })
	})
}

func (s *sink) encode(r *event.Record) ([]byte, error) {
	body, err := s.config.Layout.JSON(r)
	if err != nil {
		return nil, err
	}
	severity := severityInfo
	if r.Type == corev1.EventTypeWarning {
		severity = severityWarning
	}
	priority := s.facility*8 + severity
	hostname := headerField(r.ClusterName, maxHostname)
	return fmt.Appendf(nil, "<%d>1 %s %s %s - %s - %s", priority, r.Time().Format(timeLayout),
		hostname, headerField(s.config.Tag, maxAppName), headerField(r.Reason, maxMessageID), body), nil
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

// frame returns the bytes of each write: a datagram for each message over UDP, or else all messages in one write.
func (s *sink) frame(messages [][]byte) [][]byte {
	if s.to.transport == "udp" {
		return messages
	}
	var stream []byte
	for _, message := range messages {
		if s.config.Framing == "newline" {
			stream = append(append(stream, message...), '\n')
		} else {
			stream = strconv.AppendInt(stream, int64(len(message)), 10)
			stream = append(append(stream, ' '), message...)
		}
	}
	return [][]byte{stream}
}

func (s *sink) write(ctx context.Context, frames [][]byte) error {
	if s.conn == nil || !s.conn.usable() {
		_ = s.Close() // never fails
		conn, err := dial(ctx, s.to, s.tls)
		if err != nil {
			return err
		}
		s.conn = conn
	}
	err := s.conn.write(ctx, frames)
	if err != nil {
		_ = s.Close() // half a frame may have been written, so the connection cannot be used again
	}
	return err
}

// withTimeout runs one attempt under the timeout, and names the receiver in its error.
func (s *sink) withTimeout(ctx context.Context, attempt func(context.Context) error) error {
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
	message, err := s.encode(r)
	return sinks.Payload{Target: s.to.String(), Body: message}, err
}

// Check connects to the receiver. Over UDP, that only resolves the host.
func (s *sink) Check(ctx context.Context) error {
	return s.withTimeout(ctx, func(ctx context.Context) error {
		conn, err := dial(ctx, s.to, s.tls)
		if err == nil {
			conn.close()
		}
		return err
	})
}

func (s *sink) Close() error {
	if s.conn != nil {
		s.conn.close()
		s.conn = nil
	}
	return nil
}
