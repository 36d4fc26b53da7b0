package source

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"event-exporter/dedupe"
	"event-exporter/event"
)

// An exchange is a request that must come next, and its answer. A probe
// for one Event is answered with an empty list, and is not in the script.
type exchange struct {
	request string
	code    int
	body    []byte
	header  http.Header
	// version is that of a page.
	version string
	// silent makes the server send nothing, and end the body cleanly when the client hangs up.
	silent bool
	// lasts makes the server send nothing, and end the body cleanly after that time or at the watch's timeout.
	lasts time.Duration
}

type script struct {
	t         *testing.T
	exchanges []exchange
	times     []time.Time
	done      context.CancelFunc
	// from is the version that the feed started at.
	from string
}

// version is what a probe finds: 1000000, unless a page with a lower version is yet to come.
func (s *script) version() string {
	version := "1000000"
	for _, x := range s.exchanges {
		if x.version != "" {
			version = slices.MinFunc([]string{version, x.version}, dedupe.Compare)
		}
	}
	return slices.MaxFunc([]string{version, s.from}, dedupe.Compare)
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	q := r.URL.Query()
	next := page("", s.version(), "")
	switch {
	case len(r.URL.RawQuery) > 8<<10:
		next = refused("", http.StatusRequestHeaderFieldsTooLarge, "")
	case q.Get("limit") == "1" && q.Has("resourceVersion") && q.Get("fieldSelector") != "metadata.name=on-old-kine":
		next = refused("", http.StatusGone, "")
	case q.Get("limit") != "1":
		if len(s.exchanges) == 0 {
			s.done()
			return nil, context.Canceled
		}
		got := strings.TrimSpace("list " + q.Get("continue") + q.Get("resourceVersion"))
		if q.Has("watch") {
			got = "watch " + q.Get("resourceVersion")
		}
		if next, s.exchanges, s.times = s.exchanges[0], s.exchanges[1:], append(s.times, time.Now()); got != next.request {
			s.t.Errorf("got %q; want %q", got, next.request)
		}
	}
	body := io.NopCloser(bytes.NewReader(next.body))
	if next.silent {
		reader, writer := io.Pipe()
		context.AfterFunc(r.Context(), func() { _ = writer.Close() })
		body = reader
	}
	if next.lasts > 0 {
		timeout, _ := time.ParseDuration(q.Get("timeoutSeconds") + "s")
		reader, writer := io.Pipe()
		time.AfterFunc(min(timeout, next.lasts), func() { _ = writer.Close() })
		body = reader
	}
	return &http.Response{StatusCode: next.code, Header: next.header, Body: body}, nil
}

// item reads "name@version".
func item(spec string) corev1.Event {
	name, version, _ := strings.Cut(spec, "@")
	return corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), ResourceVersion: version}}
}

func page(request, version, token string, items ...string) exchange {
	list := corev1.EventList{ListMeta: metav1.ListMeta{ResourceVersion: version, Continue: token}}
	for _, spec := range items {
		list.Items = append(list.Items, item(spec))
	}
	return exchange{request: request, code: http.StatusOK, body: envelope("EventList", marshal(&list)), version: version}
}

func statusBody(code int, token string) []byte {
	return envelope("Status", marshal(&metav1.Status{Code: int32(code), ListMeta: metav1.ListMeta{Continue: token}}))
}

func refused(request string, code int, token string) exchange {
	return exchange{request: request, code: code, body: statusBody(code, token)}
}

// stream takes frames such as "ADDED a@5" and "ERROR 410".
func stream(request string, frames ...string) exchange {
	x := exchange{request: request, code: http.StatusOK}
	for _, spec := range frames {
		kind, rest, _ := strings.Cut(spec, " ")
		var code int
		object := envelope("Event", marshal(new(item(rest))))
		if _, err := fmt.Sscan(rest, &code); err == nil {
			object = statusBody(code, "")
		}
		x.body = append(x.body, framed(kind, object)...)
	}
	return x
}

