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
	// tlsAlert starts what a TLS server says to a client that speaks in the clear.
	tlsAlert = 0x15
)

// oldest holds the versions that brought record headers, and logins inside the protocol (Kafka 1.0).
var oldest = map[protocol.ApiKey]int16{protocol.Produce: 3, protocol.Metadata: 1, protocol.SaslHandshake: 1}

// A dialer opens connections that are ready for requests.
type dialer struct {
	clientID string
	timeout  time.Duration
	tls      *tls.Config
	login    *login
	password setting.Secret
}

// A conn carries one request at a time. After an error it is of no more use.
type conn struct {
	dialer   *dialer
	address  string
	socket   net.Conn
	stream   net.Conn // the socket, or TLS over it
	reader   *bufio.Reader
	versions map[protocol.ApiKey]int16
	serial   int32
	// expires is when its login runs out, if it does.
	expires, lastUsed time.Time
}

func (d *dialer) dial(ctx context.Context, address string) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &conn{dialer: d, address: address, socket: socket, stream: socket, versions: map[protocol.ApiKey]int16{protocol.ApiVersions: 0}}
	defer context.AfterFunc(ctx, c.close)()
	if err := c.greet(ctx); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) greet(ctx context.Context) error {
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
		if version := min(api.MaxVersion, key.MaxVersion()); version >= max(api.MinVersion, oldest[key]) {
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
	if _, inTheClear := errors.AsType[tls.RecordHeaderError](err); inTheClear || hungUp(err) {
		return fmt.Errorf("TLS handshake (if the broker has no TLS on this port, set tls.enabled to false): %w", err)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("TLS handshake (check tls.caFile and tls.serverName): %w", err)
	}
	return err
}

// close interrupts any request. It skips TLS's farewell, which could block.
func (c *conn) close() { _ = c.socket.Close() }

// exchange sends a request and reads its answer, which is an R.
func exchange[R protocol.Message](c *conn, request protocol.Message) (answer R, err error) {
	key := request.ApiKey()
	version, shared := c.versions[key]
	if !shared {
		return answer, fmt.Errorf("the broker offers no version of the %s request that this client speaks", key)
	}
	c.serial++
	if err := protocol.WriteRequest(c.stream, version, c.serial, c.dialer.clientID, request); err != nil {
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
	serial, message, err := protocol.ReadResponse(c.reader, key, version)
	if err != nil {
		return answer, err
	}
	answer, ok := message.(R)
	if !ok || serial != c.serial {
		return answer, errors.New("the broker answered another request")
	}
	return answer, nil
}

// brokerError describes an error code, and the broker's own words if it had any.
func (d *dialer) brokerError(code int16, words string) error {
	if words == "" {
		return kafkago.Error(code)
	}
	if password, _ := d.password.Get(); password != "" {
		words = strings.ReplaceAll(words, password, setting.Mask)
	}
	return fmt.Errorf("[%d] %s: %s", code, kafkago.Error(code).Title(), event.Cut(tmpl.Header(words), quotedBytes))
}

// brokerTimeout is how many milliseconds a broker may wait for replicas: few enough that its answer still arrives.
func (d *dialer) brokerTimeout() int32 { return int32(max(d.timeout.Milliseconds()*9/10, 1)) }
