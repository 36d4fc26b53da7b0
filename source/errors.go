package source

import (
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const maxRetryAfter = 5 * time.Minute

// A transportError is a connection's failure, which says nothing about the position.
type transportError struct{ error }

func (e transportError) Unwrap() error { return e.error }

// A frameError is an ERROR frame, or an unreadable one, inside an HTTP 200.
type frameError struct{ error }

func (e frameError) Unwrap() error { return e.error }

// A replacedError is a sign that etcd was wiped or restored.
type replacedError struct{ sign string }

func (e replacedError) Error() string { return e.sign }

// An emitError comes from the feed's consumer. It ends the feed.
type emitError struct{ error }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func statusOf(err error) metav1.Status {
	if refused, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return refused.ErrStatus
	}
	return metav1.Status{}
}

func expired(err error) bool { return statusOf(err).Code == http.StatusGone }

// versionUnavailable reports whether a list at an exact version failed because the server cannot serve that version.
func versionUnavailable(err error) bool {
	return expired(err) || statusOf(err).Code == http.StatusBadRequest
}

// tokenAfterExpiry returns the continue token in a 410, if any. With that token, an expired list goes on at a newer version.
func tokenAfterExpiry(err error) string {
	if !expired(err) {
		return ""
	}
	return statusOf(err).Continue
}

func retryAfter(err error) time.Duration {
	if details := statusOf(err).Details; details != nil {
		return min(time.Duration(details.RetryAfterSeconds)*time.Second, maxRetryAfter)
	}
	return 0
}

// A reason is a value of source_errors_total's label.
type reason string

const (
	reasonTransport    reason = "transport"
	reasonSilent       reason = "silent"
	reasonUnauthorized reason = "unauthorized"
	reasonForbidden    reason = "forbidden"
	reasonThrottled    reason = "throttled"
	reasonServer       reason = "server"
	reasonStream       reason = "stream"
)

func reasonOf(err error) reason {
	switch code := statusOf(err).Code; {
	case errors.Is(err, errSilent):
		return reasonSilent
	case is[transportError](err):
		return reasonTransport
	case code == http.StatusUnauthorized:
		return reasonUnauthorized
	case code == http.StatusForbidden:
		return reasonForbidden
	case code == http.StatusTooManyRequests:
		return reasonThrottled
	case code == 0 || is[frameError](err):
		return reasonStream
	default:
		return reasonServer
	}
}
