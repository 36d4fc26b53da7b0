package timeline_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"event-exporter/internal/cli/history/timeline"
	"event-exporter/internal/testutil/rig"
)

// A tab shows a page from a file, as its reader would open it.
type tab struct {
	*chromium
	url string
}

// open shows the page. The test fails if the page logs an error or asks for anything but its own file.
func open(t *testing.T, page *timeline.Page) *tab {
	t.Helper()
	b := newTab(t, page)
	b.load()
	return b
}

func newTab(t *testing.T, page *timeline.Page) *tab {
	t.Helper()
	var html bytes.Buffer
	must(t, page.Write(&html))
	return tabFor(t, html.String())
}

// openHistory shows the page that the command makes with some arguments.
func openHistory(t *testing.T, wantCode int, args ...string) *tab {
	t.Helper()
	result := rig.Run(t, append([]string{"history", "-o", "html"}, args...)...)
	if result.Code != wantCode {
		t.Fatalf("history exited with %d: %s", result.Code, result.Stderr)
	}
	b := tabFor(t, result.Stdout)
	b.load()
	return b
}

func tabFor(t *testing.T, html string) *tab {
	t.Helper()
	path := rig.WriteFile(t, rig.TempDir(t), "timeline.html", html)

	b := &tab{chromium: startChromium(t), url: "file://" + path}
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		b.call(domain+".enable", nil, nil)
	}
	b.call("Page.setLifecycleEventsEnabled", params{"enabled": true}, nil)
	b.moveTo("Asia/Kolkata")
	b.resize(1360, 920)
	t.Cleanup(func() {
		for _, problem := range b.takeProblems() {
			t.Error(problem)
		}
	})
	return b
}

func (b *tab) load() {
	b.t.Helper()
	b.follow("")
}

// follow opens the page anew, as a link does that ends in a fragment such as #filter=web.
func (b *tab) follow(fragment string) {
	b.t.Helper()
	b.navigate("Page.navigate", params{"url": "about:blank"})
	b.navigate("Page.navigate", params{"url": b.url + fragment})
}

func (b *tab) reload() {
	b.t.Helper()
	b.navigate("Page.reload", nil)
}

func (b *tab) navigate(method string, arguments params) {
	b.t.Helper()
	for _, problem := range b.takeProblems() {
		b.t.Error(problem)
	}
	var started struct{ LoaderID string }
	b.call(method, arguments, &started)
	b.waitForLoad(started.LoaderID)
}

// waitForAddress waits until the address has a text, and returns its fragment.
func (b *tab) waitForAddress(part string) (fragment string) {
	b.t.Helper()
	rig.Eventually(b.t, "the address to have "+part, func() bool {
		fragment = eval[string](b, "location.hash")
		return strings.Contains(fragment, part)
	})
	return fragment
}

// step goes back or forward in the tab's history.
func (b *tab) step(steps int) {
	b.t.Helper()
	eval[any](b, `new Promise(done => { addEventListener("popstate", () => done(), {once: true}); history.go(%d) })`, steps)
}

func (b *tab) moveTo(zone string) {
	b.t.Helper()
	b.call("Emulation.setTimezoneOverride", params{"timezoneId": zone}, nil)
}

// takeProblems returns the errors and requests so far, and forgets them.
func (b *tab) takeProblems() []string {
	var problems []string
	for _, notice := range b.notices {
		switch notice.Method {
		case "Network.requestWillBeSent":
			var sent struct{ Request struct{ URL string } }
			must(b.t, json.Unmarshal(notice.Params, &sent))
			if sent.Request.URL != b.url {
				problems = append(problems, "the page requested "+sent.Request.URL)
			}
		case "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded", "Page.javascriptDialogOpening":
			problems = append(problems, fmt.Sprintf("%s: %s", notice.Method, notice.Params))
		}
	}
	b.notices = nil
	return problems
}