func asJSON(x exchange, value any) exchange {
	x.body, _ = json.Marshal(value)
	x.header = http.Header{"Content-Type": {"application/json"}}
	return x
}

// play runs a feed through a script, and returns what it yielded and when each request came.
func play(t *testing.T, from dedupe.Position, exchanges ...exchange) (yielded []string, times []time.Time, log string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	s := &script{t: t, exchanges: exchanges, done: cancel, from: from.Version}
	var logged strings.Builder
	source, err := New(&rest.Config{Host: "http://api", Transport: s}, Options{
		PageSize: 2, WatchTimeout: time.Minute, Timeout: time.Second, EventTTL: time.Hour,
		Log: zerolog.New(&logged),
	})
	if err != nil {
		t.Fatal(err)
	}
	if from.CaughtUp.IsZero() {
		from.CaughtUp = time.Now()
	}
	_ = source.Feed(dedupe.Scope{}, nil)(ctx, from, func(e *Entry) error {
		switch {
		case e.Record != nil:
			yielded = append(yielded, e.Record.Name+"@"+e.Record.ResourceVersion)
		case e.Gap != nil:
			yielded = append(yielded, "gap:"+string(e.Gap.Cause))
		case !e.Waiting.IsZero():
			yielded = append(yielded, "behind")
		}
		return nil
	})
	if len(s.exchanges) > 0 {
		t.Errorf("%q never came", s.exchanges[0].request)
	}
	return yielded, s.times, logged.String()
}

func at(version string) dedupe.Position { return dedupe.Position{Mark: dedupe.Mark{Version: version}} }

