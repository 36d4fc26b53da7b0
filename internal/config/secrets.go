package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"event-exporter/internal/enrich"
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

var readsLookups = regexp.MustCompile(`\.(NamespaceLabels|InvolvedObject\.Labels|Workload|Node)\b`)

// warnings names the templates that would choose the same file for every team.
func (all keyedSecrets) warnings(lookups *enrich.Config) error {
	var warnings []error
	for _, s := range all {
		if path, _ := s.secret.PathTemplate(); !lookups.Enabled && readsLookups.MatchString(path) {
			warnings = append(warnings, setting.Errorf(s.key, "the template reads what a lookup finds, so no team would get its records; set enrich.enabled to true"))
		}
	}
	return errors.Join(warnings...)
}

// IsSecret reports whether a key of the file is one of the sink's secrets.
func (s *Sink) IsSecret(key string) bool {
	return slices.ContainsFunc(s.secrets, func(each keyedSecret) bool { return each.key == key })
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
