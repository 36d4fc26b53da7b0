package config

import (
	"errors"
	"strings"

	"event-exporter/internal/setting"
)

// A keyedSecret is a secret with its place in the file.
type keyedSecret struct {
	key    string
	secret setting.Secret
}

type keyedSecrets []keyedSecret

// add notes a decoded value, if it is a secret.
func (all *keyedSecrets) add(key string, value any) {
	if secret, ok := value.(*setting.Secret); ok {
		*all = append(*all, keyedSecret{key, *secret})
	}
}

// of returns the secrets of one sink.
func (all keyedSecrets) of(sink *Sink) (own keyedSecrets) {
	for _, s := range all {
		if sink.HasInDestination(s.key) {
			own = append(own, s)
		}
	}
	return own
}

// HasInDestination reports whether a key of the file is below the sink's type key or its deadLetter.
func (s *Sink) HasInDestination(key string) bool {
	below, ok := strings.CutPrefix(key, "sinks."+s.Name+".")
	return ok && (strings.HasPrefix(below, s.typeKeys[0]+".") || strings.HasPrefix(below, "deadLetter."))
}

// CheckSecretFiles reads each secret that the sink or its dead letter takes from a file.
func (s *Sink) CheckSecretFiles() error {
	var errs []error
	for _, each := range s.secrets {
		errs = append(errs, setting.At(each.key, each.secret.Check()))
	}
	return errors.Join(errs...)
}