func TestFeedAsksForTheRightVersions(t *testing.T) {
	longAgo := at("10")
	longAgo.CaughtUp = time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)
	inTheFuture := at("10")
	inTheFuture.CaughtUp = time.Date(2000, 1, 1, 0, 10, 0, 0, time.UTC)
	inAList := at("10")
	inAList.Listing = &dedupe.Moment{Version: "20", Time: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
	widened := dedupe.Position{Inherited: []dedupe.Scoped{{Scope: dedupe.Scope{FieldSelector: "metadata.name=a"}, Position: at("10")}}}
	for name, c := range map[string]struct {
		from   dedupe.Position
		script []exchange
		want   string
	}{
		"a watch resumes from the list's version, not an item's": {at(""), []exchange{
			page("list", "20", "t1", "a@19", "b@3"), page("list t1", "20", "", "c@7"), stream("watch 20"),
		}, "a@19 b@3 c@7"},
		"deletions and bookmarks move the position and export nothing": {at("10"), []exchange{
			stream("watch 10", "ADDED a@11", "DELETED a@12", "DELETED b@12"), stream("watch 12", "BOOKMARK @15"), stream("watch 15"),
		}, "a@11"},
		"410 inside HTTP 200 relists, and skips what was had": {at("10"), []exchange{
			stream("watch 10", "ERROR 410"), page("list", "20", "", "a@10", "b@11"), stream("watch 20"),
		}, "gap:compacted b@11"},
		"410 as a status relists": {at("10"), []exchange{
			refused("watch 10", 410, ""), page("list", "20", "", "a@9", "b@11"), stream("watch 20"),
		}, "gap:compacted b@11"},
		"an error that repeats while lists work relists": {at("10"), []exchange{
			stream("watch 10", "ERROR 500"), stream("watch 10", "ERROR 500"), stream("watch 10", "ERROR 500"), page("list", "20", "", "b@11"),
		}, "gap:compacted b@11"},
		"an expired token goes on, and the watch fills in from the first page's version": {at(""), []exchange{
			page("list", "20", "t1", "a@5"), refused("list t1", 410, "t2"), page("list t2", "30", "", "b@25"),
			stream("watch 20", "MODIFIED b@22", "MODIFIED a@23", "MODIFIED b@25", "MODIFIED b@31"),
		}, "a@5 gap:compacted b@25 a@23 b@31"},
		"a list that must start over repeats nothing": {at(""), []exchange{
			page("list", "20", "t1", "a@5", "b@6"), refused("list t1", 410, ""), page("list", "30", "", "a@5", "b@26", "c@7"), stream("watch 30"),
		}, "a@5 b@6 gap:compacted b@26 c@7"},
		"a failed page is asked for again": {at(""), []exchange{
			page("list", "20", "t1", "a@5"), refused("list t1", 503, ""), page("list t1", "20", "", "b@6"), stream("watch 20"),
		}, "a@5 b@6"},
		"keys out of order are sent again rather than skipped": {at(""), []exchange{
			page("list", "20", "", "b@5", "a@6"), page("list 20", "20", "", "b@5", "a@6"), stream("watch 20"),
		}, "b@5 b@5 a@6"},
		"a server behind the position is another history": {at("10"), []exchange{
			refused("watch 10", 410, ""), page("list", "5", "", "a@2"), page("list", "5", "", "a@2"), stream("watch 5"),
		}, "gap:history_replaced a@2"},
		"a relist after longer than the TTL is a gap": {longAgo, []exchange{
			refused("watch 10", 410, ""), page("list", "20", "", "b@11"), refused("watch 20", 410, ""), page("list", "30", "", "b@11"),
		}, "gap:expired b@11 gap:compacted"},
		"a time from a clock that was ahead hides no gap": {inTheFuture, []exchange{
			refused("watch 10", 410, ""), page("list", "20", "", "b@11"),
		}, "gap:expired b@11"},
		"a 410 after frames is a gap, however fresh they are": {at("10"), []exchange{
			stream("watch 10", "ADDED a@11", "ERROR 410"), page("list", "20", "", "a@11", "b@15"),
		}, "a@11 gap:compacted b@15"},
		"a list that was interrupted goes on at its version, and its gap is not told again": {inAList, []exchange{
			refused("watch 10", 410, ""), page("list 20", "20", "", "b@11"), stream("watch 20"),
		}, "b@11"},
		"if that version has gone, the next list is a gap of its own": {inAList, []exchange{
			refused("watch 10", 410, ""), refused("list 20", 410, ""), page("list", "30", "", "b@11"), stream("watch 30"),
		}, "gap:compacted b@11"},
		"an old position that still works is no gap": {longAgo, []exchange{stream("watch 10", "ADDED a@11")}, "a@11"},
		"a wider scope is listed where the old one stood": {widened, []exchange{
			page("list 10", "10", "", "a@5", "b@6"), stream("watch 10", "MODIFIED a@11", "MODIFIED a@12"),
		}, "b@6 a@11 a@12"},
		"JSON from a proxy works too": {at(""), []exchange{
			asJSON(stream("list"), corev1.EventList{ListMeta: metav1.ListMeta{ResourceVersion: "20"}, Items: []corev1.Event{item("a@5")}}),
			asJSON(stream("watch 20"), map[string]any{"type": "ADDED", "object": item("b@21")}),
			asJSON(stream("watch 21"), map[string]any{"type": "ERROR", "object": metav1.Status{Code: 410}}), page("list", "30", ""),
		}, "a@5 b@21 gap:compacted"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if got, _, _ := play(t, c.from, c.script...); strings.Join(got, " ") != c.want {
					t.Errorf("yielded %v; want %s", got, c.want)
				}
			})
		})
	}
}

func TestNoFailureMakesAHotLoop(t *testing.T) {
	for name, round := range map[string][]exchange{
		"429":                        {refused("watch 10", 429, "")},
		"a stream that ends at once": {stream("watch 10")},
		"410 straight after a list":  {stream("watch 10", "ERROR 410"), page("list", "10", "")},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, times, log := play(t, at("10"), slices.Repeat(round, 7)...)
			if took := times[len(times)-1].Sub(times[0]); took < 30*time.Second || strings.Count(log, "\n") > 1+7*(len(round)-1) {
				t.Errorf("%s: seven rounds took %s, and logged:\n%s", name, took, log)
			}
		})
	}
}

