package timeline_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"
)

// seen returns all that a reader sees of the view.
func (b *tab) seen() []string {
	b.t.Helper()
	controls := eval[[]string](b, `[...document.querySelectorAll("input")].map(e => e.value + " " + e.checked)`)
	return slices.Concat(controls, b.texts("#asked, #counts, #ticks span, .row, .item, #details, [aria-selected=true]"))
}

func (b *tab) wantSeen(when string, want []string) {
	b.t.Helper()
	if got := b.seen(); !slices.Equal(got, want) {
		b.t.Errorf("%s the page shows\n%q, want\n%q", when, got, want)
	}
}

func TestReloadAndACopiedLinkShowTheSameView(t *testing.T) {
	b := open(t, smallPage(t))
	b.drag(b.onChart("10:25", "Pulled"), b.onChart("10:50", "Pulled"))
	b.filter(`"checkout" of`)
	b.click("#local-time")
	b.clickAt(b.middle(".item", "Killing"))
	link := b.waitForAddress("event=")
	b.wantTexts("#details .reason", "Killing")
	view := b.seen()

	b.reload()
	b.wantSeen("after a reload", view)

	other := newTab(t, smallPage(t))
	other.follow(link)
	other.wantSeen("behind the link", view)
}

func TestBackAndForwardGoThroughTheViews(t *testing.T) {
	b := open(t, smallPage(t))
	views := [][]string{b.seen()}
	rest := func(address string) {
		t.Helper()
		b.waitForAddress(address)
		views = append(views, b.seen())
	}
	b.clickAt(b.middle(".item", "Killing"))
	rest("event=")
	b.click("#zoom-in")
	rest("from=")
	b.click("#warnings-only")
	rest("warnings=only")

	for i := len(views) - 2; i >= 0; i-- {
		b.step(-1)
		b.wantSeen("after Back", views[i])
	}
	b.step(3)
	b.wantSeen("after Forward", views[3])
}

func TestALinkFindsItsEventInANewPage(t *testing.T) {
	b := open(t, smallPage(t))
	b.clickAt(b.middle(".item", "Started"))
	link := b.waitForAddress("event=")

	longer := smallPage(t)
	add(t, longer, podEvent("ads", "Warning", "Failed", at(1)))
	b = newTab(t, longer)
	b.follow(link)
	b.wantTexts("#details .reason", "Started")
	b.wantTexts("#lost-link")

	b.follow("#event=gone")
	b.wantContains("#lost-link", "an Event that this page does not have")
	b.wantContains("#details", "Choose an Event")
}

func TestABadAddressCountsAsNotSet(t *testing.T) {
	b := open(t, smallPage(t))
	whole := b.seen()
	for _, fragment := range []string{
		"#%", "#&&==", "#from=NaN&to=Infinity", "#from=2026-01-02T10:30:00Z", "#from=2026-01-02T10:30:00Z&to=2026-01-02T10:10:00Z",
		"#from=-271821-04-20T00:00:00Z&to=%2B275760-09-13T00:00:00Z", "#__proto__=x&constructor=y&zone=Mars&warnings=no",
	} {
		b.follow(fragment)
		b.wantSeen("with "+fragment, whole)
	}

	const markup = `"(.*[\" <img src=x onerror=alert(1)>`
	b.follow("#filter=" + url.QueryEscape(markup+strings.Repeat("x", 10_000)))
	b.wantTexts("#no-match", "No Events match the filter.")
	if got := eval[string](b, `document.getElementById("filter").value`); !strings.HasPrefix(got, markup) || len(got) > 1000 {
		t.Errorf("the filter is %q", got)
	}
}
