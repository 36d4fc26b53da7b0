package checkpoint

import "time"

// Spool describes the leader's spool for operators. No position depends on it. It is zero if the spool is off.
type Spool struct {
	Bytes    int64 `json:"bytes"`
	MaxBytes int64 `json:"maxBytes"`
	// Oldest is the time from which the spool holds Events.
	Oldest time.Time `json:"oldest,omitzero"`
	// Errors counts the failures since the leader's process started. Error is the latest, until writing works again.
	Errors int64  `json:"errors"`
	Error  string `json:"error,omitempty"`
	// Copies counts the standbys whose copy is caught up. WhyNoCopy is set if the config wants copies, and there is none.
	Copies      int    `json:"copies"`
	WantsCopies bool   `json:"wantsCopies"`
	WhyNoCopy   string `json:"whyNoCopy,omitempty"`
}

// isNews reports whether the spool has changed in a way that should not wait for the next heartbeat.
func (s *Spool) isNews(saved *Spool) bool {
	return s != nil && (saved == nil || s.Copies != saved.Copies || (s.Error == "") != (saved.Error == "") || s.Oldest.IsZero() != saved.Oldest.IsZero())
}
