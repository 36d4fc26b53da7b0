package slack

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/chat"
)

// maxText leaves room for markup within the 3,000 characters of a block.
const maxText = 2900

type (
	message struct {
		Channel string `json:"channel,omitempty"`
		// Text is only the notification if there are blocks.
		Text        string       `json:"text"`
		Blocks      []block      `json:"blocks,omitempty"`
		Attachments []attachment `json:"attachments,omitempty"`
		UnfurlLinks bool         `json:"unfurl_links"`
		UnfurlMedia bool         `json:"unfurl_media"`
	}
	block struct {
		Type     string   `json:"type"`
		Text     mrkdwn   `json:"text,omitzero"`
		Elements []mrkdwn `json:"elements,omitempty"`
	}
	mrkdwn struct {
		Type string `json:"type"`
		Text string `json:"text"`
		// Verbatim stops Slack from finding links and mentions in the text.
		Verbatim bool `json:"verbatim"`
	}
	attachment struct {
		Color  string  `json:"color,omitempty"`
		Title  string  `json:"title,omitempty"`
		Author string  `json:"author_name,omitempty"`
		Footer string  `json:"footer,omitempty"`
		Fields []field `json:"fields,omitempty"`
	}
	field struct {
		Title string `json:"title"`
		Value string `json:"value"`
		Short bool   `json:"short"`
	}
)

var (
	// escape is enough in a verbatim block, whose text can then be copied.
	escape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace
	// unmark keeps text from ending the bold or the code that it is put in.
	unmark = strings.NewReplacer("`", "'", "*", "∗").Replace
)

// inert is for the places that cannot be made verbatim.
func inert(s string) string { return chat.Unlink(escape(s)) }

func verbatim(text string) mrkdwn { return mrkdwn{Type: "mrkdwn", Text: text, Verbatim: true} }

func section(text string) block { return block{Type: "section", Text: verbatim(text)} }

func bold(s string) string { return "*" + escape(unmark(strings.TrimSpace(s))) + "*" }

// fit cuts escaped text to at most n bytes, and not inside an entity.
func fit(escaped string, n int) string {
	if len(escaped) <= n {
		return escaped
	}
	escaped = event.Cut(escaped, n-len("…"))
	if i := strings.LastIndexByte(escaped, '&'); i > strings.LastIndexByte(escaped, ';') && len(escaped)-i < len("&amp;") {
		escaped = escaped[:i]
	}
	return escaped + "…"
}

// code shows text as it is, without Slack's formatting.
func code(s string, n int) string {
	return "```" + fit(escape(strings.ReplaceAll(s, "`", "'")), n) + "```"
}

func (c *config) compose(channel string, records []*event.Record) ([]byte, error) {
	var m message
	if len(records) > 1 {
		m = c.digest(chat.Summarize(records))
	} else {
		var err error
		if m, err = c.lone(records[0]); err != nil {
			return nil, sinks.Reject(err)
		}
	}
	m.Channel = channel
	return chat.JSON(m)
}

func (c *config) lone(r *event.Record) (message, error) {
	f := filler{record: r}
	m := message{Text: f.fill("message", c.Message)}
	if strings.TrimSpace(m.Text) == "" {
		m = builtIn(r)
	}
	a := attachment{
		Color: strings.TrimSpace(f.fill("color", c.Color)), Title: f.fill("title", c.Title),
		Author: f.fill("author", c.Author), Footer: f.fill("footer", c.Footer),
	}
	for _, title := range slices.Sorted(maps.Keys(c.Fields)) {
		a.Fields = append(a.Fields, field{Title: title, Value: f.fill("fields."+title, c.Fields[title])})
	}
	if cmp.Or(a.Color, a.Title, a.Author, a.Footer) != "" || a.Fields != nil {
		m.Attachments = []attachment{a}
	}
	return m, f.err
}

func builtIn(r *event.Record) message {
	headline := chat.Headline(r)
	m := message{Text: inert(headline), Blocks: []block{section(bold(headline))}}
	if text := chat.Message(r); strings.TrimSpace(text) != "" {
		m.Text += "\n" + inert(chat.Shorten(text, 300))
		m.Blocks = append(m.Blocks, section(code(text, maxText)))
	}
	facts := block{Type: "context"}
	for _, fact := range chat.Facts(r) {
		facts.Elements = append(facts.Elements, verbatim(bold(fact.Name)+" "+escape(unmark(fact.Value))))
	}
	m.Blocks = append(m.Blocks, facts)
	return m
}

func (c *config) digest(d chat.Digest) message {
	m := message{Text: inert(d.Headline), Blocks: []block{section(bold(d.Headline))}}
	for _, group := range d.Groups {
		text := bold(group.Title)
		room := maxText - len(text)
		// A template that fails for one record must not cost the others their digest.
		if own, _ := chat.Fill(c.Message, group.Sample, inert); strings.TrimSpace(own) != "" {
			text += "\n" + fit(own, min(room, 1000))
		} else if sample := group.Message(); sample != "" {
			text += "\n" + code(sample, room)
		}
		m.Blocks = append(m.Blocks, section(text))
	}
	if d.Rest != "" {
		m.Blocks = append(m.Blocks, section(bold(d.Rest)))
	}
	return m
}

// A filler renders templates for one record, and keeps the first error.
type filler struct {
	record *event.Record
	err    error
}

func (f *filler) fill(key string, template tmpl.Text) string {
	text, err := chat.Fill(template, f.record, inert)
	if err != nil && f.err == nil {
		f.err = fmt.Errorf("%s: %w", key, err)
	}
	return text
}
