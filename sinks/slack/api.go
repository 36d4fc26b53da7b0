package slack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/httpx"
)

const (
	postPath = "/api/chat.postMessage"
	testPath = "/api/auth.test"
	// maxAnswer leaves room for the copy of the message that Slack's answer holds.
	maxAnswer = 1 << 20
)

// errBadChannel is wrapped by every error that posting to another channel would avoid.
var errBadChannel = errors.New("check that the channel exists, and invite the bot to it")

// url returns the incoming webhook or, for a bot, the Web API's method that posts.
func (s *sink) url() (string, error) {
	if s.bot {
		return httpx.WithAPIPath(s.address, postPath)
	}
	return s.address.Get()
}

// call makes one request. If r is not nil, it fills the templated headers.
func (s *sink) call(ctx context.Context, url string, body []byte, r *event.Record) error {
	response, err := s.client.Do(ctx, httpx.Request{
		URL: url, ContentType: "application/json; charset=utf-8", Body: body, Record: r, ResponseBytes: maxAnswer,
	})
	if err != nil {
		return err
	}
	return s.result(response)
}

// result marks Slack's answer for the pipeline. A webhook and the Web API use the same error codes.
func (s *sink) result(response *httpx.Response) error {
	var answer struct {
		OK    *bool  `json:"ok"`
		Error string `json:"error"`
	}
	if json.Unmarshal(response.Body, &answer) != nil {
		// A webhook answers with the bare code.
		answer.Error = strings.TrimSpace(string(response.Body))
	}
	// The Web API must say ok. A webhook only needs a 2xx status.
	ok := !s.bot
	if answer.OK != nil {
		ok = *answer.OK
	}
	if ok && response.Status/100 == 2 {
		return nil
	}

	err := fmt.Errorf("refused by Slack: %s", response.Quote(answer.Error))
	isOutage := false
	switch answer.Error {
	case "channel_not_found", "not_in_channel", "is_archived", "channel_is_archived", "user_not_found", "restricted_action",
		"restricted_action_read_only_channel", "restricted_action_thread_only_channel", "posting_to_general_channel_denied":
		return fmt.Errorf("%w (%w)", err, errBadChannel)
	case "msg_too_long", "msg_blocks_too_long", "attachment_payload_limit_exceeded":
		return sinks.TooLarge(err)
	case "no_text", "invalid_blocks", "invalid_attachments", "invalid_arguments":
		return sinks.Refuse(err)
	case "invalid_auth", "not_authed", "invalid_token", "token_revoked", "token_expired",
		"account_inactive", "missing_scope", "no_service":
		return fmt.Errorf("%w (check the credentials)", err)
	case "ratelimited", "rate_limited", "message_limit_exceeded", "service_unavailable", "request_timeout":
		isOutage = true
	}
	wait := backoff.RetryAfter(response.Header)
	switch {
	case response.Status/100 != 2:
		return response.Err()
	case answer.OK == nil, wait > 0, isOutage:
		return sinks.After(wait, response.Describe())
	default:
		return sinks.Doubt(response.Describe())
	}
}
