package enrich

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// followers holds the copies that one call of Start keeps up to date.
type followers struct {
	namespaces *follower[*result]
	// silences is keyed by a kind and a watched namespace, which is empty for all.
	silences map[[2]string]*silenceFollower
}

// Start follows namespaces, and silences if a sink obeys them, in the background until ctx ends. It may then be called again.
func (e *Enricher) Start(ctx context.Context) {
	// The outage that ended the last term may have made every kind look slow.
	e.health.slowKinds.RemoveAll(func(any) bool { return true })
	namespaces := &follower[*result]{Enricher: e, path: commonKinds["Namespace"].collection("")}
	namespaces.keep = func(m *manifest) (*result, bool) {
		if len(e.watchedNamespaces) > 0 && !slices.Contains(e.watchedNamespaces, m.Metadata.Name) {
			return nil, false
		}
		return new(e.presentResult("Namespace", m)), true
	}
	// As an expired result, the last copy serves the Events that come after the namespace has gone, or while lookups fail.
	namespaces.drop = func(key string, last *result) {
		e.cache.put(objectKey(namespaceRef(strings.TrimPrefix(key, "/"))), last)
	}
	namespaces.start(ctx, func() {
		e.log.Info().Msgf("not allowed to list and watch namespaces, so a change to their labels takes up to %s to show", e.ttlOf("Namespace"))
	})
	e.followers.Store(&followers{namespaces, e.followSilences(ctx)})
}

// namespace looks up a namespace, in the followed copy if possible.
func (l *recordLookup) namespace(name string) *result {
	if name == "" {
		return &nothingToFind
	}
	if found, _ := l.followers.Load().namespaces.get(l.ctx, "", name); found != nil {
		return found
	}
	return l.object(namespaceRef(name), false)
}

func namespaceRef(name string) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Name: name}
}
