package elasticsearch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"event-exporter/sinks/internal/httpx"
)

// installRetention installs the retention policy: with ILM in Elasticsearch, and otherwise with ISM.
// If the server refuses the policy, records are still sent, because keeping them too long loses nothing.
// It reports whether the index template should name an ILM policy.
func (i *installer) installRetention(ctx context.Context, server product) (withILM bool, err error) {
	if i.config.Retention == 0 {
		return false, nil
	}
	// The server counts from an index's creation, and the index's last record is up to writeSpan younger.
	age := fmt.Sprintf("%dh", (i.config.Retention+i.config.writeSpan()+time.Hour-1)/time.Hour)
	put := i.putISM
	if server == elastic {
		put = i.putILM
	}
	response, err := put(ctx, age)
	if err != nil {
		return false, err
	}
	err = statusError(response)
	if response.Status/100 == 4 && response.Status != http.StatusTooManyRequests {
		i.log.Warn().Err(err).Str("policy", i.name).Msg("the retention policy was refused, so no index will be deleted; " +
			"the server needs ILM or ISM, and the user the right to manage it")
		// After a 403, an administrator may still install the policy. A server without ILM may refuse a template that names a policy.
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
	rollover := ""
	description := "Delete indices of Kubernetes Events after " + age
	if i.config.DataStream {
		rollover = `{"rollover":{"min_index_age":"1d"}}`
		description += ", and roll over daily"
	}
	policy := url.URL{Path: "/_plugins/_ism/policies/" + i.name}
	response, err := i.client.do(ctx, openSearchRequest{http.MethodGet, policy}, httpx.Request{})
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
		policy.RawQuery = fmt.Sprintf("if_primary_term=%d&if_seq_no=%d", found.Term, found.Sequence)
	}
	body := fmt.Appendf(nil, `{"policy":{"description":%q,"default_state":"keep","states":[`+
		`{"name":"keep","actions":[%s],"transitions":[{"state_name":"delete","conditions":{"min_index_age":%q}}]},`+
		`{"name":"delete","actions":[{"delete":{}}],"transitions":[]}],"ism_template":[{"index_patterns":[%q],"priority":%d}]}}`,
		description, rollover, age, i.config.Index.pattern(), i.priority())
	return i.client.do(ctx, openSearchRequest{http.MethodPut, policy}, httpx.Request{Body: body})
}
