package all_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"event-exporter/checkpoint"
	"event-exporter/event"
	"event-exporter/internal/story"
	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
)

func ofTeam(team string) *event.Record {
	r := sinktest.Record(1, "trouble")
	r.Enrichment = &event.Enrichment{NamespaceLabels: map[string]string{"team": team}}
	return r
}

func openForTeams(t *testing.T, key, dir, more string) sinks.Sink {
	t.Helper()
	settings, err := sinktest.Decode(typeOf(key), fmt.Sprintf(`{urlFile: '%s/{{ .NamespaceLabels.team }}', %s}`, dir, more))
	if err != nil {
		t.Fatal(err)
	}
	sink, err := settings.Open(sinks.Env{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = sink.Close() })
	return sink
}

func writeURLs(t *testing.T, dir string, urls map[string]string) {
	t.Helper()
	for name, url := range urls {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(url), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAValueChoosesAFileInTheFolderOrElseTheFallback(t *testing.T) {
	for _, key := range []string{"slack", "teams", "webhook"} {
		server, root := sinktest.NewServer(t, nil), t.TempDir()
		writeURLs(t, root, map[string]string{
			"outside": server.URL + "/outside", "hooks/pay": "\ufeff" + server.URL + "/pay \r\n", "hooks/empty": "\n", "hooks/..data/pay": server.URL + "/outside",
		})
		sink := openForTeams(t, key, root+"/hooks", "fallbackURL: "+server.URL+"/fallback")
		for _, team := range []string{"pay", "", "new", "empty", "../outside", root + "/outside", "..", ".", "..data", "..data/pay", "pay/", "a\x00", strings.Repeat("é", 5000)} {
			want := map[bool]string{true: "/pay", false: "/fallback"}[team == "pay"]
			err := sink.Send(t.Context(), []*event.Record{ofTeam(team)})
			if requests := server.Requests(); err != nil || requests[len(requests)-1].URL.Path != want {
				t.Errorf("%s, team %.20q: %v, or it did not go to %s", key, team, err, want)
			}
		}
	}
}

func TestATeamWithoutAUsableURLIsNamedAndItsRecordIsKept(t *testing.T) {
	for _, key := range []string{"slack", "teams", "webhook"} {
		dir := t.TempDir()
		writeURLs(t, dir, map[string]string{"typo": "hooks.example.com/hunter2hunter2"})
		for _, c := range []struct {
			dir, more, team, want string
			verdict               sinks.Verdict
		}{
			{dir, "", "new", "there is no URL in " + dir + "/new", sinks.Doubtful},
			{dir, "fallbackURL: 'http://127.0.0.1:1'", "typo", dir + "/typo: want an http", sinks.Doubtful},
			{dir + "/unmounted", "fallbackURL: 'http://127.0.0.1:1'", "pay", "is its Secret mounted?", sinks.Retry},
		} {
			sink := openForTeams(t, key, c.dir, c.more)
			err := sink.Send(t.Context(), []*event.Record{ofTeam(c.team)})
			if results, ok := err.(sinks.PerRecord); ok { //nolint:errorlint // as the pipeline finds it
				err = results[0]
			}
			payload, _ := sink.Render(ofTeam(c.team))
			if verdict, _ := sinks.Classify(err); verdict != c.verdict || !strings.Contains(fmt.Sprint(err), c.want) || strings.Contains(fmt.Sprint(err), "hunter2") || payload.Target != c.team {
				t.Errorf("%s: the target %q has %v, as %d; want %q", key, payload.Target, err, verdict, c.want)
			}
		}
	}
}

func TestANodesRecoveryReachesEachTeamsNewURLAfterAFailover(t *testing.T) {
	server, dir := sinktest.NewServer(t, nil), t.TempDir()
	writeURLs(t, dir, map[string]string{"pay": server.URL + "/old"})
	down := ofTeam("pay")
	down.Reason, down.Enrichment.Node = story.NodeNotReady, "node-a"
	first := openForTeams(t, "slack", dir, "")
	if err := first.Send(t.Context(), []*event.Record{down}); err != nil {
		t.Fatal(err)
	}
	var stored []checkpoint.Story
	for _, s := range first.(story.Teller).Book().Stored() {
		s.Places[0].URL, stored = "", append(stored, s)
	}

	writeURLs(t, dir, map[string]string{"pay": server.URL + "/new"})
	next, up := openForTeams(t, "slack", dir, ""), nodeRecovered()
	next.(story.Teller).Book().Resume(stored, nil, nil)
	if err := next.Send(t.Context(), []*event.Record{up}); err != nil || len(server.Requests()) != 2 || server.Requests()[1].URL.Path != "/new" {
		t.Errorf("%v, after %d requests", err, len(server.Requests()))
	}
}

func TestATeamThatIsDownKeepsANodesRecoveryFromNoOther(t *testing.T) {
	servers, dir := map[string]*sinktest.Server{}, t.TempDir()
	sink := openForTeams(t, "slack", dir, "")
	gone := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, team := range []string{"a", "b", "c"} {
		servers[team] = sinktest.NewServer(t, nil)
		writeURLs(t, dir, map[string]string{team: cmp.Or(map[string]string{"a": gone.URL}[team], servers[team].URL)})
		down := ofTeam(team)
		down.Reason, down.Enrichment.Node = story.NodeNotReady, "node-a"
		if err := sink.Send(t.Context(), []*event.Record{down}); err != nil {
			t.Fatal(err)
		}
	}
	gone.Close()
	for range 2 {
		if err := sink.Send(t.Context(), []*event.Record{nodeRecovered()}); !strings.Contains(fmt.Sprint(err), "at a: ") {
			t.Errorf("got %v", err)
		}
	}
	if b, c := len(servers["b"].Requests()), len(servers["c"].Requests()); b != 2 || c != 2 {
		t.Errorf("the others got %d and %d messages", b, c)
	}
}

func nodeRecovered() *event.Record {
	up := ofTeam("")
	up.Reason, up.Type, up.Source.Component = story.Recovered, "Normal", story.Component
	up.InvolvedObject.Kind, up.InvolvedObject.Namespace, up.InvolvedObject.Name = "Node", "", "node-a"
	return up
}
