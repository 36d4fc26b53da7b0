package timeline

import "fmt"

// The limits of one page, which keep it small enough for a browser.
const (
	MaxEvents   = 200_000
	MaxVersions = 1_000_000
	// MaxTextBytes counts each distinct name and message once.
	MaxTextBytes = 64 << 20
)

// What each thing takes in memory, with its place in the maps and in what Write builds. A test holds these against the real heap.
const (
	entryBytes    = 184
	markBytes     = 32
	textBytes     = 80
	linkBytes     = 64
	workloadBytes = 160
	// gapBytes includes the caller's own copy.
	gapBytes = 1000
)

// A LimitError says that the Events do not fit into one page.
type LimitError struct{ error }

// ExpectGaps keeps room for the gaps that the caller holds, and will add. It fails as Add does.
func (p *Page) ExpectGaps(n int) error {
	p.expectedGaps = n
	return p.checkLimits()
}

func (p *Page) heldBytes() int {
	texts := len(p.texts.strings)*textBytes + p.texts.bytes + p.texts.bytes/8 // the allocator rounds sizes up
	owners := len(p.owners.above)*linkBytes + p.owners.workloads*workloadBytes
	return len(p.entries)*entryBytes + p.markRoom*markBytes + texts + owners + p.expectedGaps*gapBytes
}

func (p *Page) checkLimits() error {
	const tooMuch = "an HTML page holds at most %d %s"
	switch limit := p.options.MaxHeldBytes; {
	case len(p.entries) > MaxEvents:
		return LimitError{fmt.Errorf(tooMuch, MaxEvents, "Events")}
	case p.versions > MaxVersions:
		return LimitError{fmt.Errorf(tooMuch, MaxVersions, "versions of Events")}
	case p.texts.bytes > MaxTextBytes:
		return LimitError{fmt.Errorf(tooMuch, MaxTextBytes>>20, "MiB of names and messages")}
	case limit > 0 && p.heldBytes() > limit:
		found := fmt.Sprintf("%d Events", len(p.entries))
		if p.expectedGaps > 0 {
			found += fmt.Sprintf(" and %d %s", p.expectedGaps, plural(p.expectedGaps, "gap"))
		}
		return LimitError{fmt.Errorf("the first %s found already fill the limit of %d MiB of memory", found, limit>>20)}
	}
	return nil
}
