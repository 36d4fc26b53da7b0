package slack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/internal/config/setting"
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

// An api is an incoming webhook or, for a bot, the Web API. Both use the same error codes.
type api struct {
	client  *httpx.Client
	address setting.Secret
	bot     bool
}

func (a api) url() (string, error) {
	if a.bot {
		return httpx.WithAPIPath(a.address, postPath)
	}
	return a.address.Get()
}

func (a api) post(ctx context.Context, body []byte, r *event.Record) error {
	url, err := a.url()
	if err != nil {
		return err
	}
	return a.call(ctx, httpx.Request{URL: url, Body: body, Record: r})
}

func (a api) check(ctx context.Context) error {
	url, err := a.url()
	if err != nil {
		return err
	}
	if !a.bot {
		return a.client.Probe(ctx, url)
	}
	return a.call(ctx, httpx.Request{URL: strings.Replace(url, postPath, testPath, 1), Body: []byte("{}")})
}

func (a api) call(ctx context.Context, request httpx.Request) error {
	request.ContentType = "application/json; charset=utf-8"
	request.ResponseBytes = maxAnswer
	response, err := a.client.Do(ctx, request)
	if err != nil {
		return err
	}
	return a.result(response)
}

// result marks Slack's answer for the pipeline.
func (a api) result(response *httpx.Response) error {
	var answer struct {
		OK    *bool  `json:"ok"`
		Error string `json:"error"`
	}
	if json.Unmarshal(response.Body, &answer) != nil {
		// A webhook answers with the bare code.
		answer.Error = strings.TrimSpace(string(response.Body))
	}
	// The Web API must say ok. A webhook only needs a 2xx status.
	ok := !a.bot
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
