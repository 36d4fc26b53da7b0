package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
	mskiam "github.com/segmentio/kafka-go/sasl/aws_msk_iam_v2"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"event-exporter/internal/config/setting"
	"event-exporter/sinks/internal/awsauth"
)

type saslConfig struct {
	Mechanism string         `yaml:"mechanism" enum:"plain,scram-sha-256,scram-sha-512" doc:"The SASL mechanism; plain unless set."`
	Username  string         `yaml:"username" doc:"The user's name."`
	Password  setting.Secret `yaml:"password" doc:"The user's password."`
}

func (s *saslConfig) Validate() error {
	switch {
	case *s == saslConfig{}:
		return nil
	case s.Username == "":
		return setting.Errorf("username", "is required to log in")
	case !s.Password.IsSet():
		return setting.Errorf("password", "is required to log in; or give passwordFile")
	}
	return nil
}

// A login makes the mechanism anew for each connection, so that a changed password is used.
type login struct {
	mechanism func() (sasl.Mechanism, error)
	// advice says what to check when the broker refuses.
	advice string
}

func (c *config) login() *login {
	switch {
	case c.AWS != nil:
		iam := &mskiam.Mechanism{Signer: v4.NewSigner(), Credentials: awsauth.New(*c.AWS), Region: c.AWS.Region}
		return &login{func() (sasl.Mechanism, error) { return iam, nil }, "check aws.region and the IAM policy"}
	case c.SASL.Username != "":
		return &login{c.SASL.mechanism, "check sasl.username, sasl.password and sasl.mechanism"}
	default:
		return nil
	}
}

func (s *saslConfig) mechanism() (sasl.Mechanism, error) {
	password, err := s.Password.Get()
	if err != nil {
		return nil, setting.At("sasl.passwordFile", err)
	}
	algorithm, isSCRAM := map[string]scram.Algorithm{"scram-sha-256": scram.SHA256, "scram-sha-512": scram.SHA512}[s.Mechanism]
	if !isSCRAM {
		return plain.Mechanism{Username: s.Username, Password: password}, nil
	}
	mechanism, err := scram.Mechanism(algorithm, s.Username, password)
	if err != nil {
		// The library's error quotes the password.
		return nil, errors.New("sasl.username or sasl.password holds a character that SCRAM forbids, such as a line break")
	}
	return mechanism, nil
}

func (c *conn) logIn(ctx context.Context, l *login) error {
	mechanism, err := l.mechanism()
	if err != nil {
		return err
	}
	handshake, err := exchange[*saslhandshake.Response](c, &saslhandshake.Request{Mechanism: mechanism.Name()})
	switch {
	case hungUp(err), err == nil && kafkago.Error(handshake.ErrorCode) == kafkago.IllegalSASLState:
		return errors.New("SASL authentication failed: the broker takes no login on this port")
	case err != nil:
		return err
	case handshake.ErrorCode != 0:
		return fmt.Errorf("SASL authentication failed: the broker does not offer the mechanism %s, only %q", mechanism.Name(), handshake.Mechanisms)
	}

	host, port, _ := net.SplitHostPort(c.address)
	number, _ := strconv.Atoi(port)
	session, message, err := mechanism.Start(sasl.WithMetadata(ctx, &sasl.Metadata{Host: host, Port: number}))
	if err != nil {
		return err
	}
	failed := func(cause error) error {
		return fmt.Errorf("SASL authentication failed with %s (%s): %w", strings.ToLower(mechanism.Name()), l.advice, cause)
	}
	for done := false; !done; {
		answer, err := exchange[*saslauthenticate.Response](c, &saslauthenticate.Request{AuthBytes: message})
		switch {
		case hungUp(err):
			return failed(errors.New("the broker closed the connection"))
		case err != nil:
			return err
		case answer.ErrorCode != 0:
			return failed(c.dialer.brokerError(answer.ErrorCode, answer.ErrorMessage))
		case answer.SessionLifetimeMs > 0:
			// The broker closes a connection that outlives its session, so the pool replaces the connection before then.
			c.expires = time.Now().Add(time.Duration(answer.SessionLifetimeMs) * time.Millisecond / 10 * 8)
		}
		done, message, err = session.Next(ctx, answer.AuthBytes)
		if err != nil {
			return failed(err)
		}
	}
	return nil
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
