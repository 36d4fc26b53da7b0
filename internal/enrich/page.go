package enrich

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/url"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const pageSize = 250

// A listPage is one page of a list.
type listPage struct {
	Metadata metav1.ListMeta
	Items    []manifest
}

// pagesLeft estimates how many pages follow. The page must not be the last.
func (p *listPage) pagesLeft() int {
	if left := p.Metadata.RemainingItemCount; left != nil && *left > 0 {
		return int(min((*left-1)/pageSize, maxPages)) + 1
	}
	return 1
}

// readPage requests one page of a list. A page keeps to the rate limit, but does
// not queue behind single lookups, because many lookups wait for the list.
func (e *Enricher) readPage(ctx context.Context, r request, continueToken string) (page *listPage, err error) {
	r.path += "?" + url.Values{"limit": {strconv.Itoa(pageSize)}, "continue": {continueToken}}.Encode()
	err = retryOnce(ctx, func() error {
		if err := e.client.awaitRateLimit(ctx); err != nil {
			return err
		}
		page = new(listPage)
		return e.client.send(ctx, r, func(body io.Reader) error { return page.decode(json.NewDecoder(body), &e.config) })
	})
	return page, err
}

// decode reads one object at a time, because a page of pods can have tens of megabytes, and little of that is kept.
func (p *listPage) decode(in *json.Decoder, c *Config) error {
	if open, err := in.Token(); open != json.Delim('{') {
		return cmp.Or(err, errNotAList)
	}
	for in.More() {
		key, err := in.Token()
		if err != nil {
			return err
		}
		switch key {
		case "items":
			err = p.decodeItems(in, c)
		case "metadata":
			err = in.Decode(&p.Metadata)
		default:
			err = in.Decode(new(json.RawMessage))
		}
		if err != nil {
			return err
		}
	}
	// Without its closing brace the page may lack objects, which would count as gone.
	if _, err := in.Token(); err != nil || p.Metadata.ResourceVersion == "" {
		return cmp.Or(err, errNotAList)
	}
	return nil
}

func (p *listPage) decodeItems(in *json.Decoder, c *Config) error {
	open, err := in.Token()
	if err != nil || open == nil { // "items": null is an empty list
		return err
	}
	if open != json.Delim('[') {
		return errNotAList
	}
	isUnused := func(key, _ string) bool { return key != corev1.MirrorPodAnnotationKey && !c.Exports(key) }
	for in.More() {
		var m manifest
		if err := in.Decode(&m); err != nil {
			return err
		}
		maps.DeleteFunc(m.Metadata.Annotations, isUnused)
		p.Items = append(p.Items, m)
	}
	_, err = in.Token()
	return err
}
