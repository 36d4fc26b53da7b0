// Package timeline_test opens the page of `history -o html` in headless Chromium, and uses it as a reader would.
package timeline_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/internal/cli/history/timeline"
	"event-exporter/internal/testutil/rig"
)

func TestRowsAreWorkloadsWithWarningsFirst(t *testing.T) {
	b := open(t, smallPage(t))
	b.wantTexts("h1", "namespace shop")
	b.wantContains("#asked", "2026-01-02 10:00:00 to 2026-01-02 11:00:00 UTC", "cluster eu", "s3://events")
	b.wantTexts("#counts li", "1 Warning", "4 Events", "5 occurrences", "3 workloads", "0 gaps")
	b.wantTexts(".workload b", "checkout", "cart", "payments")
	b.wantTexts(".row.warning small", "Deployment · shop")
	b.wantTexts(".lane", "BackOff", "Killing", "Pulled", "Started")
	b.wantTexts(".item .reason", "Pulled", "BackOff", "Killing", "Started")
}

func TestWarningsDifferByShape(t *testing.T) {
	b := open(t, smallPage(t))
	corner := func(p point) point { return point{p.X + 4, p.Y + 4} }
	for _, tick := range []string{"10:20", "10:30"} {
		if !b.painted(corner(b.onChart(tick, "BackOff"))) {
			t.Errorf("the Warning at %s lacks the corner of a triangle", tick)
		}
	}
	normal := b.onChart("10:45", "Killing")
	if !b.painted(point{normal.X + 2, normal.Y}) || b.painted(corner(normal)) {
		t.Error("the Normal Event is not a dot")
	}
}

func TestFilterNarrowsRowsAndList(t *testing.T) {
	b := open(t, smallPage(t))
	b.filter("CHECKOUT killing")
	b.wantTexts(".workload b", "checkout")
	b.wantTexts(".item .reason", "Killing")
	b.wantTexts("#in-view", "1 of 4 Events in view")
	b.wantContains("#details", "Choose an Event")

	b.filter("no such thing")
	b.wantTexts(".row")
	b.wantTexts("#no-match", "No Events match the filter.")

	b.filter("node-1")
	b.wantTexts("#in-view", "4 Events")
	b.click("#warnings-only")
	b.wantTexts(".lane", "BackOff")
	b.wantTexts(".item .reason", "BackOff")
}

func TestZoomNarrowsTheListAndResetRestoresIt(t *testing.T) {
	b := open(t, smallPage(t))
	wholeAxis := b.texts("#ticks span")
	wantThenReset := func(reasons ...string) {
		t.Helper()
		b.wantTexts(".item .reason", reasons...)
		b.click("#reset")
		b.wantTexts("#ticks span", wholeAxis...)
		b.wantTexts("#in-view", "4 Events")
	}

	b.drag(b.onChart("10:50", "Pulled"), b.onChart("10:40", "Pulled"))
	wantThenReset("Killing")

	b.wheel(b.onChart("10:55", "Pulled"), -1200)
	wantThenReset("Started")

	b.click("#zoom-in")
	wantThenReset("BackOff")

	b.click("#zoom-in")
	b.click("#later")
	wantThenReset("BackOff", "Killing")

	b.click("#zoom-in")
	b.click("#zoom-out")
	wantThenReset("Pulled", "BackOff", "Killing", "Started")

	b.filter("cart")
	b.click("#fit")
	b.filter("shop")
	wantThenReset("Pulled")
}

func TestChoosingAnEventShowsItsDetails(t *testing.T) {
	b := open(t, smallPage(t))
	b.clickAt(b.middle(".item", "Started"))
	b.wantTexts("#details .message", "the message of Started")

	mark := b.onChart("10:30", "BackOff")
	b.hover(mark)
	b.wantContains("#tooltip", "BackOff at 10:30:00")
	b.clickAt(mark)
	b.wantTexts("#details .message", "the message of BackOff")
	b.wantTexts(`.item[aria-selected="true"] .reason`, "BackOff")
	b.wantFact("Object", "Pod/checkout-7d9f-x2k4q")
	b.wantFact("Workload", "Deployment/checkout")
	b.wantFact("Node", "node-1")
	b.wantFact("Component", "kubelet")
	b.wantFact("Count", "2")
	b.wantFact("First", "2026-01-02 10:20:00 UTC")
	b.wantFact("Last", "2026-01-02 10:30:00 UTC")
}

func TestEarlierMessagesAreKept(t *testing.T) {
	page := timeline.New(timeline.Options{})
	first := podEvent("checkout", "Warning", "FailedCreate", at(1))
	second := recur(first, at(2))
	second.Message = "another message"
	add(t, page, first, second)

	b := open(t, page)
	b.filter("message of")
	b.wantTexts("#details .message", "another message", "the message of FailedCreate")
}

