package history

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"event-exporter/internal/cli/output"
)

// writeCounts is --group-by as an answer.
func (q *inquiry) writeCounts(ctx context.Context, source Source) error {
	rows, err := q.countGroups(ctx, source)
	if err != nil {
		return err
	}
	sumUp := func(rows []GroupRow) string {
		total := 0
		for _, row := range rows {
			total += row.Occurrences
		}
		return fmt.Sprintf("%s in %s.", output.Count(total, "occurrence"), output.Count(len(rows), "group"))
	}
	a := q.beginAnswer(source)
	a.line(sumUp(rows) + " The columns are: " + countColumn + " " + strings.Join(q.GroupBy.Columns(), " "))
	section(a, a.room, rows, nil, func(row GroupRow) string {
		words := []string{strconv.Itoa(row.Occurrences)}
		for _, value := range row.Values {
			words = append(words, word(value))
		}
		return strings.Join(words, " ")
	}, sumUp)
	return nil
}
