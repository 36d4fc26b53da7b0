package timeline_test

import (
	"testing"

	"event-exporter/internal/cli/history/timeline"
)

func TestANarrowWindowHasTheDetailsAndTheObjects(t *testing.T) {
	b := openRollout(t)
	for _, width := range []int{1000, 900, 601, 400} {
		b.resize(width, 700)
		if got := eval[int](b, "document.documentElement.scrollWidth"); got > width {
			t.Errorf("at %d px the page is %d px wide", width, got)
		}
		if details, facts := b.box("#details"), b.box("#details dl"); details.Height < 200 || (width <= 900 && facts.Bottom > details.Bottom) {
			t.Errorf("at %d px the details are at %+v, and their facts at %+v", width, details, facts)
		}
		for _, selector := range []string{".item .time", ".item .object", ".workload b", "#ticks span"} {
			b.wantWhole(selector)
		}
		if ticks := b.texts("#ticks span"); len(ticks) < 2 {
			t.Errorf("at %d px the axis has no scale: %q", width, ticks)
		}
		if item, message := b.box(".item"), b.box(".item .message"); message.Width < 250 || message.Bottom > item.Bottom {
			t.Errorf("at %d px an item is at %+v, and its message at %+v", width, item, message)
		}
	}
}

func TestRightToLeftTextIsInOrder(t *testing.T) {
	const first, middle, last = "החיבור", "db-1", "נכשל"
	page := timeline.New(timeline.Options{Since: at(0), Until: at(10)})
	r := podEvent("web", "Warning", "Failed", at(5))
	r.Message = first + " \u200e" + middle + "\u200f " + last + "!"
	add(t, page, r)
	b := open(t, page)
	b.hover(b.onChart("10:05", "Failed"))

	for _, selector := range []string{".item .message", "#details .message", "#tooltip > :last-child"} {
		b.wantTexts(selector, r.Message)
		lefts := eval[[]float64](b, `[%q, %q, %q, "!"].map(word => {
			const text = document.querySelector(%q).firstChild;
			const range = new Range();
			range.setStart(text, text.data.indexOf(word));
			range.setEnd(text, text.data.indexOf(word) + word.length);
			return range.getBoundingClientRect().left;
		})`, first, middle, last, selector)
		if lefts[0] <= lefts[1] || lefts[1] <= lefts[2] || lefts[2] <= lefts[3] {
			t.Errorf("the words of %s do not run from right to left: they start at %v", selector, lefts)
		}
	}
}