func TestKeyboardAloneReachesEverything(t *testing.T) {
	b := open(t, smallPage(t))
	b.press("+", "ArrowRight")
	b.wantTexts(".item .reason", "BackOff", "Killing")
	b.press("0", "/", "e", "-", "1")
	b.wantTexts("#in-view", "4 Events")
	if got := eval[string](b, "document.activeElement.value"); got != "e-1" {
		t.Errorf("typed %q into the filter, want e-1", got)
	}

	b.press(slices.Repeat([]string{"Tab"}, 10)...)
	b.press("ArrowDown")
	b.wantTexts("#details .reason", "Killing")
	b.press("Home")
	b.wantTexts("#details .reason", "Pulled")
}

func TestLocalTimeChangesEveryTime(t *testing.T) {
	b := open(t, smallPage(t))
	b.click("#local-time")
	b.wantContains("#asked", "2026-01-02 15:30:00 to 2026-01-02 16:30:00 UTC+05:30")
	b.wantContains("#ticks", "15:50")
	b.wantContains("#list", "15:50:00")
	b.wantFact("First", "2026-01-02 15:50:00 UTC+05:30")
}

func TestGapIsShadedOnlyInItsTimeAndCluster(t *testing.T) {
	page := smallPage(t)
	elsewhere := podEvent("search", "Normal", "Created", at(5))
	elsewhere.ClusterName = "us"
	add(t, page, elsewhere)
	page.AddGap(timeline.Gap{From: at(35), To: at(40), Cluster: "eu", Cause: "The exporter was away."})
	page.AddGap(timeline.Gap{From: at(50), Cause: "The archive ends here."})

	b := open(t, page)
	b.wantContains("#gaps", "2026-01-02 10:35:00 to 2026-01-02 10:40:00 UTC in eu", "The exporter was away.", "Since 2026-01-02 10:50:00")
	b.wantTexts(".workload .cluster", "eu", "eu", "eu", "us")
	justAfter := func(tick, lane string) point {
		p := b.onChart(tick, lane)
		return point{p.X + 20, p.Y}
	}
	for _, c := range []struct {
		tick, lane string
		shaded     bool
	}{
		{"10:30", "Pulled", false},
		{"10:35", "Pulled", true},
		{"10:40", "Pulled", false},
		{"10:35", "Created", false},
		{"10:55", "Created", true},
	} {
		if got := b.painted(justAfter(c.tick, c.lane)); got != c.shaded {
			t.Errorf("just after %s in the lane %s: shaded is %v", c.tick, c.lane, got)
		}
	}
	b.hover(justAfter("10:35", "Pulled"))
	b.wantContains("#tooltip", "The exporter was away.")
}

func TestAbsurdTimesDoNotFlattenTheAxis(t *testing.T) {
	page := smallPage(t)
	for _, year := range []int{1, 1970, 2015, 2099, 9999} {
		when := time.Date(year, time.June, 1, 0, 0, 0, 0, time.UTC)
		add(t, page, podEvent("clock", "Normal", when.Format("Year2006"), when))
	}
	b := open(t, page)
	b.wantContains("#ticks", "10:05", "10:55")
	b.wantContains("#strays", "5 Events")
	b.clickAt(b.middle(".item", "Year9999"))
	b.wantFact("Last", "9999-06-01 00:00:00 UTC")
	b.wantFact("Drawn at", "2026-01-02 11:00:00 UTC")
}

func TestLoneEventGetsAnAxis(t *testing.T) {
	for _, when := range []time.Time{at(7), {}, time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)} {
		page := timeline.New(timeline.Options{})
		add(t, page, podEvent("checkout", "Warning", "BackOff", when))
		b := open(t, page)
		b.click("#zoom-in")
		b.wantContains("#ticks", when.Add(-time.Second).Format(time.TimeOnly))
		b.wantTexts("#in-view", "1 Event")
	}
}

func TestEmptyPageSaysSo(t *testing.T) {
	page := timeline.New(timeline.Options{Since: at(0)})
	page.AddGap(timeline.Gap{To: at(30), Cause: "The archive starts here."})
	b := open(t, page)
	b.wantContains("#empty", "No Events were found.", "Some may be missing")
	b.wantContains("#gaps", "Until 2026-01-02 10:30:00 UTC", "The archive starts here.")
	b.wantTexts("#chart")
}

