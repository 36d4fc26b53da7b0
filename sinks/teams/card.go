package teams

import (
	"strings"

	"event-exporter/event"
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

func singleCard(r *event.Record, late string) message {
	var body []paragraph
	if text := chat.Message(r); strings.TrimSpace(text) != "" {
		body = append(body, newParagraph("", textRun{Text: text, FontType: "Monospace"}))
	}
	spacing := ""
	for _, fact := range chat.Facts(r) {
		body = append(body, newParagraph(spacing, textRun{Text: fact.Name + ": ", Weight: "Bolder"}, textRun{Text: fact.Value}))
		spacing = "None"
	}
	color := ""
	if chat.IsTrouble(r) {
		color = "Attention"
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
	}
	if d.Rest != "" {
		body = append(body, newParagraph("", textRun{Text: d.Rest, Weight: "Bolder"}))
	}
	return newMessage(d.Headline, "", late, body)
}
