package awsapi

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"event-exporter/internal/backoff"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/httpx"
)

// Codes are compared without their namespace and without the suffix Exception, in which the services differ.
var (
	// invalidCodes say that the request is wrong. The config can be the cause too, so the pipeline needs evidence.
	invalidCodes = []string{
		"InvalidArgument", "InvalidMessageContents", "InvalidParameter", "InvalidParameterValue", "MalformedDetail",
		"ParameterValueInvalid", "Serialization", "Validation", "ValidationError",
	}
	// doubtfulCodes refuse a name that a template may have chosen.
	doubtfulCodes = []string{"NotAuthorizedForDetailType", "NotAuthorizedForSource"}
	deniedCodes   = []string{"AccessDenied", "AuthorizationError"}
	missingCodes  = []string{"NonExistentQueue", "NotFound", "QueueDoesNotExist", "ResourceNotFound"}
	// tooLarge finds a refusal for size among the invalidCodes. A queue can have a lower limit than its service.
	tooLarge = regexp.MustCompile(`(?i)(message|event) (too (long|large)|must be shorter)|size of the entries`)
)

// A serviceError is a failure that AWS has named.
type serviceError struct {
	code string
	text string
}

func (e *serviceError) Error() string {
	switch {
	case slices.Contains(deniedCodes, e.code):
		return e.text + " (grant the permission; see docs/sinks/aws.md)"
	case slices.Contains(missingCodes, e.code):
		return e.text + " (create the destination, or correct its name and the region)"
	default:
		return e.text
	}
}

// HasCode reports whether AWS failed with one of the codes, which are given without the suffix Exception.
func HasCode(err error, codes ...string) bool {
	named, ok := errors.AsType[*serviceError](err)
	return ok && slices.Contains(codes, named.code)
}

// CheckResult turns the error of a lookup into the result of Check. A role that may only write is enough for a sink.
func CheckResult(err error) error {
	if HasCode(err, deniedCodes...) {
		return sinks.InconclusiveError{Err: err}
	}
	return err
}

// requestError marks an answer without a 2xx status. The status says little:
// AWS sends 400 for throttling, expired credentials and a missing queue too.
func requestError(answer *httpx.Response) error {
	code, message := readError(answer)
	internal := answer.Status == http.StatusInternalServerError && strings.HasPrefix(shortCode(code), "Internal")
	if code == "" || internal || answer.Status == http.StatusRequestEntityTooLarge {
		return answer.Err()
	}
	return mark(answer, code, message)
}

// readError returns an empty code if the answer is not AWS's own.
func readError(answer *httpx.Response) (code, message string) {
	var body struct {
		Code    string `json:"__type" xml:"Error>Code"`
		Message string `json:"message" xml:"Error>Message"`
	}
	if json.Unmarshal(answer.Body, &body) != nil {
		_ = xml.Unmarshal(answer.Body, &body) // any other body has no code
	}
	return cmp.Or(body.Code, answer.Header.Get("X-Amzn-Errortype")), body.Message
}

// mark gives the failure of a request, or of one entry, its verdict. A code that is not listed is an outage.
func mark(answer *httpx.Response, code, message string) error {
	err := &serviceError{code: shortCode(code), text: answer.Quote(code + " " + message)}
	invalid := slices.Contains(invalidCodes, err.code)
	switch {
	case err.code == "BatchRequestTooLong", invalid && tooLarge.MatchString(message):
		return sinks.TooLarge(err)
	case invalid:
		return sinks.Refuse(err)
	case slices.Contains(doubtfulCodes, err.code):
		return sinks.Doubt(err)
	default:
		return sinks.After(backoff.RetryAfter(answer.Header), err)
	}
}

// shortCode takes the name out of a code such as com.amazonaws.sqs#QueueDoesNotExist or AccessDeniedException:http://internal.
func shortCode(code string) string {
	code, _, _ = strings.Cut(code, ":")
	code = code[strings.LastIndexAny(code, "#.")+1:]
	return strings.TrimSuffix(code, "Exception")
}

// Outage marks the failure of a request that held no records, and so can be no record's fault.
func Outage(err error) error {
	_, wait := sinks.Classify(err)
	return sinks.After(wait, err)
}
