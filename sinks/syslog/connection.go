package syslog

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"time"
)

const (
	// settle is how long a new link, and its first write, are watched before they are trusted. A proxy with nothing
	// behind it, and TLS 1.3 with a bad client certificate, accept and then hang up. A TLS port hangs up on plain text.
	settle = 250 * time.Millisecond
	// linger is how long a write is watched for a hang-up, or for the ICMP error that answers a datagram.
	linger = 5 * time.Millisecond
	// resolveEvery makes datagrams follow a name whose address changes.
	resolveEvery = time.Minute
)

// A link is a connection that is read only to learn of its end, since
// the first write after the receiver has gone would succeed.
type link struct {
	conn     net.Conn
	datagram bool
	opened   time.Time
	written  bool

	ended chan struct{}
	// cause may be read once ended is closed.
	cause error
}

func dial(ctx context.Context, to target, tlsConfig *tls.Config) (_ *link, err error) {
	l := &link{datagram: to.transport == "udp", opened: time.Now(), ended: make(chan struct{})}
	if tlsConfig != nil {
		l.conn, err = (&tls.Dialer{Config: tlsConfig}).DialContext(ctx, "tcp", to.address)
	} else {
		l.conn, err = new(net.Dialer).DialContext(ctx, to.transport, to.address)
	}
	if err != nil {
		return nil, err
	}
	go func() {
		_, err := io.Copy(io.Discard, l.conn)
		l.cause = cmp.Or(err, io.EOF)
		close(l.ended)
	}()
	if l.datagram {
		return l, nil
	}
	if err := l.watch(ctx, settle); err != nil {
		l.close()
		return nil, fmt.Errorf("the receiver hung up at once (does it want TLS, or a client certificate?): %w", err)
	}
	return l, nil
}

func (l *link) usable() bool {
	select {
	case <-l.ended:
		return false
	default:
		return !l.datagram || time.Since(l.opened) < resolveEvery
	}
}

func (l *link) write(ctx context.Context, frames [][]byte) error {
	defer context.AfterFunc(ctx, func() { _ = l.conn.SetWriteDeadline(time.Now()) })()
	for _, frame := range frames {
		if _, err := l.conn.Write(frame); err != nil {
			return err
		}
	}
	// Even an orderly close is a failure: what the receiver read, it may have thrown away.
	if l.written {
		return l.watch(ctx, linger)
	}
	l.written = true
	err := l.watch(ctx, settle)
	if err != nil && !l.datagram {
		return fmt.Errorf("the receiver hung up on the first message (does it want TLS, or another framing?): %w", err)
	}
	return err
}

// watch returns the cause if the link ends within d, and ctx's error if it ends first.
func (l *link) watch(ctx context.Context, d time.Duration) error {
	// A short timeout must not be used up by waiting for nothing.
	if deadline, ok := ctx.Deadline(); ok {
		d = min(d, time.Until(deadline)/2)
	}
	select {
	case <-l.ended:
		return l.cause
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func (l *link) close() {
	_ = l.conn.Close() // nothing could be done about it
	<-l.ended
}
