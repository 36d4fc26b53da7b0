package teams

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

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
	// A paragraph is a RichTextBlock, which unlike a TextBlock or a FactSet reads no Markdown.
	paragraph struct {
		Type    string `json:"type"`
		Spacing string `json:"spacing,omitempty"`
		Inlines []run  `json:"inlines"`
	}
	run struct {
		Type     string `json:"type"`
		Text     string `json:"text"`
		Weight   string `json:"weight,omitempty"`
		Size     string `json:"size,omitempty"`
		Color    string `json:"color,omitempty"`
		FontType string `json:"fontType,omitempty"`
	}
)

func line(spacing string, runs ...run) paragraph {
	for i := range runs {
		runs[i].Type, runs[i].Text = "TextRun", chat.Unlink(runs[i].Text)
	}
	return paragraph{Type: "RichTextBlock", Spacing: spacing, Inlines: runs}
}

func newMessage(headline, color string, rest []paragraph) message {
	title := line("", run{Text: headline, Weight: "Bolder", Size: "Medium", Color: color})
	return message{Type: "message", Summary: chat.Unlink(headline), Attachments: [1]attachment{{
		ContentType: "application/vnd.microsoft.card.adaptive",
		Content: card{
			Schema: "http://adaptivecards.io/schemas/adaptive-card.json", Type: "AdaptiveCard", Version: "1.2",
			MSTeams: map[string]string{"width": "Full"}, Body: append([]paragraph{title}, rest...),
		},
	}}}
}

func loneCard(r *event.Record) message {
	var body []paragraph
	if text := chat.Message(r); strings.TrimSpace(text) != "" {
		body = append(body, line("", run{Text: text, FontType: "Monospace"}))
	}
	spacing := ""
	for _, fact := range chat.Facts(r) {
		body = append(body, line(spacing, run{Text: fact.Name + ": ", Weight: "Bolder"}, run{Text: fact.Value}))
		spacing = "None"
	}
	color := ""
	if r.Type == corev1.EventTypeWarning {
		color = "Attention"
	}
	return newMessage(chat.Headline(r), color, body)
}

func digestCard(d chat.Digest) message {
	var body []paragraph
	for _, group := range d.Groups {
		body = append(body, line("", run{Text: group.Title, Weight: "Bolder"}))
		if sample := group.Message(); sample != "" {
			body = append(body, line("None", run{Text: sample, FontType: "Monospace"}))
		}
	}
	if d.Rest != "" {
		body = append(body, line("", run{Text: d.Rest, Weight: "Bolder"}))
	}
	return newMessage(d.Headline, "", body)
}