// eval waits until the page has rendered, and returns the value of a JavaScript expression or block.
func eval[T any](b *tab, format string, args ...any) T {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	const afterTwoFrames = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done))).then(() => %s)"
	var reply struct {
		Result           struct{ Value T }
		ExceptionDetails json.RawMessage
	}
	b.call("Runtime.evaluate", params{"expression": fmt.Sprintf(afterTwoFrames, expression), "awaitPromise": true, "returnByValue": true}, &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

// texts returns the text of each visible element that matches the selector.
func (b *tab) texts(selector string) []string {
	b.t.Helper()
	return eval[[]string](b, "[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.textContent)", selector)
}

func (b *tab) wantTexts(selector string, want ...string) {
	b.t.Helper()
	if got := b.texts(selector); !slices.Equal(got, want) {
		b.t.Errorf("%s shows %q, want %q", selector, got, want)
	}
}

func (b *tab) wantContains(selector string, parts ...string) {
	b.t.Helper()
	got := strings.Join(b.texts(selector), "\n")
	for _, part := range parts {
		if !strings.Contains(got, part) {
			b.t.Errorf("%s shows %q, which lacks %q", selector, got, part)
		}
	}
}

// wantFact checks one line of the details.
func (b *tab) wantFact(name, want string) {
	b.t.Helper()
	i := slices.Index(b.texts("#details dt"), name)
	if i < 0 {
		b.t.Fatalf("the details lack %q: %q", name, b.texts("#details"))
	}
	if got := b.texts("#details dd")[i]; got != want {
		b.t.Errorf("%s is %q, want %q", name, got, want)
	}
}

// A point is a place in the window.
type point struct{ X, Y float64 }

// middle returns the middle of the first element that matches the selector and contains the text.
func (b *tab) middle(selector, text string) point {
	b.t.Helper()
	return eval[point](b, `{
		const box = [...document.querySelectorAll(%q)].find(e => e.textContent.includes(%q)).getBoundingClientRect();
		return {X: box.x + box.width / 2, Y: box.y + box.height / 2};
	}`, selector, text)
}

// A box is a rectangle in the window.
type box struct{ Left, Top, Right, Bottom, Width, Height float64 }

// box returns the place of the first element that matches the selector.
func (b *tab) box(selector string) box {
	b.t.Helper()
	return eval[box](b, "document.querySelector(%q).getBoundingClientRect().toJSON()", selector)
}

// wantWhole checks that an element matches the selector, and that neither its own edge nor its parent's cuts any such element.
func (b *tab) wantWhole(selector string) {
	b.t.Helper()
	cut := eval[[]string](b, `[...document.querySelectorAll(%q)].filter(e => {
		const [own, parent] = [e, e.parentElement].map(node => node.getBoundingClientRect());
		return own.width === 0 || e.scrollWidth > e.clientWidth || own.left < parent.left - 1 || own.right > parent.right + 1;
	}).map(e => e.textContent)`, selector)
	if len(cut) > 0 || len(b.texts(selector)) == 0 {
		b.t.Errorf("%s is missing or cut: %q", selector, cut)
	}
}

// onChart returns the point below a label of the axis, in the lane that has the given label.
func (b *tab) onChart(tick, lane string) point {
	b.t.Helper()
	return point{X: b.middle("#ticks span", tick).X, Y: b.middle(".lane", lane).Y}
}

// painted reports whether the chart has paint at a point.
func (b *tab) painted(p point) bool {
	b.t.Helper()
	return eval[bool](b, `{
		const plot = document.getElementById("plot");
		const box = plot.getBoundingClientRect();
		const pen = new OffscreenCanvas(1, 1).getContext("2d");
		pen.drawImage(plot, -Math.round(%f - box.x), -Math.round(%f - box.y));
		return pen.getImageData(0, 0, 1, 1).data[3] > 0;
	}`, p.X, p.Y)
}

func (b *tab) mouse(action string, p point) {
	b.t.Helper()
	b.call("Input.dispatchMouseEvent", params{"type": action, "x": p.X, "y": p.Y, "button": "left", "clickCount": 1}, nil)
}

func (b *tab) hover(p point) {
	b.t.Helper()
	b.call("Input.dispatchMouseEvent", params{"type": "mouseMoved", "x": p.X, "y": p.Y}, nil)
}

func (b *tab) drag(from, to point) {
	b.t.Helper()
	b.mouse("mousePressed", from)
	b.mouse("mouseMoved", to)
	b.mouse("mouseReleased", to)
}

func (b *tab) clickAt(p point) {
	b.t.Helper()
	b.drag(p, p)
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.clickAt(b.middle(selector, ""))
}

func (b *tab) wheel(p point, distance float64) {
	b.t.Helper()
	b.call("Input.dispatchMouseEvent", params{"type": "mouseWheel", "x": p.X, "y": p.Y, "deltaX": 0, "deltaY": distance}, nil)
}

func (b *tab) press(keys ...string) {
	b.t.Helper()
	for _, key := range keys {
		down := params{"type": "keyDown", "key": key}
		if len(key) == 1 {
			down["text"] = key
		}
		b.call("Input.dispatchKeyEvent", down, nil)
		b.call("Input.dispatchKeyEvent", params{"type": "keyUp", "key": key}, nil)
	}
}

// filter replaces the text of the filter.
func (b *tab) filter(text string) {
	b.t.Helper()
	b.click("#filter")
	eval[any](b, `document.getElementById("filter").select()`)
	b.call("Input.insertText", params{"text": text}, nil)
}

func (b *tab) resize(width, height int) {
	b.t.Helper()
	b.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

func (b *tab) useDarkMode() {
	b.t.Helper()
	b.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": "dark"}}}, nil)
}

// capture returns the picture that Page.captureScreenshot makes, or the document of Page.printToPDF.
func (b *tab) capture(method string) []byte {
	b.t.Helper()
	eval[bool](b, "true")
	var reply struct{ Data []byte }
	b.call(method, nil, &reply)
	return reply.Data
}
