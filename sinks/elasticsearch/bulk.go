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
	"event-exporter/sinks"
	"event-exporter/sinks/internal/httpx"
)

// maxIDBytes is the server's limit. One longer id would fail the whole request.
const maxIDBytes = 512

// An item is one record of a bulk request.
type item struct {
	record   *event.Record
	index    string
	document []byte
}

func (c *config) item(r *event.Record) (it item, err error) {
	it.record = r
	if it.index, err = c.Index.of(r); err != nil {
		return it, sinks.Reject(fmt.Errorf("index: %w", err))
	}
	it.document, err = c.Format.JSON(r)
	return it, err
}

func (c *config) body(items []item) []byte {
	const actionBytes = 160
	size := 0
	for _, it := range items {
		size += actionBytes + len(it.index) + len(c.Pipeline) + len(it.document)
	}
	body := make([]byte, 0, size)
	for _, it := range items {
		body = append(append(c.appendAction(body, it), it.document...), '\n')
	}
	return body
}

// appendAction writes an action that conflicts if the index has this version, or with latestOnly a newer one.
func (c *config) appendAction(out []byte, it item) []byte {
	id := string(it.record.UID)
	if c.LatestOnly {
		out = append(out, `{"index":{"version_type":"external","version":`...)
		out = append(strconv.AppendInt(out, version(it.record), 10), ',')
	} else {
		out, id = append(out, `{"create":{`...), it.record.ID()
	}
	if id == "" || len(id) > maxIDBytes {
		id = fmt.Sprintf("%x", sha256.Sum256([]byte(id+"/"+it.record.Namespace+"/"+it.record.Name)))
	}
	out = appendString(append(out, `"_index":`...), it.index)
	out = appendString(append(out, `,"_id":`...), id)
	if c.Pipeline != "" {
		out = appendString(append(out, `,"pipeline":`...), c.Pipeline)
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

func appendString(out []byte, s string) []byte {
	if strings.ContainsFunc(s, func(c rune) bool { return c < ' ' || c > '~' || c == '"' || c == '\\' }) {
		quoted, _ := json.Marshal(s) // a string cannot fail
		return append(out, quoted...)
	}
	return append(append(append(out, '"'), s...), '"')
}

var resultFields = []string{"errors", "items.*.status", "items.*.error", "items.*.failure_store"}

// resultBound leaves room for an error about each item, whose causes may each quote the document.
func resultBound(items []item, body []byte) int64 {
	return int64(64<<10 + len(items)<<12 + 4*len(body))
}

type itemResult struct {
	Status int
	Error  *cause
	// FailureStore is "used" if a data stream put the document aside, which counts as no error.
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

// results reads the answer to a bulk request, whose 200 says nothing of the items.
func results(response *httpx.Response, items []item) error {
	var summary struct{ Errors *bool }
	if json.Unmarshal(response.Body, &summary) == nil && summary.Errors != nil && !*summary.Errors && !bytes.Contains(response.Body, []byte("failure_store")) {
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
	// indexTroubles come as mapping errors, but are the fault of the index or the config.
	indexTroubles = []string{"Limit of ", "Failed to parse mapping", "data stream timestamp field"}
	// mappingClashes are mapping errors too, though they come as illegal arguments.
	mappingClashes = []string{"merge a non object mapping", "cannot be changed from type"}
)

// err rejects only what it knows for the document's fault. The status cannot tell: a
// closed index, a missing pipeline and the limits on shards and fields all give 400.
func (r *itemResult) err(index string, response *httpx.Response) error {
	if r.FailureStore == "used" {
		return sinks.Reject(fmt.Errorf("index %q: the document went to the failure store; search %[1]s::failures for the cause", index))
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
	says := func(words string) bool { return strings.Contains(text, words) }
	err := fmt.Errorf("index %q: %d %s", index, r.Status, response.Quote(text))
	switch {
	case r.Status != http.StatusBadRequest, slices.ContainsFunc(indexTroubles, r.Error.startsWith):
		return err
	case r.Error.startsWith("Document contains at least one immense term"):
		return sinks.TooLarge(err)
	case slices.Contains(mappingErrors, r.Error.Type), r.Error.Type == "illegal_argument_exception" && slices.ContainsFunc(mappingClashes, says):
		return sinks.Reject(fmt.Errorf("%w (if label keys clash, set deDot, or write to a new index under the exporter's template)", err))
	default:
		return err
	}
}

// startsWith reports whether any reason in the chain does. The rest of a reason may quote the Event.
func (c *cause) startsWith(words string) bool {
	return c != nil && (strings.HasPrefix(c.Reason, words) || c.CausedBy.startsWith(words))
}
