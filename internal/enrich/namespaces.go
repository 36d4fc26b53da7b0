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
	// firstListWait bounds the wait for the first list. After that time, namespaces are fetched one by one.
	firstListWait = 5 * time.Second
	watchDuration = 2 * time.Minute
	maxFrameBytes = 4 << 20
)

// A namespaceSync keeps a copy of the namespaces, so that a changed label already routes the next Event.
// A namespace that the copy lacks is looked up like any other object, so enrichment also works without the sync.
type namespaceSync struct {
	*Enricher
	// firstList ends when the first list has ended or has taken too long.
	firstList context.Context

	mu     sync.RWMutex
	byName map[string]*result
}

// Start syncs namespaces in the background until ctx ends. It may then be called again.
func (e *Enricher) Start(ctx context.Context) {
	// The outage that ended the last term may have made every kind look slow.
	e.health.slowKinds.RemoveAll(func(any) bool { return true })
	firstList, endFirstList := context.WithTimeout(ctx, firstListWait)
	n := &namespaceSync{Enricher: e, firstList: firstList}
	e.namespaceSync.Store(n)
	go n.run(ctx, endFirstList)
}

// namespace looks up a namespace, in the synced copy if possible.
func (l *recordLookup) namespace(name string) *result {
	if name == "" {
		return &nothingToFind
	}
	if n := l.namespaceSync.Load(); n != nil {
		if found := n.get(l.ctx, name); found != nil {
			return found
		}
	}
	return l.object(namespaceRef(name), false)
}

func namespaceRef(name string) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Name: name}
}

// get waits for the first list. It returns nil if the copy lacks the namespace.
func (n *namespaceSync) get(ctx context.Context, name string) *result {
	if n.firstList.Err() == nil {
		select {
		case <-n.firstList.Done():
		case <-ctx.Done():
		}
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.byName[name]
}

// run lists the namespaces and then watches them. After a failure it starts again, until ctx ends.
func (n *namespaceSync) run(ctx context.Context, endFirstList func()) {
	defer n.namespaceSync.CompareAndSwap(n, nil)
	var logForbidden sync.Once
	retry := backoff.Backoff{First: time.Second, Max: 30 * time.Second}
	for {
		byName, version, err := n.list(ctx)
		// A failed list leaves no copy, because the old copy would grow stale unnoticed.
		n.replace(byName)
		endFirstList()
		for err == nil {
			version, err = n.watch(ctx, version)
			if err == nil {
				retry.Reset()
			}
		}
		n.log.Debug().Err(err).Msg("the namespace sync starts again")
		pause := retry.Next()
		if hasStatus(err, http.StatusForbidden) {
			pause = n.config.CacheTTL
			logForbidden.Do(func() {
				n.log.Info().Msgf("not allowed to list and watch namespaces, so a change to their labels takes up to %s to show", pause)
			})
		}
		if backoff.Sleep(ctx, pause) != nil {
			return
		}
	}
}

func (n *namespaceSync) list(ctx context.Context) (byName map[string]*result, version string, err error) {
	byName = map[string]*result{}
	for continueToken := ""; ; {
		page, err := n.readPage(ctx, request{path: "/api/v1/namespaces", accept: acceptMetadataList}, continueToken)
		if err != nil {
			return nil, "", err
		}
		for i := range page.Items {
			n.addIfWatched(byName, &page.Items[i])
		}
		continueToken = page.Metadata.Continue
		if continueToken == "" {
			return byName, page.Metadata.ResourceVersion, nil
		}
	}
}

func (n *namespaceSync) replace(byName map[string]*result) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name := range n.byName {
		if byName[name] == nil {
			n.moveToCache(name)
		}
	}
	n.byName = byName
}

func (n *namespaceSync) addIfWatched(byName map[string]*result, m *manifest) {
	if len(n.watchedNamespaces) == 0 || slices.Contains(n.watchedNamespaces, m.Metadata.Name) {
		byName[m.Metadata.Name] = new(n.presentResult(m))
	}
}

// moveToCache takes a namespace out of the copy, and leaves it in the cache as an expired result.
// That result serves the Events that come after the namespace has gone, or while lookups fail. The caller holds mu.
func (n *namespaceSync) moveToCache(name string) {
	if last := n.byName[name]; last != nil {
		n.cache.put(objectKey(namespaceRef(name)), last)
		delete(n.byName, name)
	}
}

// watch follows changes until the server ends the stream, and returns the version to resume from.
func (n *namespaceSync) watch(ctx context.Context, version string) (string, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, watchDuration+n.config.Timeout)
	defer cancel()
	query := url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {version}, "timeoutSeconds": {fmt.Sprint(watchDuration.Seconds())},
	}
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
	if lines.Err() == nil && time.Since(began) < watchDuration/2 {
		return "", errors.New("the watch ended early")
	}
	return version, lines.Err()
}

func (n *namespaceSync) apply(change watch.EventType, m *manifest) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch change {
	case watch.Added, watch.Modified:
		n.addIfWatched(n.byName, m)
	case watch.Deleted:
		n.moveToCache(m.Metadata.Name)
	}
}
