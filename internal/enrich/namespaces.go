package enrich

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"event-exporter/internal/backoff"
)

const (
	// firstSyncWait bounds the wait for the first list. After it, namespaces are fetched one by one.
	firstSyncWait = 5 * time.Second
	watchLasts    = 2 * time.Minute
	maxFrameBytes = 4 << 20
	mostBackoff   = 30 * time.Second
)

// A namespaceSync keeps a copy of the namespaces, so that a change to a label routes the
// next Event. What it lacks is looked up like any other object, so nothing depends on it.
type namespaceSync struct {
	*Enricher
	// tried ends when the first list has, or has taken too long.
	tried context.Context

	mu     sync.RWMutex
	byName map[string]*entry
}

// Start syncs namespaces in the background until ctx ends. It may then be called again.
func (e *Enricher) Start(ctx context.Context) {
	e.health.troubled.Clear() // what ended the last term may have made every kind look slow
	tried, endWait := context.WithTimeout(ctx, firstSyncWait)
	n := &namespaceSync{Enricher: e, tried: tried}
	e.namespaces.Store(n)
	go func() {
		defer e.namespaces.CompareAndSwap(n, nil)
		n.run(ctx, endWait)
	}()
}

func (s *search) namespace(name string) *entry {
	if name == "" {
		return &nothingToFind
	}
	if n := s.namespaces.Load(); n != nil {
		if n.tried.Err() == nil {
			select {
			case <-n.tried.Done():
			case <-s.ctx.Done():
			}
		}
		if found := n.get(name); found != nil {
			return found
		}
	}
	return s.object(namespaceRef(name), false)
}

func namespaceRef(name string) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Name: name}
}

func (n *namespaceSync) get(name string) *entry {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.byName[name]
}

func (n *namespaceSync) run(ctx context.Context, endWait func()) {
	var told sync.Once
	retry := backoff.Backoff{First: time.Second, Max: mostBackoff}
	for {
		version, err := n.list(ctx)
		endWait()
		for err == nil {
			if version, err = n.watch(ctx, version); err == nil {
				retry.Reset()
			}
		}
		n.log.Debug().Err(err).Msg("the namespace sync starts again")
		pause := retry.Next()
		if hasStatus(err, http.StatusForbidden) {
			pause = n.config.CacheTTL
			told.Do(func() {
				n.log.Info().Msgf("not allowed to list and watch namespaces, so a change to their labels takes up to %s to show", pause)
			})
		}
		if backoff.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// list replaces the copy. If it fails there is no copy, since one would grow stale unnoticed.
func (n *namespaceSync) list(ctx context.Context) (version string, err error) {
	byName := map[string]*entry{}
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		for name, old := range n.byName {
			if byName[name] == nil {
				n.retire(name, old)
			}
		}
		n.byName = byName
	}()
	for next := ""; ; {
		page, err := n.readPage(ctx, request{path: "/api/v1/namespaces", accept: acceptMetadataList}, next)
		if err != nil {
			byName = nil
			return "", err
		}
		for i := range page.Items {
			n.keep(byName, &page.Items[i])
		}
		if next = page.Metadata.Continue; next == "" {
			return page.Metadata.ResourceVersion, nil
		}
	}
}

func (n *namespaceSync) keep(byName map[string]*entry, m *manifest) {
	if len(n.scope) == 0 || slices.Contains(n.scope, m.Metadata.Name) {
		byName[m.Metadata.Name] = new(n.describe(m))
	}
}

// retire leaves a namespace in the cache, expired, for Events that come after it has gone or while lookups fail.
func (n *namespaceSync) retire(name string, last *entry) {
	n.cache.put(objectKey(namespaceRef(name)), last)
}

// watch follows changes until the server ends the stream, and returns the version to go on from.
func (n *namespaceSync) watch(ctx context.Context, version string) (string, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, watchLasts+n.config.Timeout)
	defer cancel()
	query := url.Values{"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {version}, "timeoutSeconds": {fmt.Sprint(watchLasts.Seconds())}}
	body, err := n.client.open(ctx, request{path: "/api/v1/namespaces?" + query.Encode(), accept: acceptMetadata})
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
		n.apply(frame.Type, &frame.Object)
		version = frame.Object.Metadata.ResourceVersion
	}
	if lines.Err() == nil && time.Since(began) < watchLasts/2 {
		return "", errors.New("the watch ended early")
	}
	return version, lines.Err()
}

func (n *namespaceSync) apply(change watch.EventType, m *manifest) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if change == watch.Added || change == watch.Modified {
		n.keep(n.byName, m)
	} else if last := n.byName[m.Metadata.Name]; change == watch.Deleted && last != nil {
		n.retire(m.Metadata.Name, last)
		delete(n.byName, m.Metadata.Name)
	}
}
