package dedupe

import (
	"slices"
	"strings"
	"unicode/utf8"

	"event-exporter/event"
)

// maxKeyBytes has room for a namespace and the longest name that a controller gives an Event.
const maxKeyBytes = 400

// StorableKey reports whether a key is short, and survives JSON. Whoever creates an Event chooses its key.
func StorableKey(key string) bool { return floor(key) == key }

// Storable returns the position with no range that ends at a key which cannot be stored.
// The few keys around such a key take the lower of two marks, which may repeat their records but loses none.
func (p Position) Storable() Position {
	p = p.Settle()
	if !slices.ContainsFunc(p.Ranges, func(r Range) bool { return !StorableKey(r.Through) }) {
		return p
	}
	var ends []string
	for _, r := range p.Ranges {
		ends = append(ends, strings.Clone(floor(r.Through)))
		if !StorableKey(r.Through) {
			ends = append(ends, ceiling(r.Through))
		}
	}
	after := ""
	p.Ranges = makeRanges(nil, ends, func(through string) Mark {
		lowest := p.markFor(through)
		for _, r := range p.Ranges {
			if mark := p.markFor(r.Through); after < r.Through && r.Through < through && Compare(mark.Version, lowest.Version) < 0 {
				lowest = mark
			}
		}
		after = through
		return lowest
	})
	return p
}

// Brief returns a storable position without its witnesses, for storing beside an earlier position that has its own.
func (p Position) Brief() Position {
	p.Witness, p.Anchor, p.SkipExisting = Witness{}, nil, false
	return p.Storable()
}

// floor is a storable key that sorts just before the given one, or is the same.
func floor(key string) string {
	key = event.Cut(key, maxKeyBytes)
	if invalid := strings.IndexRune(key, utf8.RuneError); invalid >= 0 {
		return key[:invalid] + "~" // which sorts before any byte that is not ASCII
	}
	return key
}

// ceiling is a storable key that sorts after the given one. Every key has a byte that can be raised: its slash.
func ceiling(key string) string {
	key = floor(key)
	last := strings.LastIndexFunc(key, func(c rune) bool { return c < '~' })
	return key[:last] + string(key[last]+1)
}
