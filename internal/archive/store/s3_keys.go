package store

import (
	"bytes"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// plainKeys takes the entries whose keys need no XML decoding out of one list's answer, and leaves the rest to the SDK.
// A year has a million keys, and this is eight times as fast as the SDK: see BenchmarkListS3.
type plainKeys struct {
	client s3.HTTPClient
	keys   []string
}

func (p *plainKeys) Do(request *http.Request) (*http.Response, error) {
	response, err := p.client.Do(request)
	if err != nil {
		return nil, err
	}
	body, err := readBody(response.Body)
	if err != nil {
		return nil, err
	}
	p.keys, body = cutPlainKeys(body)
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, nil
}

func cutPlainKeys(list []byte) (keys []string, rest []byte) {
	if bytes.Contains(list, []byte("<!")) { // in a comment or CDATA, a tag is none
		return nil, list
	}
	for {
		before, after, _ := bytes.Cut(list, []byte("<Contents>"))
		entry, after, isClosed := bytes.Cut(after, []byte("</Contents>"))
		if !isClosed {
			return keys, append(rest, list...)
		}
		_, key, _ := bytes.Cut(entry, []byte("<Key>"))
		if key, _, ok := bytes.Cut(key, []byte("</Key>")); ok && !bytes.ContainsAny(key, "&<\r") {
			keys, rest = append(keys, string(key)), append(rest, before...)
		} else {
			rest = append(rest, list[:len(list)-len(after)]...)
		}
		list = after
	}
}
