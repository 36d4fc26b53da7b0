package setting

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// Mask stands in for a secret wherever one would be shown.
const Mask = "[redacted]"

const (
	maxSecretBytes = 1 << 20
	// rereadAfter keeps a busy sink from reading the file for every request.
	rereadAfter = time.Second
)

// A Secret is a value that never prints. It is given in the config, or read from
// a file, and then read again when the file changes.
type Secret struct {
	// The pointer hides the value from fmt even inside another struct's unexported field.
	source *secretSource
}

type secretSource struct {
	path      string
	templated bool
	// unset names a variable that the value needs, and that is not set.
	unset string

	mu     sync.Mutex
	value  *string
	readAt time.Time
}

// NewSecret returns a secret that holds value.
func NewSecret(value string) Secret {
	if value == "" {
		return Secret{}
	}
	return Secret{&secretSource{value: &value}}
}

// IsSet reports whether a value or a file was given.
func (s Secret) IsSet() bool { return s.source != nil }

// Literal returns the value if the config holds it, for checks that must work offline.
func (s Secret) Literal() (string, bool) {
	if s.source == nil || s.source.path != "" || (s.source.unset != "" && !s.source.templated) {
		return "", false
	}
	return *s.source.value, true
}

// Templated reports whether the config itself wrote a template here.
// Braces that came from a variable or a file are only text.
func (s Secret) Templated() bool { return s.source != nil && s.source.templated && s.source.path == "" }

// PathTemplate returns the path of the secret's file, if that holds a template. Such a secret has no single value to get.
func (s Secret) PathTemplate() (string, bool) {
	if s.source == nil || !s.source.templated || s.source.path == "" {
		return "", false
	}
	return s.source.path, true
}

// Get returns the current value, which is empty if none was given.
func (s Secret) Get() (string, error) {
	if value, ok := s.Literal(); ok || s.source == nil {
		return value, nil
	}
	f := s.source
	if f.unset != "" {
		return "", fmt.Errorf("the environment variable %s is not set", f.unset)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.value == nil || time.Since(f.readAt) >= rereadAfter {
		value, err := ReadSecret(f.path)
		if err != nil {
			return "", err
		}
		f.value, f.readAt = &value, time.Now()
	}
	return *f.value, nil
}

// Check returns an error if the secret's file cannot be read or, for a template, if its folder is missing.
func (s Secret) Check() error {
	if path, isTemplate := s.PathTemplate(); isTemplate {
		fixed, _, _ := strings.Cut(path, "{{")
		return CheckFolder(filepath.Dir(fixed))
	}
	_, err := s.Get()
	return err
}

// ReadSecret reads a file as editors and echo save it.
func ReadSecret(path string) (string, error) {
	data, err := ReadFile(path, maxSecretBytes)
	if err != nil {
		return "", fmt.Errorf("read a secret's file (is its Secret mounted?): %w", err)
	}
	return strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n"), nil
}

// CheckFolder returns an error if a folder of secrets is missing.
func CheckFolder(path string) error {
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("read a folder of secrets (is its Secret mounted?): %w", err)
	}
	return nil
}

func (Secret) String() string { return Mask }

// MarshalText masks the secret in JSON, YAML and logs.
func (Secret) MarshalText() ([]byte, error) { return []byte(Mask), nil }

// ReadFile reads a file of at most limit bytes. It refuses a larger file without reading all of it.
func ReadFile(path string, limit Bytes) ([]byte, error) {
	f, err := os.Open(path) //nolint:gosec // the operator names the file
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadAll(path, f, limit)
}

// ReadAll is like [ReadFile], for a stream. The name is used in the error.
func ReadAll(name string, r io.Reader, limit Bytes) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err == nil && Bytes(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %s", name, limit)
	}
	return data, err
}
