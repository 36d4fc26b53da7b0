package main

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"event-exporter/internal/archive"
)

const bucketDelay = 30 * time.Millisecond

// A slowBucket lets a store be read as the S3 bucket "events", and answers each request late.
type slowBucket struct {
	store    archive.Store
	requests atomic.Int64
}

func (b *slowBucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.requests.Add(1)
	time.Sleep(bucketDelay)
	if r.URL.Query().Has("list-type") {
		b.list(w, r)
		return
	}
	content, err := b.store.Get(r.Context(), strings.TrimPrefix(r.URL.Path, "/events/"))
	if err != nil {
		http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
		return
	}
	w.Header().Set("ETag", `"1"`)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

// list gives pages and entries of the size that S3 gives.
func (b *slowBucket) list(w http.ResponseWriter, r *http.Request) {
	const pageSize = 1000
	prefix := r.URL.Query().Get("prefix")
	names, _ := b.store.List(r.Context(), prefix)
	start, _ := strconv.Atoi(r.URL.Query().Get("continuation-token"))
	end := min(start+pageSize, len(names))
	page := fmt.Appendf(make([]byte, 0, 400*(end-start)),
		"<ListBucketResult><IsTruncated>%t</IsTruncated><NextContinuationToken>%d</NextContinuationToken>", end < len(names), end)
	for _, name := range names[start:end] {
		before, after := "<Contents><Key>", "</Key><LastModified>2026-01-02T00:00:00.000Z</LastModified>"+
			"<ETag>&quot;fba9dede5f27731c9771645a39863328&quot;</ETag><Size>10000</Size><StorageClass>STANDARD</StorageClass></Contents>"
		if strings.HasSuffix(name, "/") {
			before, after = "<CommonPrefixes><Prefix>", "</Prefix></CommonPrefixes>"
		}
		page = append(append(append(append(page, before...), prefix...), name...), after...)
	}
	_, _ = w.Write(append(page, "</ListBucketResult>"...))
}
