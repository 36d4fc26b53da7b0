package cloud

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"event-exporter/internal/testutil/rig/servers"
)

// failEvery is how many writes a front takes for each one that it spoils. The second is the first to be spoilt.
const failEvery = 5

// A forward passes a request on, with the given body.
type forward func(body []byte) *httptest.ResponseRecorder

// A spoiler answers a write with a failure. It may forward a part of the write.
type spoiler func(body []byte, next forward) (status int, answer []byte, err error)

// A front stands between one sink and its service, which stages no failures of its own.
type front struct {
	url string
	// While withholding is set, writes are stored and never answered.
	withholding              atomic.Bool
	writes, spoilt, withheld atomic.Int32
}

// oneAtATime protects moto, which has no locks.
var oneAtATime sync.Mutex

// startFront checks each request's signature, unless signedFor is empty.
func startFront(t *testing.T, service http.Handler, signedFor string, spoil spoiler) *front {
	f := &front{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the exporter was killed
		}
		if signedFor != "" {
			if err := servers.VerifyHTTP(r, body, signedFor); err != nil {
				t.Error(err)
			}
		}
		next := func(body []byte) *httptest.ResponseRecorder {
			oneAtATime.Lock()
			defer oneAtATime.Unlock()
			request := httptest.NewRequest(r.Method, r.URL.String(), bytes.NewReader(body))
			request.Header = r.Header
			answer := httptest.NewRecorder()
			service.ServeHTTP(answer, request)
			return answer
		}
		switch {
		case isWrite(r, body) && f.withholding.Load():
			next(body)
			f.withheld.Add(1)
			<-r.Context().Done()
		case isWrite(r, body) && f.writes.Add(1)%failEvery == 2:
			status, answer, err := spoil(body, next)
			if err != nil {
				t.Errorf("spoil a write to %s: %v", signedFor, err)
			}
			f.spoilt.Add(1)
			w.WriteHeader(status)
			_, _ = w.Write(answer)
		default:
			answer := next(body)
			maps.Copy(w.Header(), answer.Header())
			w.WriteHeader(answer.Code)
			_, _ = answer.Body.WriteTo(w)
		}
	}))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func isWrite(r *http.Request, body []byte) bool {
	_, action, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	return strings.HasPrefix(action, "Put") || action == "SendMessageBatch" ||
		bytes.Contains(body, []byte("Action=PublishBatch")) || strings.HasSuffix(r.URL.Path, ":publish")
}

// failWhole is for a service whose requests cannot fail in part.
func failWhole(status int, answer string) spoiler {
	return func([]byte, forward) (int, []byte, error) { return status, []byte(answer), nil }
}

// forwardWithoutMiddle takes the middle entry out of a JSON request, and forwards the others, if there are any.
func forwardWithoutMiddle(body []byte, key string, next forward) (removed json.RawMessage, index int, answer map[string]json.RawMessage, err error) {
	var request map[string]json.RawMessage
	var entries []json.RawMessage
	if err := errors.Join(json.Unmarshal(body, &request), json.Unmarshal(request[key], &entries)); err != nil {
		return nil, 0, nil, err
	}
	index = len(entries) / 2
	removed = entries[index]
	answer = map[string]json.RawMessage{}
	if len(entries) > 1 {
		request[key] = encode(slices.Delete(entries, index, index+1))
		err = json.Unmarshal(next(encode(request)).Body.Bytes(), &answer)
	}
	return removed, index, answer, err
}

func encode(value any) json.RawMessage {
	text, _ := json.Marshal(value) // it was decoded from JSON
	return text
}

// failByPosition is for Kinesis, Firehose and EventBridge.
func failByPosition(requestKey, resultsKey, countKey, code string) spoiler {
	return func(body []byte, next forward) (int, []byte, error) {
		_, index, answer, err := forwardWithoutMiddle(body, requestKey, next)
		var results []json.RawMessage
		if err == nil && len(answer) > 0 {
			err = json.Unmarshal(answer[resultsKey], &results)
		}
		if err != nil {
			return http.StatusBadGateway, nil, err
		}
		answer[resultsKey] = encode(slices.Insert(results, index, encode(map[string]string{"ErrorCode": code})))
		answer[countKey] = encode(1)
		return http.StatusOK, encode(answer), nil
	}
}

func failSQSEntry(body []byte, next forward) (int, []byte, error) {
	removed, _, answer, err := forwardWithoutMiddle(body, "Entries", next)
	var entry struct{ ID string }
	if err := errors.Join(err, json.Unmarshal(removed, &entry)); err != nil {
		return http.StatusBadGateway, nil, err
	}
	answer["Failed"] = fmt.Appendf(nil, `[{"Id": %q, "Code": "InternalError", "SenderFault": false}]`, entry.ID)
	return http.StatusOK, encode(answer), nil
}

// failSNSEntry fails the last entry, so that the others keep their numbers.
func failSNSEntry(body []byte, next forward) (int, []byte, error) {
	form, err := url.ParseQuery(string(body))
	member := func(n int) string { return fmt.Sprintf("PublishBatchRequestEntries.member.%d.", n) }
	last := 1
	for form.Has(member(last+1) + "Id") {
		last++
	}
	id := form.Get(member(last) + "Id")
	maps.DeleteFunc(form, func(key string, _ []string) bool { return strings.HasPrefix(key, member(last)) })
	var successful []byte
	if last > 1 {
		successful = regexp.MustCompile(`(?s)<Successful>.*</Successful>`).Find(next([]byte(form.Encode())).Body.Bytes())
	}
	return http.StatusOK, fmt.Appendf(nil, `<PublishBatchResponse><PublishBatchResult>%s<Failed><member><Id>%s</Id>
		<Code>InternalError</Code><SenderFault>false</SenderFault></member></Failed></PublishBatchResult></PublishBatchResponse>`, successful, id), err
}
