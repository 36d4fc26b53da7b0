package source

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// quiet is a watch that the server ends at its timeout, with no frame.
func quiet(request string) exchange { return cutAfter(request, time.Hour) }

func cutAfter(request string, d time.Duration) exchange {
	return exchange{request: request, code: http.StatusOK, lasts: d}
}

// Each check of the history finds the server at version 1000000.
func TestAQuietPositionIsRefreshedOnlyIfEverySignAgrees(t *testing.T) {
	for name, c := range map[string]struct {
		script []exchange
		want   string
	}{
		"a whole watch and a list with nothing new": {[]exchange{
			quiet("watch 10"), page("list", "1000009", "", "a@5"), stream("watch 1000000"),
		}, ""},
		"a watch that ends early proves nothing": {[]exchange{
			cutAfter("watch 10", 5*time.Second), stream("watch 10"),
		}, ""},
		"a watch that only the client ends proves nothing": {[]exchange{
			{request: "watch 10", code: http.StatusOK, silent: true}, stream("watch 10"),
		}, "behind"},
		"a list that fails proves nothing": {[]exchange{
			quiet("watch 10"), refused("list", 503, ""), stream("watch 10"),
		}, ""},
		"the list shows that the watch is behind": {[]exchange{
			quiet("watch 10"), page("list", "1000009", "", "a@11"), stream("watch 10", "ADDED a@11"),
		}, "behind a@11"},
		"an Event that a list has shown stays owed, though no later list shows it": {[]exchange{
			quiet("watch 10"), page("list", "1000009", "", "a@11"), quiet("watch 10"), stream("watch 10", "ADDED a@11", "DELETED a@12"),
		}, "behind behind a@11"},
		"a watch that stays behind is replaced by a list, which is a gap": {[]exchange{
			quiet("watch 10"), page("list", "1000009", "", "a@11"), quiet("watch 10"), quiet("watch 10"),
			page("list", "1000009", "", "a@11"), stream("watch 1000009"),
		}, "behind behind behind gap:compacted a@11"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if got, _, _ := play(t, at("10"), c.script...); strings.Join(got, " ") != c.want {
					t.Errorf("yielded %v; want %s", got, c.want)
				}
			})
		})
	}
}

func TestAQuietWatchEndsWithin45Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, times, _ := play(t, at("10"), quiet("watch 10"), page("list", "1000000", ""))
		if lasted := times[1].Sub(times[0]); lasted < 30*time.Second || lasted > 45*time.Second {
			t.Errorf("the watch lasted %s", lasted)
		}
	})
}

func TestAPositionIsRefreshedBehindAProxyThatCutsIdleConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const idleTimeout = 20 * time.Second
		play(t, at("10"), cutAfter("watch 10", idleTimeout), cutAfter("watch 10", idleTimeout), page("list", "1000000", ""), stream("watch 1000000"))
	})
}
