package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"event-exporter/internal/backoff"
)

const maxStatusBytes = 64 << 10

// ErrNotAList is the error of an answer that is JSON, but not a whole list.
var ErrNotAList = errors.New("the answer is not a list")

// CallJSON makes one request, and returns the body of a successful answer. It bypasses the
// REST client's Do and Stream, which retry by themselves and read an error's body without a bound.
func (c *Client) CallJSON(ctx context.Context, method string, address *url.URL, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", runtime.ContentTypeJSON)
	request.Header.Set("Content-Type", runtime.ContentTypeJSON)
	// Following a redirect would turn a POST into a GET, and take the credentials along.
	answer, err := c.Core.Client.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if answer.StatusCode/100 != 2 {
		defer answer.Body.Close()
		return nil, StatusError(answer)
	}
	return answer.Body, nil
}

// StatusError reads the API server's Status. A proxy sends none, so its answer gets a plain message.
func StatusError(answer *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(answer.Body, maxStatusBytes))
	status := DecodeStatus(body)
	if status.Code == 0 {
		status.Message = fmt.Sprintf("the server answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
	}
	status.Code = int32(answer.StatusCode) //nolint:gosec // three digits
	if wait := backoff.RetryAfter(answer.Header); wait > 0 {
		status.Details = &metav1.StatusDetails{RetryAfterSeconds: int32(wait.Seconds())}
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// DecodeStatus reads a Status in JSON or protobuf.
func DecodeStatus(data []byte) metav1.Status {
	var status metav1.Status
	if _, _, err := Decoder.Decode(data, nil, &status); err != nil {
		return metav1.Status{Message: "an unreadable status"}
	}
	return status
}

// DecodeList reads a list, and calls decodeItem to read each item from in. A page of pods can have tens of megabytes, so it is never held whole.
func DecodeList(in *json.Decoder, decodeItem func() error) (meta metav1.ListMeta, err error) {
	if open, err := in.Token(); open != json.Delim('{') {
		return meta, cmp.Or(err, ErrNotAList)
	}
	for in.More() {
		key, err := in.Token()
		if err != nil {
			return meta, err
		}
		switch key {
		case "items":
			err = decodeItems(in, decodeItem)
		case "metadata":
			err = in.Decode(&meta)
		default:
			err = in.Decode(new(json.RawMessage))
		}
		if err != nil {
			return meta, err
		}
	}
	// Without its closing brace the page may lack objects.
	if _, err := in.Token(); err != nil || meta.ResourceVersion == "" {
		return meta, cmp.Or(err, ErrNotAList)
	}
	return meta, nil
}

func decodeItems(in *json.Decoder, decodeItem func() error) error {
	open, err := in.Token()
	if err != nil || open == nil { // "items": null is an empty list
		return err
	}
	if open != json.Delim('[') {
		return ErrNotAList
	}
	for in.More() {
		if err := decodeItem(); err != nil {
			return err
		}
	}
	_, err = in.Token()
	return err
}
