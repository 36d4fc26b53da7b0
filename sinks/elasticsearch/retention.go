package elasticsearch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"event-exporter/sinks/internal/httpx"
)

// retain hands the retention to the server: to ILM in Elasticsearch, else to ISM.
// A server that refuses gets its Events all the same, since keeping too much loses nothing.
// It reports whether the template should name the policy.
func (i *installer) retain(ctx context.Context, server product) (named bool, err error) {
	if i.config.Retention == 0 {
		return false, nil
	}
	// The server counts from an index's birth, and the last record in it is that much younger.
	age := fmt.Sprintf("%dh", (i.config.Retention+i.config.writeSpan()+time.Hour-1)/time.Hour)
	put := i.putISM
	if server == elastic {
		put = i.putILM
	}
	response, err := put(ctx, age)
	if err != nil {
		return false, err
	}
	err = failure(response)
	if response.Status/100 == 4 && response.Status != http.StatusTooManyRequests {
		i.log.Warn().Err(err).Str("policy", i.name).Msg("the retention policy was refused, so no index will be deleted; the server needs ILM or ISM, and the user the right to manage it")
		// Someone with the right may install the policy. A server without ILM may refuse a template that names one.
		return server == elastic && response.Status == http.StatusForbidden, nil
	}
	return server == elastic, err
}

func (i *installer) putILM(ctx context.Context, age string) (*httpx.Response, error) {
	hot := ""
	if i.config.DataStream {
		hot = `"hot":{"actions":{"rollover":{"max_age":"1d"}}},`
	}
	body := fmt.Appendf(nil, `{"policy":{"phases":{%s"delete":{"min_age":%q,"actions":{"delete":{}}}}}}`, hot, age)
	return i.client.do(ctx, esapi.ILMPutLifecycleRequest{Policy: i.name}, httpx.Request{Body: body})
}

func (i *installer) putISM(ctx context.Context, age string) (*httpx.Response, error) {
	rollover, description := "", "Delete indices of Kubernetes Events after "+age
	if i.config.DataStream {
		rollover, description = `{"rollover":{"min_index_age":"1d"}}`, description+", and roll over daily"
	}
	policy := url.URL{Path: "/_plugins/_ism/policies/" + i.name}
	response, err := i.client.do(ctx, endpoint{http.MethodGet, policy}, httpx.Request{})
	if err != nil || (response.Status != http.StatusOK && response.Status != http.StatusNotFound) {
		return response, err
	}
	var found struct {
		Sequence int64 `json:"_seq_no"`
		Term     int64 `json:"_primary_term"`
		Policy   struct{ Description string }
	}
	if response.Status == http.StatusOK && json.Unmarshal(response.Body, &found) == nil {
		if found.Policy.Description == description {
			return response, nil
		}
		policy.RawQuery = url.Values{"if_seq_no": {strconv.FormatInt(found.Sequence, 10)}, "if_primary_term": {strconv.FormatInt(found.Term, 10)}}.Encode()
	}
	body := fmt.Appendf(nil, `{"policy":{"description":%q,"default_state":"keep","states":[`+
		`{"name":"keep","actions":[%s],"transitions":[{"state_name":"delete","conditions":{"min_index_age":%q}}]},`+
		`{"name":"delete","actions":[{"delete":{}}],"transitions":[]}],"ism_template":[{"index_patterns":[%q],"priority":%d}]}}`,
		description, rollover, age, i.config.Index.pattern(), i.priority())
	return i.client.do(ctx, endpoint{http.MethodPut, policy}, httpx.Request{Body: body})
}
