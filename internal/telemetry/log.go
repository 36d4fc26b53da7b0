package telemetry

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/go-logr/logr/funcr"
	"github.com/rs/zerolog"
	"golang.org/x/term"
	"k8s.io/klog/v2"
)

// NewLogger returns a logger that writes JSON lines to w, or plain text if format is "console". An unknown level means info.
// Control characters are always escaped, because a log line may quote an Event.
func NewLogger(w io.Writer, level, format string) zerolog.Logger {
	var out io.Writer = escapingWriter{zerolog.SyncWriter(w)}
	if format == "console" {
		out = zerolog.ConsoleWriter{Out: out, NoColor: !wantsColor(w), TimeFormat: time.TimeOnly, FormatPrepare: escapeMessage}
	}
	threshold, err := zerolog.ParseLevel(level)
	if err != nil || threshold == zerolog.NoLevel {
		threshold = zerolog.InfoLevel
	}
	return zerolog.New(out).Level(threshold).With().Timestamp().Logger()
}

// RouteKlog sends client-go's messages to log. They get the debug level, because client-go reports every retry.
// The verbose levels of client-go, which print requests, stay off.
func RouteKlog(log zerolog.Logger) {
	sink := funcr.New(func(_, entry string) {
		log.Debug().Str("klog", entry).Msg("client-go")
	}, funcr.Options{})
	klog.SetLoggerWithOptions(sink, klog.ContextualLogger(true))
}

func wantsColor(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == ""
}

// escapeMessage escapes the message, which is the only field that the console format prints without quotes.
func escapeMessage(fields map[string]any) error {
	if message, ok := fields[zerolog.MessageFieldName].(string); ok {
		fields[zerolog.MessageFieldName] = escape(message, unicode.IsControl)
	}
	return nil
}

// An escapingWriter escapes the control characters that JSON allows in a string
// but that a terminal would obey. Each write is a whole line.
type escapingWriter struct{ out io.Writer }

func (w escapingWriter) Write(line []byte) (int, error) {
	_, err := io.WriteString(w.out, escape(string(line), func(r rune) bool {
		return r > '~' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
	}))
	return len(line), err
}

func escape(s string, unsafe func(rune) bool) string {
	if !strings.ContainsFunc(s, unsafe) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if unsafe(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
