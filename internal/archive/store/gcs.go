package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"event-exporter/internal/cloudauth/googleauth"
)

// gcsAPI speaks the JSON API of Google Cloud Storage.
type gcsAPI struct {
	endpoint string
	// objects is the path of the bucket's objects.
	objects string
	client  fetcher
}

func newGCS(s Settings, bucket string, c client) (*gcsAPI, error) {
	emulator := os.Getenv("STORAGE_EMULATOR_HOST")
	if emulator != "" && !strings.Contains(emulator, "://") {
		emulator = "http://" + emulator
	}
	u, err := parseEndpoint(cmp.Or(s.Endpoint, emulator, "https://storage.googleapis.com"))
	if err != nil {
		return nil, fmt.Errorf("STORAGE_EMULATOR_HOST: %w", err)
	}
	a := &gcsAPI{endpoint: strings.TrimSuffix(u.String(), "/storage/v1"), objects: "/storage/v1/b/" + bucket + "/o", client: c}
	// Google's regional and private endpoints need a token too. Any other is an emulator, which must not get one.
	if u.Scheme == "https" && strings.HasSuffix(u.Hostname(), ".googleapis.com") {
		a.client = bearer{client: c, tokens: googleauth.New()}
	}
	return a, nil
}

func (a *gcsAPI) put(ctx context.Context, key string, data []byte) error {
	type object struct {
		Name string `json:"name"`
		MD5  string `json:"md5Hash"`
	}
	sent := object{Name: key, MD5: checksum(data)}
	metadata, err := json.Marshal(sent)
	if err != nil {
		return err
	}
	boundary := rand.Text()
	body := fmt.Appendf(nil, "--%[1]s\r\nContent-Type: application/json\r\n\r\n%[2]s\r\n--%[1]s\r\nContent-Type: %[3]s\r\n\r\n%[4]s\r\n--%[1]s--\r\n",
		boundary, metadata, contentType, data)
	target := a.endpoint + "/upload" + a.objects + "?uploadType=multipart&ifGenerationMatch=0"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "multipart/related; boundary="+boundary)
	answer, err := a.client.fetch(request)
	if err != nil {
		return err
	}
	// A bucket with the customer's own encryption key may leave the digest out.
	stored := object{MD5: sent.MD5}
	if json.Unmarshal(answer.body, &stored) != nil || stored != sent {
		return errNotStore
	}
	return nil
}

func (a *gcsAPI) get(ctx context.Context, key, byteRange string) ([]byte, error) {
	answer, err := a.read(ctx, "/"+url.PathEscape(key)+"?alt=media", rangeHeader(byteRange))
	if refusal, ok := errors.AsType[*statusError](err); ok && refusal.status == http.StatusNotFound {
		// A missing bucket has the same status and code. Only a list tells the two apart.
		_, err := a.list(ctx, key, "", 1)
		return nil, cmp.Or(err, fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	if answer.header.Get("X-Goog-Generation") == "" {
		return nil, errNotStore
	}
	return answer.body, nil
}

func (a *gcsAPI) list(ctx context.Context, prefix, cursor string, size int) (page, error) {
	query := url.Values{
		"prefix": {prefix}, "delimiter": {"/"}, "maxResults": {strconv.Itoa(size)},
		"fields": {"kind,nextPageToken,prefixes,items(name)"},
	}
	if cursor != "" {
		query.Set("pageToken", cursor)
	}
	answer, err := a.read(ctx, "?"+query.Encode(), nil)
	if err != nil {
		return page{}, err
	}
	var listed struct {
		Kind          string
		NextPageToken string
		Prefixes      []string
		Items         []struct{ Name string }
	}
	if json.Unmarshal(answer.body, &listed) != nil || listed.Kind != "storage#objects" {
		return page{}, errNotStore
	}
	p := page{keys: listed.Prefixes, next: listed.NextPageToken}
	for _, item := range listed.Items {
		p.keys = append(p.keys, item.Name)
	}
	return p, nil
}

// read gets what is at the path of the objects, followed by suffix.
func (a *gcsAPI) read(ctx context.Context, suffix string, header http.Header) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.endpoint+a.objects+suffix, nil)
	if err != nil {
		return answer{}, err
	}
	maps.Copy(request.Header, header)
	return a.client.fetch(request)
}
