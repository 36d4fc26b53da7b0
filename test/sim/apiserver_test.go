package sim

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

var (
	errRefused = errors.New("connection refused")
	codec      = scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme),
		schema.GroupVersions{corev1.SchemeGroupVersion, coordinationv1.SchemeGroupVersion})
)

func encode(object runtime.Object) []byte {
	data, err := runtime.Encode(codec, object)
	if err != nil {
		panic(err)
	}
	return data
}

func answer(code int, body []byte) *http.Response {
	return &http.Response{
		StatusCode: code, ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
		Header: http.Header{"Content-Type": {runtime.ContentTypeProtobuf}},
	}
}

func status(code int32, reason metav1.StatusReason) *metav1.Status {
	return &metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: string(reason)}
}

func refuse(s *metav1.Status) *http.Response { return answer(int(s.Code), encode(s)) }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// serveAPI is the API server as one process sees it.
func (w *world) serveAPI(p *process, r *http.Request) (*http.Response, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	response, err := w.answerAPI(p, r)
	if err == nil {
		response.Header.Set("Date", w.etcd.now().UTC().Format(http.TimeFormat))
	}
	return response, err
}

func (w *world) answerAPI(p *process, r *http.Request) (*http.Response, error) {
	w.requests++
	fault := w.apiFault
	if p.cutOff {
		fault = "refuse"
	}
	w.fired[fault]++
	switch fault {
	case "refuse":
		return nil, errRefused
	case "hang":
		w.unlocked(func() { <-r.Context().Done() })
		return nil, r.Context().Err()
	case "500":
		return refuse(status(http.StatusInternalServerError, metav1.StatusReasonInternalError)), nil
	case "429":
		response := refuse(status(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests))
		response.Header.Set("Retry-After", "2")
		return response, nil
	}
	_, rest, _ := strings.Cut(r.URL.Path, "/namespaces/")
	namespace, _, _ := strings.Cut(rest, "/")
	switch query := r.URL.Query(); {
	case len(r.URL.RawQuery) > maxURLBytes:
		return answer(http.StatusRequestHeaderFieldsTooLarge, nil), nil
	case strings.HasPrefix(r.Header.Get("Accept"), "application/json") && r.Method == http.MethodGet && !strings.Contains(r.URL.Path, "/monitoring/") && w.tenants.enriches():
		return w.serveLookup(r)
	case query.Get("watch") == "true":
		return w.watch(r.Context(), p, namespace, query), nil
	case strings.HasSuffix(r.URL.Path, "/events"):
		return w.list(namespace, query), nil
	case isForRoster(r):
		return w.serveObject(&w.roster, r), nil
	case strings.Contains(r.URL.Path, "/configmaps"):
		return w.serveObject(&w.configMap, r), nil
	case strings.Contains(r.URL.Path, "/leases"):
		return w.serveObject(&w.lease, r), nil
	default:
		return answer(http.StatusOK, encode(&corev1.Namespace{})), nil
	}
}

// isForRoster looks into the body, because a request to create names no object.
func isForRoster(r *http.Request) bool {
	if r.Method != http.MethodPost {
		return strings.HasSuffix(r.URL.Path, "-peers")
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte("event-exporter-peers"))
}

func selects(namespace string, query url.Values, v *version) bool {
	field, value, _ := strings.Cut(query.Get("fieldSelector"), "=")
	return (namespace == "" || namespace == v.event.Namespace) &&
		value == map[string]string{"type": v.event.Type, "metadata.name": v.event.Name}[field]
}

// list serves a page. A continue token is "revision key", with revision 0 for the latest.
func (w *world) list(namespace string, query url.Values) *http.Response {
	e := w.etcd
	revision, _ := strconv.Atoi(query.Get("resourceVersion"))
	limit, _ := strconv.Atoi(query.Get("limit"))
	var after string
	if token := query.Get("continue"); token != "" {
		_, _ = fmt.Sscan(token, &revision, &after)
		if revision != 0 && w.tokensToExpire > 0 {
			w.tokensToExpire--
			w.fired["token expiry"]++
			e.put("shop", fmt.Sprint("during-list-", len(e.all)), false)
			e.compact(0)
		}
	}
	switch {
	case revision == 0:
		revision = e.revision
	case revision > e.revision:
		return refuse(status(http.StatusGatewayTimeout, metav1.StatusReasonTimeout))
	case revision < e.compacted:
		gone := status(http.StatusGone, metav1.StatusReasonExpired)
		if limit > 1 {
			w.noteRefusal(namespace)
		}
		if after != "" {
			gone.Continue = "0 " + after
		}
		return refuse(gone)
	}
	if limit > 1 {
		w.noteList(namespace, revision)
	}
	page := &corev1.EventList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(revision)}}
	for _, v := range sortedByKey(e.at(revision)) {
		if v.key() <= after || !selects(namespace, query, v) {
			continue
		}
		if len(page.Items) == limit {
			// The server puts the key into JSON, which replaces what is not UTF-8.
			page.Continue = fmt.Sprint(revision, " ", strings.ToValidUTF8(after, "\uFFFD"))
			break
		}
		page.Items, after = append(page.Items, *v.event), v.key()
	}
	return answer(http.StatusOK, encode(page))
}

// A stored object is written only at the version that it was read at.
type stored struct {
	object  runtime.Object
	version int
}

func (w *world) serveObject(s *stored, r *http.Request) *http.Response {
	switch {
	case r.Method != http.MethodPost && s.object == nil:
		return refuse(status(http.StatusNotFound, metav1.StatusReasonNotFound))
	case r.Method == http.MethodGet:
		return answer(http.StatusOK, encode(s.object))
	case r.Method == http.MethodPost && s.object != nil:
		return refuse(status(http.StatusConflict, metav1.StatusReasonAlreadyExists))
	}
	body, _ := io.ReadAll(r.Body)
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	meta, ok := object.(metav1.Object)
	if err != nil || !ok {
		return refuse(status(http.StatusBadRequest, metav1.StatusReasonBadRequest))
	}
	if r.Method == http.MethodPut && meta.GetResourceVersion() != strconv.Itoa(s.version) {
		return refuse(status(http.StatusConflict, metav1.StatusReasonConflict))
	}
	s.version++
	meta.SetResourceVersion(strconv.Itoa(s.version))
	s.object = object
	if configMap, ok := object.(*corev1.ConfigMap); ok && s == &w.configMap {
		w.checkpoint = configMap.Data["checkpoint.json"]
	}
	return answer(http.StatusOK, encode(object))
}

// unlocked runs f, which may block, without the world's lock.
func (w *world) unlocked(f func()) {
	w.mu.Unlock()
	defer w.mu.Lock()
	f()
}

var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func clock(t time.Time) string { return fmt.Sprintf("%.3fs", t.Sub(epoch).Seconds()) }
