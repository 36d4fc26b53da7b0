package cloudauth

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// An Error means that a cloud's library found no credentials.
// It has no Unwrap, because a token's missing file must not pass for a missing object.
type Error struct {
	// Cure is the advice to the operator.
	Cure string
	Err  error
}

// safeReason matches the useful parts of such a library's error. The rest is many lines long, and quotes the token server.
var safeReason = regexp.MustCompile(`AADSTS\d{1,8}|AccessDenied|InvalidIdentityToken|ExpiredToken|SSO session|` +
	`invalid_(grant|client|scope|request|target)|(StatusCode:|status code|RESPONSE) \d{3}|` +
	`no such file or directory|permission denied|connection refused|no such host|unknown authority`)

func (e *Error) Error() string {
	text := fmt.Sprintf("found no credentials (%s)", e.Cure)
	reasons := safeReason.FindAllString(e.Err.Error(), 3)
	if len(reasons) == 0 {
		return text
	}
	return text + ": " + strings.Join(slices.Compact(reasons), ", ")
}
