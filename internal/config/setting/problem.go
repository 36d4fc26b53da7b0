// Package setting decodes YAML into typed settings, strictly, and holds the value
// types that many settings share.
//
// Every problem is reported, with its line and key, and never with a secret.
// A settings struct is described by its fields:
//
//   - `yaml:"key"` names a field, and `yaml:",inline"` lifts a named field's keys.
//   - `enum:"a,b"` lists the allowed strings, and `min:"1"` and `max:"9"` bound a number, size or duration.
//   - `required:"true"` demands the key. `doc:"..."` describes it in the JSON Schema.
//   - `filled:"true"`, on a struct or a list of them, refuses a key without a value there.
//   - A [Secret], or a map of them, also answers to its key with the suffix File.
//   - A list also takes a lone value, and a value of null leaves the default.
//   - A type may implement encoding.TextUnmarshaler, [NodeUnmarshaler], [Defaulter],
//     [Extensible] and [Validator].
package setting

import (
	"fmt"
	"strings"
)

// A Validator checks a struct once it is decoded. It returns the results of
// [Errorf], combined by errors.Join.
type Validator interface{ Validate() error }

type keyError struct {
	key string
	err error
}

func (e keyError) Error() string { return e.key + ": " + e.err.Error() }
func (e keyError) Unwrap() error { return e.err }

// Errorf blames a key, named relative to the struct being validated: "tls.caFile".
func Errorf(key, format string, args ...any) error {
	return keyError{key, fmt.Errorf(format, args...)}
}

// At blames a key for err, if there is one.
func At(key string, err error) error {
	if err == nil {
		return nil
	}
	return keyError{key, err}
}

// A Problem is one thing wrong with a file.
type Problem struct {
	File    string
	Line    int
	Key     string
	Message string
}

func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place += fmt.Sprintf(":%d", p.Line)
	}
	if p.Key != "" {
		place += ": " + p.Key
	}
	return place + ": " + p.Message
}

// Problems is everything wrong with a file, in the order of its lines.
type Problems []Problem //nolint:errname // a list first, an error second

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Nearest returns the candidate that word is most likely a slip for, if any.
func Nearest(word string, candidates []string) (string, bool) {
	best, least := "", max(2, len(word)/3)+1
	for _, candidate := range candidates {
		a, b := strings.ToLower(word), strings.ToLower(candidate)
		d := distance(a, b)
		if len(a) > 3 && len(b) > 3 && (strings.HasPrefix(a, b) || strings.HasPrefix(b, a)) {
			d = min(d, 2)
		}
		if d < least {
			best, least = candidate, d
		}
	}
	return best, best != ""
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal, row[j+1] = row[j+1], min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
