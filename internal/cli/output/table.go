package output

import (
	"strings"
	"unicode/utf8"
)

// maxColumnWidth keeps one long value from widening its column for all rows. The value is still printed whole.
const maxColumnWidth = 64

// A Table aligns rows. Its columns only ever widen, so rows can be printed as they come.
type Table struct {
	printer *Printer
	widths  []int
}

// Table starts a table.
func (p *Printer) Table() *Table { return &Table{printer: p} }

// Header makes a row of titles.
func Header(titles ...string) []Span {
	row := make([]Span, len(titles))
	for i, title := range titles {
		row[i] = Bold.Of(title)
	}
	return row
}

// Print widens the columns to fit the rows, and writes them.
func (t *Table) Print(rows ...[]Span) {
	for _, row := range rows {
		t.Fit(row)
	}
	for _, row := range rows {
		var line []Span
		for i, cell := range row {
			line = append(line, cell, Plain.Of(strings.Repeat(" ", max(t.widths[i]-width(cell), 0)+2)))
		}
		t.printer.Line(line...)
	}
}

// Fit widens the columns to fit a row, without printing the row.
func (t *Table) Fit(row []Span) {
	for i, cell := range row {
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		if w := width(cell); w <= maxColumnWidth {
			t.widths[i] = max(t.widths[i], w)
		}
	}
}

func width(cell Span) int { return utf8.RuneCountInString(Sanitize(cell.Text)) }
