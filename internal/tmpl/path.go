package tmpl

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"
	"unicode"

	"event-exporter/event"
)

// maxValueBytes leaves room in a file's name for literal text, such as an extension.
const maxValueBytes = 200

// A Path is a fixed path, or a template that chooses a file below a fixed folder.
type Path struct {
	Text
	// Folder is the text before the first action, up to and including its last slash.
	Folder string
}

// UnmarshalText reads a path.
func (p *Path) UnmarshalText(source []byte) error {
	path := string(source)
	prefix, rest, _ := strings.Cut(path, "{{")
	switch {
	case strings.HasSuffix(path, "/"):
		return errors.New("names a folder; add the file's name")
	case strings.Contains(rest+"/", "/../"):
		return errors.New("must stay in the folder before the first {{; remove each .. after it")
	}
	p.Folder, _ = filepath.Split(prefix)
	return p.Text.UnmarshalText(source)
}

// Names returns the names that lead from the folder to r's file. None leads out of the folder.
func (p Path) Names(r *event.Record) ([]string, error) {
	path, err := p.Render(r, fileName)
	// Values that are harmless alone can combine with each other and with literal text, so whole names are checked too.
	names := strings.Split(strings.TrimPrefix(path, p.Folder), "/")
	for i, name := range names {
		if name == "" || name == "." || name == ".." {
			names[i] = "_"
		}
	}
	return names, err
}

// fileName keeps the output of an action within one name.
func fileName(value string) string {
	value = strings.Map(func(c rune) rune {
		if c == '/' || c == '\\' || unicode.In(c, unicode.Cc, unicode.Zl, unicode.Zp) {
			return '_'
		}
		return c
	}, value)
	return cmp.Or(event.Cut(value, maxValueBytes), "_")
}
