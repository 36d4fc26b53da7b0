package teams

import (
	"strings"

	"event-exporter/event"
	"event-exporter/internal/story"
	"event-exporter/sinks/internal/chat"
)

type (
	message struct {
		Type        string        `json:"type"`
		Summary     string        `json:"summary"`
		Attachments [1]attachment `json:"attachments"`
	}
	attachment struct {
		ContentType string `json:"contentType"`
		Content     card   `json:"content"`
	}
	card struct {
		Schema  string            `json:"$schema"`
		Type    string            `json:"type"`
		Version string            `json:"version"`
		MSTeams map[string]string `json:"msteams"`
		Body    []paragraph       `json:"body"`
	}
	// A paragraph is a RichTextBlock. Unlike a TextBlock or a FactSet, it does not interpret Markdown.
	paragraph struct {
		Type    string    `json:"type"`
		Spacing string    `json:"spacing,omitempty"`
		Inlines []textRun `json:"inlines"`
	}
	textRun struct {
		Type     string `json:"type"`
		Text     string `json:"text"`
		Weight   string `json:"weight,omitempty"`
		Size     string `json:"size,omitempty"`
		Color    string `json:"color,omitempty"`
		FontType string `json:"fontType,omitempty"`
		Action   action `json:"selectAction,omitzero"`
	}
	action struct {
		Type string `json:"type"`
		URL  string `json:"url"`
	}
)

func newParagraph(spacing string, runs ...textRun) paragraph {
	for i := range runs {
		runs[i].Type = "TextRun"
		runs[i].Text = chat.BreakLinks(runs[i].Text)
	}
	return paragraph{Type: "RichTextBlock", Spacing: spacing, Inlines: runs}
}

func newMessage(headline, color, late string, rest []paragraph) message {
	head := []paragraph{newParagraph("", textRun{Text: headline, Weight: "Bolder", Size: "Medium", Color: color})}
	if late != "" {
		head = append(head, newParagraph("None", textRun{Text: late}))
	}
	return message{Type: "message", Summary: chat.BreakLinks(headline), Attachments: [1]attachment{{
		ContentType: "application/vnd.microsoft.card.adaptive",
		Content: card{
			Schema: "http://adaptivecards.io/schemas/adaptive-card.json", Type: "AdaptiveCard", Version: "1.2",
			MSTeams: map[string]string{"width": "Full"}, Body: append(head, rest...),
		},
	}}}
}

func leadParagraphs(lead chat.Lead) (body []paragraph) {
	for _, note := range lead.Notes {
		body = append(body, newParagraph("Small", textRun{Text: note}))
	}
	if lead.Command != "" {
		// The command holds only plain names, and a zero-width space would spoil it.
		body = append(body, paragraph{Type: "RichTextBlock", Spacing: "Small", Inlines: []textRun{{Type: "TextRun", Text: lead.Command, FontType: "Monospace"}}})
	}
	var links []textRun
	for _, link := range lead.Links {
		links = append(links, textRun{Text: link.Title, Action: action{"Action.OpenUrl", link.URL}}, textRun{Text: " "})
	}
	if links != nil {
		body = append(body, newParagraph("Small", links...))
	}
	return body
}

func singleCard(r *event.Record, lead chat.Lead, late string) message {
	var body []paragraph
	if text := chat.Message(r); strings.TrimSpace(text) != "" {
		body = append(body, newParagraph("", textRun{Text: text, FontType: "Monospace"}))
	}
	body = append(body, leadParagraphs(lead)...)
	spacing := ""
	for _, fact := range chat.Facts(r) {
		body = append(body, newParagraph(spacing, textRun{Text: fact.Name + ": ", Weight: "Bolder"}, textRun{Text: fact.Value}))
		spacing = "None"
	}
	color := ""
	if chat.IsTrouble(r) {
		color = "Attention"
	} else if story.IsRecovery(r) {
		color = "Good"
	}
	return newMessage(chat.Headline(r), color, late, body)
}

func digestCard(d chat.Digest, late string) message {
	var body []paragraph
	for _, group := range d.Groups {
		body = append(body, newParagraph("", textRun{Text: group.Title, Weight: "Bolder"}))
		if sample := group.Message(); sample != "" {
			body = append(body, newParagraph("None", textRun{Text: sample, FontType: "Monospace"}))
		}
		body = append(body, newParagraph("None", textRun{Text: group.Details, Size: "Small"}))
		body = append(body, leadParagraphs(group.Lead)...)
	}
	if d.Rest != "" {
		body = append(body, newParagraph("", textRun{Text: d.Rest, Weight: "Bolder"}))
	}
	return newMessage(d.Headline, "", late, body)
}
