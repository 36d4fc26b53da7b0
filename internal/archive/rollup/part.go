// Package rollup makes and reads a part of a roll-up: the records of some consecutive objects, arranged for questions.
//
// A part is one file of gzip members, and a [Part] that says what is in which. A question reads only a few members.
// The price is a second copy of every record.
//
// For counting, a part claims the Events that were created in its time, and keeps their sums. No two parts claim
// the same Event, so sums can be added. All other Events are the part's guests, which are listed one by one. If a claimed
// Event is a guest elsewhere, a reader finds it in the ledger, and takes it out of the sums.
package rollup

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"event-exporter/internal/occurrence"
)

// A Part describes one file.
type Part struct {
	// First and Last are the times of the records.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Blocks hold the records, by namespace and workload.
	Blocks []Block `json:"blocks"`

	Claim Claim `json:"claim"`
	// Guests holds marks.
	Guests Member `json:"guests"`
	// Sums has facets without the node, which makes them far fewer than those of NodeSums.
	Sums     Member `json:"sums"`
	NodeSums Member `json:"nodeSums"`
	// Ledger has a mark for each claimed Event, the latest first, because those are the ones that go on in the next part.
	Ledger []Page `json:"ledger"`
}

// A Member is a range of the file.
type Member struct {
	Offset   int    `json:"offset"`
	Length   int    `json:"length"`
	Checksum string `json:"sum"`
}

// End is the offset after the member.
func (m Member) End() int { return m.Offset + m.Length }

// Checksum guards against accidents only, so 64 bits are enough.
func Checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// A Block holds records, one a line.
type Block struct {
	Member
	// Bytes is the length of the lines.
	Bytes int `json:"bytes"`
	// Gaps marks a block that holds the records of gaps, and no others.
	Gaps bool `json:"gaps,omitempty"`
	// Namespaces has the first and the last.
	Namespaces [2]string `json:"namespaces"`
	Stems      Stems     `json:"stems"`
}

// MayHold reports whether the block can have a record in one of the namespaces about an object or an owner with a name,
// or with one made from it. No namespaces and an empty name leave the choice open. A gap concerns every question.
func (b Block) MayHold(namespaces []string, name string) bool {
	within := func(namespace string) bool { return b.Namespaces[0] <= namespace && namespace <= b.Namespaces[1] }
	return b.Gaps || ((len(namespaces) == 0 || slices.ContainsFunc(namespaces, within)) && (name == "" || b.Stems.mayHold(name)))
}

// A Claim is a time of one cluster, without its end.
type Claim struct {
	Cluster string            `json:"cluster"`
	From    occurrence.Second `json:"from"`
	To      occurrence.Second `json:"to"`
}

// Holds reports whether a moment is in the claim.
func (c Claim) Holds(s occurrence.Second) bool { return c.From <= s && s < c.To }

// A Page is a piece of the ledger.
type Page struct {
	Member
	// Latest is not before the origin of any Event on this or a later page.
	Latest occurrence.Second `json:"latest"`
}

// Members returns all of the part's members.
func (p *Part) Members() []Member {
	members := []Member{p.Guests, p.Sums, p.NodeSums}
	for _, b := range p.Blocks {
		members = append(members, b.Member)
	}
	for _, page := range p.Ledger {
		members = append(members, page.Member)
	}
	return members
}
