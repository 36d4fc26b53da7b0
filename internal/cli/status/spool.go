package status

import (
	"fmt"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/internal/cli/output"
)

// DescribeSpool describes the leader's spool in one line. Trouble says that a sink's backlog is not safe in it.
func DescribeSpool(s *checkpoint.Spool, now time.Time) (text string, trouble bool) {
	if s.MaxBytes == 0 {
		return "off, so a sink's outage of a few minutes can leave a gap; set spool.dir", true
	}
	text = fmt.Sprintf("%s of %s", size(s.Bytes), size(s.MaxBytes))
	if !s.Oldest.IsZero() {
		text += ", reaches back " + output.Duration(now.Sub(s.Oldest))
	}
	text += ", " + output.Count(int(s.Errors), "error")
	switch {
	case s.Copies > 0:
		text += ", copied to " + output.Count(s.Copies, "standby")
	case s.WantsCopies:
		text += "; no copy, so a rollout can erase it: " + s.WhyNoCopy
	default:
		text += ", replication off"
	}
	if s.Error != "" {
		text += "; cannot be written: " + s.Error
	}
	return text, s.Error != "" || (s.WantsCopies && s.Copies == 0)
}

func size(bytes int64) string {
	if bytes < 10<<20 {
		return fmt.Sprintf("%d KiB", (bytes+1023)>>10)
	}
	return fmt.Sprintf("%d MiB", bytes>>20)
}
