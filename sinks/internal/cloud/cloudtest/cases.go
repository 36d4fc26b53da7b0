package cloudtest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"event-exporter/event"
	"event-exporter/internal/testutil/fakecloud"
	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
)

// AWSOutages returns the failures that any AWS service can give, and more.
func AWSOutages(more ...fakecloud.Failure) []fakecloud.Failure {
	return append(more,
		fakecloud.Failure{Status: 400, Code: "ThrottlingException", Message: "Rate exceeded"},
		fakecloud.Failure{Status: 400, Code: "ExpiredTokenException", Message: "The security token included in the request is expired"},
		fakecloud.Failure{Status: 400, Code: "UnrecognizedClientException", Message: "The security token included in the request is invalid."},
		fakecloud.Failure{Status: 403, Code: "InvalidSignatureException", Message: "The canonical string should have been x-amz-security-token:" + sinktest.Secret},
		fakecloud.Failure{Status: 400, Code: "CodeOfNextYear", Message: "The message too long ago"},
		fakecloud.Failure{Status: 503, Code: "ServiceUnavailable"})
}

// Run tests a sink against the contract of every sink, and against what the cloud sinks promise besides.
func Run(t *testing.T, s Subject) {
	t.Run("the contract", s.testContract)
	t.Run("blames no record for an outage", s.testOutages)
	t.Run("waits for a missing destination", s.testMissing)
	t.Run("takes no answer without a result", s.testAnswers)
	t.Run("keeps to the quota when a layout makes records larger", s.testQuota)
	t.Run("sends a full batch in one request", s.testFullBatch)
	t.Run("uses its proxy", s.testProxy)
	t.Run("checks with a role that may only write", s.testDeniedCheck)
}

func (s Subject) testContract(t *testing.T) {
	SetEnv(t)
	sinktest.Run(t, func(t *testing.T) sinktest.Destination {
		service := fakecloud.New()
		front := sinktest.NewServer(t, service)
		sink := sinktest.Open(t, s.Type, fmt.Sprintf("{endpoint: %q, timeout: %s, %s}", front.URL, sinktest.Timeout, s.Keys))
		d := front.Destination(sink)
		d.Has = func(r *event.Record) bool { return has(service, r) }
		d.Set = func(fault sinktest.Fault) {
			front.Set(sinktest.Healthy)
			service.FailEntries(nil)
			switch fault {
			case sinktest.Refusing:
				FailPoison(service, s.Refusal)
			case sinktest.Doubting:
				FailPoison(service, s.Internal)
			default:
				front.Set(fault)
			}
		}
		return d
	})
}

func (s Subject) testOutages(t *testing.T) {
	sink, service := Open(t, s.Type, s.Keys)
	for _, outage := range append(s.Outages, s.Denied) {
		FailPoison(service, outage)
		others := sinks.Retry
		if outage.Status == 0 {
			others = sinks.Accepted
		}
		err := WantVerdicts(t, sink, Records("before", sinktest.Poison, "after"), others, sinks.Retry, others)
		if !strings.Contains(fmt.Sprint(err), outage.Code) {
			t.Errorf("the error does not name %s: %v", outage.Code, err)
		}
	}
}

func (s Subject) testMissing(t *testing.T) {
	sink, service := Open(t, s.Type, s.Keys)
	service.SetMissing(true)
	if err := sink.Check(t.Context()); err == nil || IsInconclusive(err) {
		t.Errorf("Check = %v; want a failure", err)
	}
	records := Records("a", "b")
	_ = WantVerdicts(t, sink, records, sinks.Retry, sinks.Retry)
	service.SetMissing(false)
	Deliver(t, sink, records...)
	if !has(service, records[0]) || !has(service, records[1]) {
		t.Errorf("the destination has %v", service.Messages())
	}
}

