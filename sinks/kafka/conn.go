package kafka

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"

	"event-exporter/event"
	"event-exporter/internal/config/setting"
	"event-exporter/internal/tmpl"
)

const (
	maxAnswerBytes = 16 << 20
	quotedBytes    = 300
	// tlsAlert is the first byte of a TLS server's answer to a client that does not use TLS.
	tlsAlert = 0x15
)

// minVersions holds the API versions that added record headers and SASL requests (Kafka 1.0).
var minVersions = map[protocol.ApiKey]int16{protocol.Produce: 3, protocol.Metadata: 1, protocol.SaslHandshake: 1}

// A dialer opens connections that are ready for requests.
type dialer struct {
	clientID string
	timeout  time.Duration
	tls      *tls.Config
	login    *login
	password setting.Secret
}

// A conn carries one request at a time. It cannot be used again after an error.
type conn struct {
	dialer        *dialer
	address       string
	socket        net.Conn
	stream        net.Conn // the socket, or TLS over it
	reader        *bufio.Reader
	versions      map[protocol.ApiKey]int16
	correlationID int32
	// expires is when the login runs out, or zero if it never does.
	expires, lastUsed time.Time
}

func (d *dialer) dial(ctx context.Context, address string) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &conn{dialer: d, address: address, socket: socket, stream: socket, versions: map[protocol.ApiKey]int16{protocol.ApiVersions: 0}}
	defer context.AfterFunc(ctx, c.close)()
	if err := c.handshake(ctx); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) handshake(ctx context.Context) error {
	if c.dialer.tls != nil {
		if err := c.startTLS(ctx); err != nil {
			return err
		}
	}
	c.reader = bufio.NewReader(c.stream)
	offer, err := exchange[*apiversions.Response](c, &apiversions.Request{})
	switch {
	case hungUp(err) && c.dialer.tls == nil:
		return fmt.Errorf("the broker closed the connection (if it wants TLS, set tls.enabled): %w", err)
	case err != nil:
		return err
	case offer.ErrorCode != 0:
		return c.dialer.brokerError(offer.ErrorCode, "")
	}
	for _, api := range offer.ApiKeys {
		key := protocol.ApiKey(api.ApiKey)
		if version := min(api.MaxVersion, key.MaxVersion()); version >= max(api.MinVersion, minVersions[key]) {
			c.versions[key] = version
		}
	}
	if c.dialer.login == nil {
		return nil
	}
	return c.logIn(ctx, c.dialer.login)
}

func (c *conn) startTLS(ctx context.Context) error {
	config := c.dialer.tls.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(c.address)
	}
	secured := tls.Client(c.socket, config)
	c.stream = secured
	err := secured.HandshakeContext(ctx)
	if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS || hungUp(err) {
		return fmt.Errorf("TLS handshake (if the broker has no TLS on this port, set tls.enabled to false): %w", err)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("TLS handshake (check tls.caFile and tls.serverName): %w", err)
	}
	return err
}

// close interrupts any request. It skips TLS's close_notify, which could block.
func (c *conn) close() { _ = c.socket.Close() }

// exchange sends a request and reads its answer, which is an R.
func exchange[R protocol.Message](c *conn, request protocol.Message) (answer R, err error) {
	key := request.ApiKey()
	version, shared := c.versions[key]
	if !shared {
		return answer, fmt.Errorf("the broker offers no version of the %s request that this client speaks", key)
	}
	c.correlationID++
	if err := protocol.WriteRequest(c.stream, version, c.correlationID, c.dialer.clientID, request); err != nil {
		return answer, err
	}
	// The decoder allocates whatever sizes it reads, so it must not see another protocol's bytes.
	head, err := c.reader.Peek(4)
	switch {
	case err != nil:
		return answer, err
	case head[0] == tlsAlert:
		return answer, errors.New("the broker wants TLS; set tls.enabled")
	case binary.BigEndian.Uint32(head) > maxAnswerBytes:
		return answer, fmt.Errorf("the answer starts with %q, which is not Kafka's protocol; check the port", head)
	}
	correlationID, message, err := protocol.ReadResponse(c.reader, key, version)
	if err != nil {
		return answer, err
	}
	answer, ok := message.(R)
	if !ok || correlationID != c.correlationID {
		return answer, errors.New("the broker answered another request")
	}
	return answer, nil
}

// brokerError describes an error code, with the broker's own message if there is one.
func (d *dialer) brokerError(code int16, detail string) error {
	if detail == "" {
		return kafkago.Error(code)
	}
	if password, _ := d.password.Get(); password != "" {
		detail = strings.ReplaceAll(detail, password, setting.Mask)
	}
	return fmt.Errorf("[%d] %s: %s", code, kafkago.Error(code).Title(), event.Cut(tmpl.Header(detail), quotedBytes))
}

// brokerTimeout is how many milliseconds a broker may wait for replicas. It is below the timeout, so the answer still arrives.
func (d *dialer) brokerTimeout() int32 { return int32(max(d.timeout.Milliseconds()*9/10, 1)) }
