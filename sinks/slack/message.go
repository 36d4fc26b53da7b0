package slack

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/story"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/chat"
)

const (
	// maxText leaves room for markup within the 3,000 characters of a block.
	maxText = 2900
	// maxPlainSample keeps the text of a usual digest within the 5,000 characters that Rocket.Chat takes.
	maxPlainSample = 300
)

type (
	message struct {
		Channel string `json:"channel,omitempty"`
		Thread  string `json:"thread_ts,omitempty"`
		// Broadcast shows a reply in the channel too.
		Broadcast bool `json:"reply_broadcast,omitempty"`
		// If there are blocks, Slack uses Text only for the notification. Mattermost and Rocket.Chat show only Text.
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
	// escape is enough in a verbatim block. It adds no zero-width spaces, so the text can be copied.
	escape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace
	// replaceMarkup keeps text from closing the bold or code span that surrounds it.
	replaceMarkup = strings.NewReplacer("`", "'", "*", "∗").Replace
)

// escapeWithLinks also breaks links. It is for the fields that cannot be made verbatim.
func escapeWithLinks(s string) string { return chat.BreakLinks(escape(s)) }

func verbatim(text string) mrkdwn { return mrkdwn{Type: "mrkdwn", Text: text, Verbatim: true} }

func section(text string) block { return block{Type: "section", Text: verbatim(text)} }

func bold(s string) string { return "*" + escape(replaceMarkup(strings.TrimSpace(s))) + "*" }

// shorten cuts escaped text to at most n bytes, and never inside an entity such as &amp;.
func shorten(escaped string, n int) string {
	if len(escaped) <= n {
		return escaped
	}
	escaped = event.Cut(escaped, n-len("…"))
	lastAmpersand := strings.LastIndexByte(escaped, '&')
	endsInEntity := lastAmpersand > strings.LastIndexByte(escaped, ';') && len(escaped)-lastAmpersand < len("&amp;")
	if endsInEntity {
		escaped = escaped[:lastAmpersand]
	}
	return escaped + "…"
}

// code shows text as it is, without Slack's formatting.
func code(s string, n int) string {
	return "```" + shorten(escape(strings.ReplaceAll(s, "`", "'")), n) + "```"
}

// compose returns the JSON of a digest, or of the message for a single record.
func (c *config) compose(to destination, records []*event.Record, about chat.Context) ([]byte, error) {
	var m message
	var err error
	if r, lead, isLone := about.Lone(records); isLone && (len(records) == 1 || c.Message.IsZero()) {
		m, err = c.single(r, lead, about.Late)
	} else {
		m = c.digest(about.Summarize(records), about.Late)
	}
	if err != nil {
		return nil, sinks.Reject(err)
	}
	m.Channel, m.Thread, m.Broadcast = to.channel, to.thread, to.thread != "" && slices.ContainsFunc(records, concernsChannel)
	return chat.JSON(m)
}

// concernsChannel includes a node's death, because any tenant's Event about a pod can have started the node's thread.
func concernsChannel(r *event.Record) bool {
	return story.IsRecovery(r) || (r.Reason == story.NodeNotReady && r.InvolvedObject.Kind == story.Node)
}

func (c *config) single(r *event.Record, lead chat.Lead, late string) (message, error) {
	var firstErr error
	fill := func(key string, template tmpl.Text) string {
		text, err := chat.Fill(template, r, escapeWithLinks)
		if err != nil && firstErr == nil {
			firstErr = fmt.Errorf("%s: %w", key, err)
		}
		return text
	}
	m := message{Text: fill("message", c.Message)}
	if strings.TrimSpace(m.Text) == "" {
		m = builtIn(r, lead, late)
	} else if lead.Links != nil {
		m.Text += "\n" + links(lead.Links)
	}
	a := attachment{
		Color: strings.TrimSpace(fill("color", c.Color)), Title: fill("title", c.Title),
		Author: fill("author", c.Author), Footer: fill("footer", c.Footer),
	}
	for _, title := range slices.Sorted(maps.Keys(c.Fields)) {
		a.Fields = append(a.Fields, field{Title: title, Value: fill("fields."+title, c.Fields[title])})
	}
	if cmp.Or(a.Color, a.Title, a.Author, a.Footer) != "" || a.Fields != nil {
		m.Attachments = []attachment{a}
	}
	return m, firstErr
}

// newMessage starts a built-in message.
func newMessage(headline, late string) message {
	m := message{Text: escapeWithLinks(headline), Blocks: []block{section(bold(headline))}}
	if late != "" {
		m.Text += "\n" + late
		m.Blocks = append(m.Blocks, section(late))
	}
	return m
}

func links(all []chat.Link) string {
	texts := make([]string, len(all))
	for i, link := range all {
		texts[i] = "<" + escape(link.URL) + "|" + escape(link.Title) + ">"
	}
	return strings.Join(texts, " · ")
}

// addLead adds one block at most, because a message may have only 50.
func (m *message) addLead(lead chat.Lead) {
	var lines []string
	for _, note := range lead.Notes {
		m.Text += "\n" + escapeWithLinks(note)
		lines = append(lines, escape(replaceMarkup(note)))
	}
	if lead.Command != "" {
		m.Text += "\n`" + lead.Command + "`"
		lines = append(lines, "`"+lead.Command+"`")
	}
	text := shorten(strings.Join(lines, "\n"), maxText)
	for n := len(lead.Links); n > 0; n-- {
		if linked := "\n" + links(lead.Links[:n]); len(text)+len(linked) <= maxText {
			m.Text, text = m.Text+linked, text+linked
			break
		}
	}
	if text != "" {
		m.Blocks = append(m.Blocks, section(strings.TrimPrefix(text, "\n")))
	}
}

func builtIn(r *event.Record, lead chat.Lead, late string) message {
	m := newMessage(chat.Headline(r), late)
	if text := chat.Message(r); strings.TrimSpace(text) != "" {
		m.Text += "\n" + shorten(escapeWithLinks(text), maxText)
		m.Blocks = append(m.Blocks, section(code(text, maxText)))
	}
	m.addLead(lead)
	facts := block{Type: "context"}
	var plainFacts []string
	for _, fact := range chat.Facts(r) {
		plainFacts = append(plainFacts, fact.Name+": "+fact.Value)
		facts.Elements = append(facts.Elements, verbatim(bold(fact.Name)+" "+escape(replaceMarkup(fact.Value))))
	}
	m.Text += "\n" + escapeWithLinks(strings.Join(plainFacts, ", "))
	m.Blocks = append(m.Blocks, facts)
	return m
}

func (c *config) digest(d chat.Digest, late string) message {
	m := newMessage(d.Headline, late)
	for _, group := range d.Groups {
		text := bold(group.Title)
		room := maxText - len(text)
		m.Text += "\n" + escapeWithLinks(group.Title)
		// If the template fails, the built-in text is used, so that one record cannot fail the whole digest.
		if custom, _ := chat.Fill(c.Message, group.Sample, escapeWithLinks); strings.TrimSpace(custom) != "" {
			text += "\n" + shorten(custom, min(room, 1000))
			m.Text += "\n" + shorten(custom, maxPlainSample)
		} else if sample := group.Message(); sample != "" {
			text += "\n" + code(sample, room)
			m.Text += "\n" + shorten(escapeWithLinks(sample), maxPlainSample)
		}
		m.Text += "\n" + escapeWithLinks(group.Details)
		m.Blocks = append(m.Blocks, section(text), block{Type: "context", Elements: []mrkdwn{verbatim(escape(replaceMarkup(group.Details)))}})
		m.addLead(group.Lead)
	}
	if d.Rest != "" {
		m.Text += "\n" + escapeWithLinks(d.Rest)
		m.Blocks = append(m.Blocks, section(bold(d.Rest)))
	}
	return m
}
