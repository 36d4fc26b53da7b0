package output

import (
	"errors"
	"strings"
	"time"
)

const offsetLayout = " -07:00"

// LocalTime formats t in local time. Today's date is left out.
func LocalTime(t time.Time) string {
	if t.Local().Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return t.Local().Format(time.TimeOnly)
	}
	return t.Local().Format(time.DateTime)
}

// A Zone names the local time of a table. If the clocks have changed between its rows, each has its own offset.
type Zone struct {
	name    string
	isMixed bool
}

// Add takes in the time of a row.
func (z *Zone) Add(t time.Time) {
	name, _ := t.Local().Zone()
	z.name, z.isMixed = name, z.isMixed || (z.name != "" && z.name != name)
}

// Title is that of the column of times.
func (z Zone) Title() string {
	switch {
	case z.isMixed:
		return "TIME (local)"
	case z.name != "":
		return "TIME (" + z.name + ")"
	}
	return "TIME"
}

// Format is [LocalTime] for a row.
func (z Zone) Format(t time.Time) string {
	if z.isMixed {
		return LocalTime(t) + t.Local().Format(offsetLayout)
	}
	return LocalTime(t)
}

// ParseTime reads RFC 3339, or a time as a table prints it, to the second, the minute or the day. One without an offset is in now's zone,
// and one without a date is the last such time.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if len(text) > 2 && text[2] == ':' {
		t, err := ParseTime(now.Format(time.DateOnly)+" "+text, now)
		if t.After(now) {
			return ParseTime(now.AddDate(0, 0, -1).Format(time.DateOnly)+" "+text, now)
		}
		return t, err
	}
	for _, clock := range []string{" 15:04:05", " 15:04", ""} {
		for _, offset := range []string{"", "Z07:00", offsetLayout} {
			if t, err := time.ParseInLocation(time.DateOnly+clock+offset, strings.Replace(text, "T", " ", 1), now.Location()); err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, errors.New(`want a duration such as 30m, or a time such as 15:04, "2026-01-02 15:04:05" or 2026-01-02T15:04:05Z`)
}
