package enrich

// Every lookup reads its object's silence, which is then as fresh as the cache. The kinds that people silence are also followed.

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
	"event-exporter/internal/lineage"
)

const (
	// silenceTTL replaces cacheTTL for a namespace that cannot be followed, as under a Role.
	silenceTTL = 5 * time.Second
	// silenceAfterlife covers the Events of pods that outlast their node or workload.
	silenceAfterlife = 5 * time.Minute
)

// SilencedKinds are the kinds whose silences are followed, besides Namespace.
var SilencedKinds = []string{"CronJob", "DaemonSet", "Deployment", "Job", "Node", "StatefulSet"}

// A silenceFollower keeps only the silences that have not ended.
type silenceFollower = follower[time.Time]

func (e *Enricher) followSilences(ctx context.Context) map[[2]string]*silenceFollower {
	if !e.config.Silences {
		return nil
	}
	logForbidden := sync.OnceFunc(func() {
		e.log.Info().Msgf("not allowed to list and watch workloads or nodes, so a silence takes up to %s to start or end, and a node's does not cover its pods", e.config.CacheTTL)
	})
	all, turn := map[[2]string]*silenceFollower{}, make(semaphore, 1)
	for _, kind := range SilencedKinds {
		r, namespaces := commonKinds[kind], e.watchedNamespaces
		if !r.namespaced || len(namespaces) == 0 {
			namespaces = []string{""}
		}
		for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
			f := &silenceFollower{Enricher: e, path: r.collection(namespace), afterlife: silenceAfterlife}
			if r.namespaced { // a pod's node is not looked up, so records wait for the list of nodes
				f.turn = turn
			}
			f.keep = func(m *manifest) (time.Time, bool) {
				until := e.silenceOf(kind, m)
				return until, !until.IsZero()
			}
			all[[2]string{kind, namespace}] = f.start(ctx, logForbidden)
		}
	}
	return all
}

// silenceOf returns when an object's silence ends, or zero if it has none, or that has ended.
func (e *Enricher) silenceOf(kind string, m *manifest) time.Time {
	value, isSet := m.Metadata.Annotations[event.SilenceAnnotation]
	// A Deployment copies its annotations to its ReplicaSets, and never removes them there.
	if !isSet || (kind == "ReplicaSet" && len(m.Metadata.OwnerReferences) > 0) {
		return time.Time{}
	}
	until, err := time.Parse(time.RFC3339, strings.TrimSpace(value))
	if err != nil {
		e.warnOfBadSilence(kind, m, value)
	}
	if until = until.UTC().Truncate(time.Second); err != nil || until.Year() > 9999 || !until.After(e.clock.Now()) {
		return time.Time{}
	}
	return until
}

// warnOfBadSilence warns of each value once, as far as the cache remembers.
func (e *Enricher) warnOfBadSilence(kind string, m *manifest, value string) {
	const maxValueBytes = 64
	value = event.Cut(value, maxValueBytes)
	key := "bad silence\n" + kind + "\n" + m.key() + "\n" + value
	if e.cache.get(key).fresh() {
		return
	}
	e.cache.put(key, new(newResult(ignored, time.Hour)))
	e.silenceLog.Warn().Str("kind", kind).Str("namespace", m.Metadata.Namespace).Str("name", m.Metadata.Name).Str("value", value).
		Msgf("the annotation %s is ignored, because its value is no time; write one such as 2026-01-02T15:04:05Z, or use \"exporter silence\"", event.SilenceAnnotation)
}

// A holder is an object whose silence covers a record. lookedUp is that silence, as of the object's lookup.
type holder struct {
	// kind is empty for one that is not followed.
	kind, name string
	lookedUp   time.Time
	// isGone says that the object was never read, so that only its name tells its workload.
	isGone bool
}

func (l *recordLookup) addHolder(ref *corev1.ObjectReference, found *result) {
	isGone := found.outcome == gone && !found.seen
	if l.config.Silences && isCommon(ref.APIVersion, ref.Kind) && (isGone || slices.Contains(SilencedKinds, ref.Kind)) && found != &nothingToFind {
		l.holders = append(l.holders, holder{strings.Clone(ref.Kind), strings.Clone(ref.Name), found.silence, isGone})
	} else if !found.silence.IsZero() {
		l.holders = append(l.holders, holder{lookedUp: found.silence})
	}
}

// silencedUntil returns the end of the longest silence of a subject's namespace, node, object and owners, or zero.
func (l *recordLookup) silencedUntil(s *subject, namespace *result, node string, holders []holder) (until time.Time) {
	extend := func(t time.Time) {
		if t.After(until) {
			until = t
		}
	}
	// An Event about a node is kept in the namespace default, but is not that namespace's.
	if !s.isClusterScoped {
		extend(namespace.silence)
	}
	all := l.followers.Load().silences
	current := func(h holder, namespace string) time.Time {
		f := cmp.Or(all[[2]string{h.kind, ""}], all[[2]string{h.kind, namespace}])
		followed, isUpToDate := f.get(l.ctx, namespace, h.name)
		if isUpToDate {
			return followed
		}
		l.interrupted = l.interrupted || (f != nil && f.firstList.Err() == nil)
		return h.lookedUp
	}
	for _, h := range holders {
		if h.kind == "Node" {
			extend(current(h, ""))
		} else {
			extend(current(h, s.namespace))
		}
		for i := 0; h.isGone && i < len(SilencedKinds); i++ {
			kind := SilencedKinds[i]
			cmp.Or(all[[2]string{kind, ""}], all[[2]string{kind, s.namespace}]).eachIn(s.namespace, func(name string, until time.Time) {
				if lineage.MayOwn(lineage.Object{Kind: kind, Name: name}, lineage.Object{Kind: h.kind, Name: h.name}) {
					extend(until)
				}
			})
		}
	}
	extend(current(holder{kind: "Node", name: node}, ""))
	if until.IsZero() || until.After(l.clock.Now()) {
		return until
	}
	return time.Time{}
}