func TestHostileTextStaysTextInEveryField(t *testing.T) {
	const markup = `</script></title></style><!--<script>"'><img src=x onerror=alert(1)>&amp;{{.}}`
	const hostile = markup + "\u2028\u202e\u2066\x00\x1b\xff"
	const shown = markup + `\u2028\u202e\u2066\u0000\u001b` + "\ufffd"

	r := podEvent(hostile, hostile, hostile, at(5))
	r.ClusterName = hostile
	r.Message = hostile
	r.Source.Component = hostile
	r.InvolvedObject.Kind = hostile
	r.Namespace, r.InvolvedObject.Namespace = hostile, hostile
	r.InvolvedObject.FieldPath = hostile
	r.Enrichment = &event.Enrichment{Workload: event.Workload{Kind: hostile, Name: hostile}, Node: hostile}
	page := timeline.New(timeline.Options{Title: hostile, Source: hostile, Since: at(0), Until: at(10)})
	page.AddGap(timeline.Gap{From: at(1), To: at(2), Cluster: hostile, Namespace: hostile, Cause: hostile})
	page.SetCaveats(timeline.Caveats{Filters: []string{hostile}, Kept: []string{hostile}, Damage: []string{hostile}, Notes: []string{hostile}})
	add(t, page, r)

	b := open(t, page)
	b.click(".item")
	b.hover(b.onChart("10:05", "script"))
	for _, selector := range []string{"h1", ".workload b", ".lane", ".item .reason", ".item .message", "#details .message", "#details small", "#tooltip .reason"} {
		b.wantTexts(selector, shown)
	}
	b.wantTexts("#asked bdi", shown, shown)
	b.wantTexts("#gaps bdi", shown, shown, shown)
	b.wantTexts("#partial bdi, #notes bdi", shown, shown, shown, shown)
	for _, fact := range []string{"Node", "Component", "Field", "Namespace", "Cluster"} {
		b.wantFact(fact, shown)
	}
	if got := eval[string](b, "document.title"); got != shown+" (partial) · Event history" {
		t.Errorf("the title is %q", got)
	}
	if got := eval[int](b, `document.querySelectorAll("img, script").length`); got != 2 {
		t.Errorf("the page has %d images and scripts, want only its own data and script", got)
	}
}

func TestPolicyBlocksWhatIsNotThePagesOwn(t *testing.T) {
	b := open(t, smallPage(t))
	attempts := map[string]string{
		"connect-src":               `fetch("data:,").catch(() => {})`,
		"img-src":                   `new Image().src = "data:,"`,
		"style-src-attr":            `document.body.setAttribute("style", "color: red")`,
		"require-trusted-types-for": `try { document.body.innerHTML = "<p>" } catch {}`,
	}
	for want, attempt := range attempts {
		got := eval[string](b, "new Promise(done => { document.onsecuritypolicyviolation = v => done(v.effectiveDirective); %s })", attempt)
		if got != want {
			t.Errorf("%s broke the rule %s, want %s", attempt, got, want)
		}
	}
	if len(b.takeProblems()) == 0 {
		t.Error("the tab noticed no problem, so it would notice none in the other tests")
	}
}

func TestDarkModeRepaintsTheChart(t *testing.T) {
	b := open(t, smallPage(t))
	const chart = `document.getElementById("plot").toDataURL()`
	light := eval[string](b, chart)
	b.useDarkMode()
	rig.Eventually(t, "the chart to change its colors", func() bool { return eval[string](b, chart) != light })
}

func TestPrintHasTheEventsThatAreOutOfSight(t *testing.T) {
	b := openRollout(t)
	onScreen := len(b.texts(".item"))
	eval[any](b, `addEventListener("beforeprint", () => window.printed = document.querySelectorAll(".item").length)`)
	if pdf := b.capture("Page.printToPDF"); !bytes.HasPrefix(pdf, []byte("%PDF")) {
		t.Error("printing gave no PDF")
	}
	b.wantTexts("#in-view", eval[string](b, `window.printed + " Events"`))
	if got := len(b.texts(".item")); got != onScreen {
		t.Errorf("%d lines after printing, %d before", got, onScreen)
	}
}

func TestFiftyThousandEventsLoadAndRespond(t *testing.T) {
	b := newTab(t, largePage(t))
	timed := func(what string, step func()) {
		start := time.Now()
		step()
		eval[bool](b, "true")
		t.Logf("%s: %v", what, time.Since(start).Round(time.Millisecond))
	}

	timed("load", b.load)
	b.wantTexts("#in-view", "50,000 Events")
	if got := eval[int](b, `document.querySelectorAll("*").length`); got > 1000 {
		t.Errorf("the DOM has %d elements", got)
	}

	b.click(".item")
	timed("go to the last Event", func() { b.press("End") })
	b.wantContains("#details .message", "node-49999")
	b.wantContains(".workload b", "app999")

	timed("zoom", func() { b.press("+") })
	b.wantContains("#in-view", "of 50,000 Events in view")

	b.press("0", "/")
	timed("filter", func() { b.call("Input.insertText", params{"text": "app123"}, nil) })
	b.wantTexts("#in-view", "50 of 50,000 Events in view")
	b.wantTexts(".workload b", "app123")
}

func TestFailingRolloutIsPlainAtFirstSight(t *testing.T) {
	b := openRollout(t)
	b.wantTexts(".workload b", "checkout", "frontend", "payments", "redis", "sync-prices")
	b.wantContains(".row:first-child .lane.warning", "FailedScheduling", "Unhealthy", "BackOff")
	b.wantContains("#gaps", "05:55:29 to 2026-12-29 05:56:16 UTC", "no watch covered that time")
	b.wantContains("#details", "FailedScheduling", "Insufficient memory")
}
