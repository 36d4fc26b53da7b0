package elasticsearch

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/httpx"
)

// maxIDBytes is the server's limit. A single longer id would fail the whole request.
const maxIDBytes = 512

// An item is one record of a bulk request.
type item struct {
	record   *event.Record
	index    string
	document []byte
}

func (c *config) item(r *event.Record) (item, error) {
	index, err := c.Index.render(r)
	if err != nil {
		return item{}, fmt.Errorf("index: %w", err)
	}
	document, err := c.Format.JSON(r)
	return item{r, index, document}, err
}

func (c *config) body(items []item) []byte {
	const actionBytes = 160
	size := 0
	for _, it := range items {
		size += actionBytes + len(it.index) + len(c.Pipeline) + len(it.document)
	}
	body := make([]byte, 0, size)
	for _, it := range items {
		body = c.appendAction(body, it)
		body = append(append(body, it.document...), '\n')
	}
	return body
}

// appendAction writes an item's action line. The action gives a version conflict, which counts as success,
// if the index already has this version of the Event or, with latestOnly, a newer version.
func (c *config) appendAction(out []byte, it item) []byte {
	id := string(it.record.UID)
	if c.LatestOnly {
		out = append(out, `{"index":{"version_type":"external","version":`...)
		out = append(strconv.AppendInt(out, version(it.record), 10), ',')
	} else {
		out = append(out, `{"create":{`...)
		id = it.record.ID()
	}
	if id == "" || len(id) > maxIDBytes {
		id = fmt.Sprintf("%x", sha256.Sum256([]byte(id+"/"+it.record.Namespace+"/"+it.record.Name)))
	}
	out = tmpl.AppendJSONString(append(out, `"_index":`...), it.index)
	out = tmpl.AppendJSONString(append(out, `,"_id":`...), id)
	if c.Pipeline != "" {
		out = tmpl.AppendJSONString(append(out, `,"pipeline":`...), c.Pipeline)
	}
	return append(out, "}}\n"...)
}

// version orders the versions of one Event.
func version(r *event.Record) int64 {
	if n, err := strconv.ParseInt(r.ResourceVersion, 10, 64); err == nil && n >= 0 {
		return n
	}
	return int64(r.Occurrences())
}

var resultFields = []string{"errors", "items.*.status", "items.*.error", "items.*.failure_store"}

// maxResultBytes leaves room for an error about each item. Each cause of an error may quote the document.
func maxResultBytes(items []item, body []byte) int64 {
	return int64(64<<10 + len(items)*4096 + 4*len(body))
}

type itemResult struct {
	Status int
	Error  *cause
	// FailureStore is "used" if a data stream moved the document to its failure store. The server reports that as a success.
	FailureStore string `json:"failure_store"`
}

type cause struct {
	Type, Reason string
	CausedBy     *cause `json:"caused_by"`
}

func (c *cause) String() string {
	if c.CausedBy == nil {
		return c.Type + ": " + c.Reason
	}
	return c.Type + ": " + c.Reason + ": " + c.CausedBy.String()
}

// bulkResults reads the answer to a bulk request, whose status is 200 even if items failed.
func bulkResults(response *httpx.Response, items []item) error {
	var summary struct{ Errors *bool }
	noErrors := json.Unmarshal(response.Body, &summary) == nil && summary.Errors != nil && !*summary.Errors
	if noErrors && !bytes.Contains(response.Body, []byte("failure_store")) {
		return nil
	}
	var answer struct {
		Items []struct{ Create, Index *itemResult }
	}
	if json.Unmarshal(response.Body, &answer) != nil || len(answer.Items) != len(items) {
		return fmt.Errorf("the answer is no bulk result (is the address that of Elasticsearch?): %w", response.Describe())
	}
	errs := make(sinks.PerRecord, len(items))
	for i, either := range answer.Items {
		errs[i] = cmp.Or(either.Create, either.Index, &itemResult{}).err(items[i].index, response)
	}
	return errs.Err()
}

var (
	mappingErrors = []string{"mapper_parsing_exception", "document_parsing_exception"}
	// indexFaults start the reasons of mapping errors for which the index or the config is at fault.
	indexFaults = []string{"Limit of ", "Failed to parse mapping", "data stream timestamp field"}
	// mappingClashes are in the reasons of mapping errors that have the type illegal_argument_exception.
	mappingClashes = []string{"merge a non object mapping", "cannot be changed from type"}
)

// err rejects a record only for errors that are known to be the document's fault. The status cannot
// tell: a closed index, a missing pipeline and the limits on shards and fields all give 400.
func (r *itemResult) err(index string, response *httpx.Response) error {
	if r.FailureStore == "used" {
		// Each retry would add a copy there.
		return sinks.PartialError{Rejected: 1, Err: fmt.Errorf("index %q: the document went to the failure store; search %[1]s::failures for the cause", index)}
	}
	if r.Status/100 == 2 {
		return nil
	}
	if r.Error == nil {
		return fmt.Errorf("index %q: status %d", index, r.Status)
	}
	if r.Status == http.StatusConflict && r.Error.Type == "version_conflict_engine_exception" {
		return nil
	}
	text := r.Error.String()
	isMappingClash := r.Error.Type == "illegal_argument_exception" &&
		slices.ContainsFunc(mappingClashes, func(words string) bool { return strings.Contains(text, words) })
	err := fmt.Errorf("index %q: %d %s", index, r.Status, response.Quote(text))
	switch {
	case r.Status != http.StatusBadRequest, slices.ContainsFunc(indexFaults, r.Error.startsWith):
		return err
	case r.Error.startsWith("Document contains at least one immense term"):
		return sinks.TooLarge(err)
	case slices.Contains(mappingErrors, r.Error.Type), isMappingClash:
		return sinks.Reject(fmt.Errorf("%w (if label keys clash, set deDot, or write to a new index under the exporter's template)", err))
	default:
		return err
	}
}

// startsWith reports whether any reason in the chain starts with words. Only the start counts, because the rest may quote the Event.
func (c *cause) startsWith(words string) bool {
	return c != nil && (strings.HasPrefix(c.Reason, words) || c.CausedBy.startsWith(words))
}
