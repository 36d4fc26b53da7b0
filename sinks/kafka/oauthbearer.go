package kafka

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"

	"event-exporter/internal/setting"
	"event-exporter/sinks/internal/httpx"
)

// separator ends each field of the client's message (RFC 7628, section 3.1).
const separator = "\x01"

var extensionName, extensionValue = regexp.MustCompile(`^[A-Za-z]+$`), regexp.MustCompile(`^[ -~]+$`)

func (s *saslConfig) validateBearer() error {
	if s.Username != "" || s.Password.IsSet() {
		return setting.Errorf("mechanism", "oauthbearer takes no username or password; remove them")
	}
	if s.Token.IsSet() == (s.OAuth2 != nil) {
		return setting.Errorf("mechanism", "oauthbearer needs exactly one of oauth2, token and tokenFile")
	}
	for name, value := range s.Extensions {
		if name == "auth" || !extensionName.MatchString(name) || !extensionValue.MatchString(value) {
			return setting.Errorf("extensions."+name, "want a name of letters other than auth, and a value of printable ASCII")
		}
	}
	return nil
}

// bearerLogin takes its token from tokens, or from the config if tokens is nil.
func (s *saslConfig) bearerLogin(ctx context.Context, tokens *httpx.TokenSource) (login, error) {
	if tokens == nil {
		token, err := s.Token.Get()
		token = strings.TrimSpace(token)
		fixed := login{mechanism: bearer{token, s.Extensions}, settings: "sasl.token and sasl.extensions", secrets: []string{token}}
		return fixed, setting.At("sasl.tokenFile", err)
	}
	token, err := tokens.Token(ctx)
	clientSecret, _ := s.OAuth2.ClientSecret.Get() // it is only masked here
	return login{
		mechanism: bearer{token, s.Extensions},
		settings:  "sasl.oauth2 and sasl.extensions",
		secrets:   []string{token, strings.TrimSpace(clientSecret)},
		discard:   func() { tokens.Discard(token) },
	}, err
}

// bearer is the OAUTHBEARER mechanism, which kafka-go lacks.
type bearer struct {
	token      string
	extensions map[string]string
}

func (bearer) Name() string { return "OAUTHBEARER" }

func (b bearer) Start(context.Context) (sasl.StateMachine, []byte, error) {
	fields := []string{"n,,", "auth=Bearer " + b.token}
	for _, name := range slices.Sorted(maps.Keys(b.extensions)) {
		fields = append(fields, name+"="+b.extensions[name])
	}
	return &bearerExchange{}, []byte(strings.Join(fields, separator) + separator + separator), nil
}

type bearerExchange struct{ refusal []byte }

// Next reads the broker's answer. An empty one is a success. Any other is a refusal,
// which the client must acknowledge before the broker fails the login.
func (e *bearerExchange) Next(_ context.Context, challenge []byte) (done bool, response []byte, err error) {
	if e.refusal != nil {
		return false, nil, fmt.Errorf("%w: %s", kafkago.SASLAuthenticationFailed, e.refusal)
	}
	if len(challenge) == 0 {
		return true, nil, nil
	}
	e.refusal = challenge
	return false, []byte(separator), nil
}