func TestA410EndsTheBackoffOfAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage := slices.Repeat([]exchange{refused("watch 10", 429, "")}, 7)
		_, times, _ := play(t, at("10"), append(outage,
			stream("watch 10", "ERROR 410"), page("list", "20", ""), stream("watch 20"), stream("watch 20"))...)
		if waited := times[len(times)-1].Sub(times[len(outage)]); waited > 2*time.Second {
			t.Errorf("a watch that was cut just after the list cost %s; want at most 2s", waited)
		}
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttled := exchange{request: "watch 10", code: http.StatusTooManyRequests, header: http.Header{"Retry-After": {"45"}}}
		if _, times, _ := play(t, at("10"), throttled, stream("watch 10")); times[1].Sub(times[0]) != 45*time.Second {
			t.Errorf("retried after %s", times[1].Sub(times[0]))
		}
	})
}

func TestASilentWatchThatEndsCleanlyAtTheHangUpHasFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent := exchange{request: "watch 10", code: http.StatusOK, silent: true}
		if _, _, log := play(t, at("10"), silent, stream("watch 10")); !strings.Contains(log, "went silent") {
			t.Errorf("logged %s", log)
		}
	})
}

func TestAWriteTimeFromTheFarFutureIsIgnored(t *testing.T) {
	e := item("a@5")
	e.CreationTimestamp = metav1.Now()
	e.ManagedFields = []metav1.ManagedFieldsEntry{{Time: &metav1.Time{Time: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)}}}
	r := event.New(&e)
	if err := new(Source).prepare(r); err != nil || !r.Written.Equal(e.CreationTimestamp.Time) {
		t.Errorf("written %s, %v; no checkpoint could hold a year of five digits", r.Written, err)
	}
}

func TestRefusalNamesVerbAndResource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if _, _, log := play(t, at("10"), refused("watch 10", 403, "")); !strings.Contains(log, "not allowed to watch events") {
			t.Errorf("logged %s", log)
		}
	})
}

func TestATimeThatRFC3339CannotExpressStopsNoJSONFeed(t *testing.T) {
	odd := item("a@5")
	odd.LastTimestamp.Time, odd.EventTime.Time = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(-1, 1, 1, 0, 0, 0, 0, time.UTC)
	odd.ManagedFields = []metav1.ManagedFieldsEntry{{Time: &odd.LastTimestamp}}
	again := odd
	again.ResourceVersion = "21"
	synctest.Test(t, func(t *testing.T) {
		got, _, _ := play(t, at(""),
			asJSON(stream("list"), corev1.EventList{ListMeta: metav1.ListMeta{ResourceVersion: "20"}, Items: []corev1.Event{odd, item("b@6")}}),
			asJSON(stream("watch 20"), map[string]any{"type": "MODIFIED", "object": again}))
		if strings.Join(got, " ") != "a@5 b@6 a@21" {
			t.Errorf("yielded %v", got)
		}
	})
}

// Asked for one name at a compacted revision, kine before 0.11 answers with nothing.
// The other two names are what a checkpoint from before names were checked can hold.
func TestAWitnessThatCannotBeCheckedIsNoReplacedHistory(t *testing.T) {
	for _, name := range []string{"on-old-kine", strings.Repeat("n", 360<<10), "n\uFFFD"} {
		synctest.Test(t, func(t *testing.T) {
			from := at("10")
			from.Witness = dedupe.Witness{Namespace: "shop", Name: name, UID: "1", Version: "10"}
			if got, _, _ := play(t, from, stream("watch 10", "ADDED b@11")); strings.Join(got, " ") != "b@11" {
				t.Errorf("%.20s: yielded %v", name, got)
			}
		})
	}
}
