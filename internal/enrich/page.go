package enrich

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/url"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errNoList = errors.New("the answer is not a list")

// A listPage is what is read of one page of a list.
type listPage struct {
	Metadata metav1.ListMeta
	Items    []manifest
}

// pagesLeft is for a page that is not the last.
func (p *listPage) pagesLeft() int {
	if left := p.Metadata.RemainingItemCount; left != nil && *left > 0 {
		return int(min((*left-1)/pageObjects, mostPages)) + 1
	}
	return 1
}

func (e *Enricher) readPage(ctx context.Context, r request, next string) (page *listPage, err error) {
	query := url.Values{"limit": {strconv.Itoa(pageObjects)}, "continue": {next}}
	r.path, r.isPage = r.path+"?"+query.Encode(), true
	err = e.client.get(ctx, r, func(body io.Reader) error {
		page = new(listPage)
		return page.decode(json.NewDecoder(body), &e.config)
	})
	return page, err
}

// decode takes one object at a time, since a page of pods can be tens of megabytes, of which little is kept.
func (p *listPage) decode(in *json.Decoder, c *Config) error {
	if open, err := in.Token(); open != json.Delim('{') {
		return cmp.Or(err, errNoList)
	}
	for in.More() {
		key, err := in.Token()
		switch {
		case err != nil:
		case key == "items":
			err = p.decodeItems(in, c)
		case key == "metadata":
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
		return cmp.Or(err, errNoList)
	}
	return nil
}

func (p *listPage) decodeItems(in *json.Decoder, c *Config) error {
	if open, err := in.Token(); err != nil || open == nil {
		return err
	} else if open != json.Delim('[') {
		return errNoList
	}
	for in.More() {
		var m manifest
		if err := in.Decode(&m); err != nil {
			return err
		}
		maps.DeleteFunc(m.Metadata.Annotations, func(key, _ string) bool { return key != corev1.MirrorPodAnnotationKey && !c.Exports(key) })
		p.Items = append(p.Items, m)
	}
	_, err := in.Token()
	return err
}
