package enrich

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"event-exporter/internal/backoff"
)

const (
	// firstListWait bounds the wait for a first list. After that time, objects are fetched one by one.
	firstListWait = 5 * time.Second
	watchDuration = 2 * time.Minute
	maxFrameBytes = 4 << 20
)

// A follower keeps something of each object in a collection up to date, so that a change already affects the next Event.
// Lookups stand in for a follower that has failed, so enrichment also works without it.
type follower[V any] struct {
	*Enricher
	path string
	// keep returns what to keep of an object, if anything. drop, if set, is told what is no longer kept, and is called under mu.
	keep func(*manifest) (V, bool)
	drop func(key string, last V)
	// afterlife is the least time that a value is kept once its object is deleted.
	afterlife time.Duration
	// turn, if set, is shared by followers that nobody waits for. They list one at a time, so that they leave the rate limit to lookups.
	turn semaphore
	// firstList ends when the first list has ended or has taken too long.
	firstList context.Context

	mu sync.RWMutex
	// kept is keyed by [listKey]. It is nil unless it is up to date.
	kept map[string]V
	// deleted says when the objects in their afterlife were deleted.
	deleted map[string]time.Time
}

// start follows in the background until ctx ends. If that is forbidden, it logs the consequence once.
func (f *follower[V]) start(ctx context.Context, logForbidden func()) *follower[V] {
	var endFirstList func()
	f.firstList, endFirstList = context.WithTimeout(ctx, firstListWait)
	if f.turn != nil {
		endFirstList()
	}
	go f.run(ctx, endFirstList, sync.OnceFunc(logForbidden))
	return f
}

// get waits for the first list. The follower may be nil.
func (f *follower[V]) get(ctx context.Context, namespace, name string) (value V, isUpToDate bool) {
	if f == nil {
		return value, false
	}
	if f.firstList.Err() == nil {
		select {
		case <-f.firstList.Done():
		case <-ctx.Done():
		}
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	if len(f.kept) > 0 {
		value = f.kept[listKey(namespace, name)]
	}
	return value, f.kept != nil
}

// eachIn visits what is kept of a namespace's objects. The follower may be nil.
func (f *follower[V]) eachIn(namespace string, visit func(name string, value V)) {
	if f == nil {
		return
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	prefix := listKey(namespace, "")
	for key, value := range f.kept {
		if name, isIn := strings.CutPrefix(key, prefix); isIn {
			visit(name, value)
		}
	}
}

// run lists the objects and then watches them. After a failure it starts again.
func (f *follower[V]) run(ctx context.Context, endFirstList, logForbidden func()) {
	defer f.replace(nil)
	retry := backoff.Backoff{First: time.Second, Max: 30 * time.Second}
	for {
		kept, version, err := f.list(ctx)
		// A failed list leaves no copy, because the old copy would grow stale unnoticed.
		f.replace(kept)
		endFirstList()
		for err == nil {
			version, err = f.watch(ctx, version)
			if err == nil {
				retry.Reset()
			}
			f.forgetDeleted()
		}
		f.log.Debug().Err(err).Str("path", f.path).Msg("a watch for enrichment starts again")
		pause := retry.Next()
		if hasStatus(err, http.StatusForbidden) {
			f.replace(nil)
			pause = f.config.CacheTTL
			logForbidden()
		}
		if backoff.Sleep(ctx, pause) != nil {
			return
		}
	}
}

func (f *follower[V]) list(ctx context.Context) (kept map[string]V, version string, err error) {
	if f.turn != nil {
		if err := f.turn.acquire(ctx); err != nil {
			return nil, "", err
		}
		defer f.turn.release()
	}
	kept = map[string]V{}
	for continueToken := ""; ; {
		page, err := f.readPage(ctx, request{path: f.path, accept: acceptMetadataList}, continueToken)
		if err != nil {
			return nil, "", err
		}
		for i := range page.Items {
			if value, isKept := f.keep(&page.Items[i]); isKept {
				kept[page.Items[i].key()] = value
			}
		}
		continueToken = page.Metadata.Continue
		if continueToken == "" {
			return kept, page.Metadata.ResourceVersion, nil
		}
	}
}

func (f *follower[V]) replace(kept map[string]V) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for key := range f.kept {
		if _, stays := kept[key]; !stays {
			f.remove(key)
		}
	}
	f.kept, f.deleted = kept, map[string]time.Time{}
}

func (f *follower[V]) forgetDeleted() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, at := range f.deleted {
		if time.Since(at) > f.afterlife {
			f.remove(key)
		}
	}
}

func (f *follower[V]) remove(key string) {
	if last, wasKept := f.kept[key]; wasKept && f.drop != nil {
		f.drop(key, last)
	}
	delete(f.kept, key)
	delete(f.deleted, key)
}

// watch follows changes until the server ends the stream, and returns the version to resume from.
func (f *follower[V]) watch(ctx context.Context, version string) (string, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, watchDuration+f.config.Timeout)
	defer cancel()
	query := url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {version}, "timeoutSeconds": {fmt.Sprint(watchDuration.Seconds())},
	}
	body, err := f.client.open(ctx, request{path: f.path + "?" + query.Encode(), accept: acceptMetadata})
	if err != nil {
		return "", err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxFrameBytes)
	for lines.Scan() {
		var frame struct {
			Type   watch.EventType
			Object manifest
		}
		if err := json.Unmarshal(lines.Bytes(), &frame); err != nil {
			return "", err
		}
		if frame.Type == watch.Error {
			return "", errors.New("the watch ended with an error")
		}
		if frame.Type != watch.Bookmark {
			f.apply(&frame.Object, frame.Type == watch.Deleted)
		}
		version = frame.Object.Metadata.ResourceVersion
	}
	if lines.Err() == nil && time.Since(began) < watchDuration/2 {
		return "", errors.New("the watch ended early")
	}
	return version, lines.Err()
}

func (f *follower[V]) apply(m *manifest, isDeleted bool) {
	value, isKept := f.keep(m)
	f.mu.Lock()
	defer f.mu.Unlock()
	switch key := m.key(); {
	case !isKept || (isDeleted && f.afterlife == 0):
		f.remove(key)
	case isDeleted:
		f.kept[key], f.deleted[key] = value, time.Now()
	default:
		f.kept[key] = value
		delete(f.deleted, key)
	}
}
