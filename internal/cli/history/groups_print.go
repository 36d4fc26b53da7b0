package history

import (
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"event-exporter/internal/cli/output"
)

const (
	maxTextGroups = 50
	countColumn   = "count"
)

func (q *inquiry) writeGroups(ctx context.Context, source Source) error {
	rows, err := q.countGroups(ctx, source)
	if err != nil {
		return err
	}
	columns := q.GroupBy.Columns()
	switch q.Format {
	case "json":
		q.printGroupsAsJSON(columns, rows)
	case "csv":
		return q.printGroupsAsCSV(columns, rows)
	default:
		q.printGroupTable(columns, rows)
	}
	return nil
}

func (q *inquiry) printGroupTable(columns []string, rows []GroupRow) {
	if len(rows) == 0 {
		return
	}
	cells := [][]output.Span{output.Header(strings.ToUpper(countColumn))}
	for _, column := range columns {
		cells[0] = append(cells[0], output.Bold.Of(strings.ToUpper(strings.TrimPrefix(column, labelPrefix))))
	}
	shown, rest := rows[:min(len(rows), maxTextGroups)], 0
	for _, row := range shown {
		line := []output.Span{output.Plain.Of(strconv.Itoa(row.Occurrences))}
		for _, value := range row.Values {
			line = append(line, output.Plain.Of(cmp.Or(value, "-")))
		}
		cells = append(cells, line)
	}
	q.out.Table().Print(cells...)
	for _, row := range rows[len(shown):] {
		rest += row.Occurrences
	}
	if rest > 0 {
		q.out.Line(output.Dim.Of(fmt.Sprintf("Left out: %s with %s. -o csv and -o json have them all.",
			output.Count(len(rows)-len(shown), "smaller group"), output.Count(rest, "occurrence"))))
	}
}

// printGroupsAsJSON prints one object a line, as for records.
func (q *inquiry) printGroupsAsJSON(columns []string, rows []GroupRow) {
	for _, row := range rows {
		fields := map[string]any{countColumn: row.Occurrences}
		for i, column := range columns {
			fields[column] = row.Values[i]
		}
		text, _ := json.Marshal(fields) // texts and a number always encode
		q.out.RawJSON(string(text))
	}
}

func (q *inquiry) printGroupsAsCSV(columns []string, rows []GroupRow) error {
	out := csv.NewWriter(q.Stdout)
	write := func(values []string, count string) {
		cells := slices.Clone(values)
		for i, value := range values {
			cells[i] = textCell(value)
		}
		_ = out.Write(append(cells, count)) // Error reports it
	}
	write(columns, countColumn)
	for _, row := range rows {
		write(row.Values, strconv.Itoa(row.Occurrences))
	}
	out.Flush()
	return out.Error()
}

// formulaStart also looks after a semicolon, at which a spreadsheet splits cells in many countries.
var formulaStart = regexp.MustCompile(`(^|;)([\s\pZ"]*[=+\-@＝＋－＠])`)

// textCell keeps a spreadsheet from taking a value for a formula. Sanitize leaves no tab or line break.
func textCell(value string) string {
	return formulaStart.ReplaceAllString(output.Sanitize(value), "$1'$2")
}
