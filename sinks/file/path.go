package file

import (
	"fmt"
	"strings"

	"event-exporter/event"
	"event-exporter/sinks"
)

// maxNameBytes is the limit of most file systems, less what rotation adds.
const maxNameBytes = 255 - len("-"+stampLayout)

// choosePath returns the path of r's file. It changes a name that is too long, or that rotation could take for a backup and delete.
func (s *folderSink) choosePath(r *event.Record) (string, error) {
	p := s.config.Path
	names, err := p.Names(r)
	if err != nil {
		return "", sinks.Reject(fmt.Errorf("path: %w", err))
	}
	for i, name := range names {
		names[i] = backupStamp.ReplaceAllString(event.Cut(name, maxNameBytes), "${1}_${2}")
	}
	return p.Folder + strings.Join(names, "/"), nil
}
