package timeline

import (
	"fmt"
	"slices"
)

// mostSentences is how many sentences of one kind the page shows. An archive can have thousands of damaged objects.
const mostSentences = 5

// Caveats are what a reader must know before taking the page for all that happened.
type Caveats struct {
	// Filters are the flags and arguments that left Events out, as they were typed.
	Filters []string
	// Kept has a sentence for each rule that records had to pass to be in the source, and Damage one for each part that could not be read.
	Kept, Damage []string
	// Notes are sentences about the source that do not make the page partial.
	Notes []string
}

// SetCaveats puts the caveats at the top of the page.
func (p *Page) SetCaveats(c Caveats) {
	c.Kept, c.Damage, c.Notes = firstFew(c.Kept), firstFew(c.Damage), firstFew(c.Notes)
	p.caveats = c
}

// IsPartial reports whether Events were left out for another reason than their time.
func (c Caveats) IsPartial() bool { return len(c.Filters)+len(c.Kept)+len(c.Damage) > 0 }

func firstFew(sentences []string) []string {
	if len(sentences) <= mostSentences {
		return sentences
	}
	return append(slices.Clone(sentences[:mostSentences]), fmt.Sprintf("And %s more.", withCommas(len(sentences)-mostSentences)))
}
