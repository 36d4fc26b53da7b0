package store

import (
	"bytes"
	"context"
	"encoding/xml"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const azureVersion = "2021-12-02"

// azureAPI speaks the REST API of Azure Blob Storage.
type azureAPI struct {
	container url.URL
	client    fetcher
}

func newAzure(s Settings, container string, c client) (*azureAPI, error) {
	account, err := findAzureAccount(s.Endpoint)
	if err != nil {
		return nil, err
	}
	signer, err := account.signer(c)
	if err != nil {
		return nil, err
	}
	a := &azureAPI{container: *account.endpoint, client: signer}
	a.container.Path += "/" + container
	return a, nil
}

func (a *azureAPI) put(ctx context.Context, key string, data []byte) error {
	answer, err := a.send(ctx, http.MethodPut, "/"+key, nil, data, http.Header{
		"X-Ms-Blob-Type": {"BlockBlob"}, "Content-Type": {contentType}, "Content-Md5": {checksum(data)}, "If-None-Match": {"*"},
	})
	if err != nil {
		return err
	}
	if answer.status != http.StatusCreated || answer.header.Get("X-Ms-Request-Id") == "" {
		return errNotStore
	}
	return nil
}

func (a *azureAPI) get(ctx context.Context, key, byteRange string) ([]byte, error) {
	answer, err := a.send(ctx, http.MethodGet, "/"+key, nil, nil, rangeHeader(byteRange))
	if err != nil {
		return nil, err
	}
	if answer.header.Get("X-Ms-Blob-Type") == "" {
		return nil, errNotStore
	}
	return answer.body, nil
}

func (a *azureAPI) list(ctx context.Context, prefix, cursor string, size int) (page, error) {
	query := url.Values{"restype": {"container"}, "comp": {"list"}, "delimiter": {"/"}, "maxresults": {strconv.Itoa(size)}}
	if prefix != "" {
		query.Set("prefix", prefix)
	}
	if cursor != "" {
		query.Set("marker", cursor)
	}
	answer, err := a.send(ctx, http.MethodGet, "", query, nil, nil)
	if err != nil {
		return page{}, err
	}
	var listed struct {
		XMLName    xml.Name `xml:"EnumerationResults"`
		Blobs      []string `xml:"Blobs>Blob>Name"`
		Folders    []string `xml:"Blobs>BlobPrefix>Name"`
		NextMarker string
	}
	if xml.Unmarshal(answer.body, &listed) != nil {
		return page{}, errNotStore
	}
	return page{keys: append(listed.Blobs, listed.Folders...), next: listed.NextMarker}, nil
}

// send makes a request for a path in the container.
func (a *azureAPI) send(ctx context.Context, method, path string, query url.Values, body []byte, header http.Header) (answer, error) {
	target := a.container
	target.Path += path
	target.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20") // not every server reads + as a space
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("X-Ms-Date", time.Now().UTC().Format(http.TimeFormat))
	request.Header.Set("X-Ms-Version", azureVersion)
	return a.client.fetch(request)
}