// oneResult has one result in every service's form, which is too few, and names no entry that was sent.
const oneResult = `{"Successful": [{"Id": "7", "MessageId": "m"}], "messageIds": ["1"],
	"Records": [{"SequenceNumber": "1"}], "RequestResponses": [{"RecordId": "1"}], "Entries": [{"EventId": "1"}]}`

func (s Subject) testAnswers(t *testing.T) {
	SetEnv(t)
	service := fakecloud.New()
	var answer atomic.Pointer[string]
	front := sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if text := answer.Load(); text != nil {
			fmt.Fprint(w, *text)
			return
		}
		service.ServeHTTP(w, r)
	}))
	sink := sinktest.Open(t, s.Type, fmt.Sprintf("{endpoint: %q, %s}", front.URL, s.Keys))
	Deliver(t, sink, Records("first")...)
	for _, text := range []string{
		"", "ok", "{}", "null", "[]", `{"Records": [{"Sequ`, `<?xml version="1.0"?><ok/>`, oneResult,
		`{"Successful": [{"Id": "0"}, {"Id": "1"}], "messageIds": ["", ""], "Records": [{}, {}], "RequestResponses": [{}, {}], "Entries": [{}, {}]}`,
		`{"FailedRecordCount": 1, "Records": [{"SequenceNumber": "1"}, {"SequenceNumber": "2"}]}`,
		"<PublishBatchResponse><PublishBatchResult><Successful/><Failed/></PublishBatchResult></PublishBatchResponse>",
	} {
		answer.Store(&text)
		_ = WantVerdicts(t, sink, Records("a", "b"), sinks.Retry, sinks.Retry)
		if sink.Check(t.Context()) == nil {
			t.Errorf("Check takes the answer %q", text)
		}
	}
}

func (s Subject) testQuota(t *testing.T) {
	sink, service := Open(t, s.Type, s.Keys+`, layout: {a: "{{ .Message }}", b: "{{ .Message }}"}`)
	fits := strings.Repeat("x", s.EntryBytes*45/100)
	count := min(7, 20_000_000/s.EntryBytes)
	records := Records(append(slices.Repeat([]string{fits}, count), strings.Repeat("x", s.EntryBytes*55/100))...)
	_ = WantVerdicts(t, sink, records, append(slices.Repeat([]sinks.Verdict{sinks.Accepted}, count), sinks.Oversized)...)
	if stored := len(service.Messages()); stored != count {
		t.Errorf("%d of %d records were stored", stored, count)
	}
}

func (s Subject) testFullBatch(t *testing.T) {
	sink, service := Open(t, s.Type, s.Keys)
	r := sinktest.Record(1, "a")
	Deliver(t, sink, r)
	before := len(service.Actions())
	size := sink.Limits().Records
	Deliver(t, sink, slices.Repeat([]*event.Record{r}, size)...)
	writes := slices.DeleteFunc(service.Actions()[before:], func(action string) bool { return strings.HasPrefix(action, "Describe") })
	if len(writes) != 1 || len(service.Messages()) != size+1 {
		t.Errorf("%d records took the requests %v", size, writes)
	}
}

func (s Subject) testProxy(t *testing.T) {
	SetEnv(t)
	direct := sinktest.NewServer(t, nil)
	proxy := sinktest.NewServer(t, fakecloud.New())
	sink := sinktest.Open(t, s.Type, fmt.Sprintf("{endpoint: %q, proxy: %q, %s}", direct.URL, proxy.URL, s.Keys))
	Deliver(t, sink, Records("a")...)
	if n := len(direct.Requests()); n > 0 {
		t.Errorf("%d requests passed the proxy by", n)
	}
}

func (s Subject) testDeniedCheck(t *testing.T) {
	sink, service := Open(t, s.Type, s.Keys)
	Deliver(t, sink, Records("first")...)
	service.FailCalls(func(string) *fakecloud.Failure { return &s.Denied })
	if err := sink.Check(t.Context()); err == nil || IsInconclusive(err) == s.SendingLooksUp {
		t.Errorf("Check = %v; want a warning, or a failure if sending needs the same permission", err)
	}
}
