package enrich

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// How long answers other than an object are believed.
const (
	failedTTL    = time.Second
	absentTTL    = 5 * time.Second
	forbiddenTTL = 15 * time.Second
)

// overdue is for how many more times its TTL an object is believed while lookups queue up.
const overdue = 9

// maxKeyBytes is more than any object's reference takes. A longer one would only empty the cache.
const maxKeyBytes = 1024

// A manifest is what is read of an object. The rest is not even decoded.
type manifest struct {
	Metadata struct {
		Name            string                  `json:"name"`
		UID             types.UID               `json:"uid"`
		ResourceVersion string                  `json:"resourceVersion"`
		Labels          map[string]string       `json:"labels"`
		Annotations     map[string]string       `json:"annotations"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
	} `json:"metadata"`
	Spec struct {
		NodeName string `json:"nodeName"`
	} `json:"spec"`
}

// is tells the object that ref names from a later one of the same name.
func (m *manifest) is(ref *corev1.ObjectReference) bool {
	// The kubelet gives a node's name for its UID, and for a static pod a hash that its mirror records.
	uid := string(ref.UID)
	return uid == "" || ref.UID == m.Metadata.UID || uid == ref.Name || uid == m.Metadata.Annotations[corev1.MirrorPodAnnotationKey]
}

// describe keeps what may be exported of an object.
func (e *Enricher) describe(m *manifest) entry {
	found := entry{outcome: present, seen: true, labels: m.Metadata.Labels, owners: m.Metadata.OwnerReferences, node: m.Spec.NodeName}
	for key, value := range m.Metadata.Annotations {
		if e.config.Exports(key) {
			if found.annotations == nil {
				found.annotations = map[string]string{}
			}
			found.annotations[key] = value
		}
	}
	return found
}

// objectKey is a new string, so the cache holds on to no record's buffer. No valid part has a newline.
func objectKey(ref *corev1.ObjectReference) string {
	return ref.APIVersion + "\n" + ref.Kind + "\n" + ref.Namespace + "\n" + ref.Name + "\n" + string(ref.UID)
}

// object finds what ref names. For a pod that has just been scheduled,
// an answer from before it had a node will not do.
func (s *search) object(ref *corev1.ObjectReference, scheduled bool) *entry {
	outdated := func(old *entry) bool {
		return scheduled && old.outcome == present && old.node == "" && !old.afterScheduling
	}
	key := objectKey(ref)
	if len(key) > maxKeyBytes {
		return &nothingToFind
	}
	return s.through(key, outdated, func(old entry) entry {
		recent := old.seen && time.Since(old.expires) < overdue*s.config.CacheTTL
		// Thousands of pods that crash in a loop would use the whole rate to be told the same again.
		if old.outcome == present && !outdated(&old) && s.client.busy() && recent {
			return old
		}
		found := s.fetch(ref)
		switch {
		case found.outcome == slow:
			s.slow = s.slow || !recent
			return old
		case found.outcome == gone && old.seen:
			// The last Events about an object come as it goes, and should be routed like the others.
			old.outcome, old.expires = gone, found.expires
			return old
		case found.outcome == unanswered && old.seen:
			old.expires = found.expires
			found = old
		}
		found.afterScheduling = scheduled
		return found
	})
}

// through answers from the cache, or else from fetch. Once the search's context has
// ended, the answer is whatever was last known.
func (s *search) through(key string, outdated func(*entry) bool, fetch func(old entry) entry) *entry {
	found, current := s.cache.get(s.ctx, load{key, s.impatient}, outdated, fetch)
	if !current {
		if s.interrupted = true; found == nil {
			return &noAnswer
		}
	}
	return found
}

func (s *search) fetch(ref *corev1.ObjectReference) entry {
	kind := s.resource(ref.APIVersion, ref.Kind)
	if kind.outcome != present {
		return entry{outcome: kind.outcome, expires: kind.expires}
	}
	r := kind.resource
	path, ok := r.path(ref.Namespace, ref.Name)
	if !ok {
		return lasting(ignored, s.config.CacheTTL)
	}
	// One refusal stands for every object of that kind in that namespace.
	refusal := "forbidden\n" + r.group + "\n" + r.name
	if r.namespaced {
		refusal += "\n" + ref.Namespace
	}
	get := request{path: path, accept: acceptMetadata, skip: func() error {
		if s.cache.has(refusal) {
			return errRefused
		}
		return nil
	}}
	if r.isPod() {
		get.accept = acceptJSON
	}
	var found entry
	var err error
	if r == common[ref.Kind] && slices.Contains(sweptKinds, ref.Kind) {
		found, err = s.readInCrowd(r, ref, get)
	} else {
		found, err = s.read(ref, get)
	}
	switch {
	case errors.Is(err, errRefused):
		return lasting(forbidden, failedTTL)
	case hasStatus(err, http.StatusForbidden):
		s.cache.put(refusal, new(lasting(forbidden, forbiddenTTL)))
		s.warnForbidden(r, ref)
		return lasting(forbidden, failedTTL)
	case err != nil:
		return s.noteFailure(s.ctx, err, ref.Kind)
	}
	return found
}

// read asks for one object.
func (s *search) read(ref *corev1.ObjectReference, r request) (entry, error) {
	var m manifest
	switch err := s.ask(ref.APIVersion, ref.Kind, r, into(&m)); {
	case hasStatus(err, http.StatusNotFound):
		return s.absent(ref), nil
	case err != nil:
		return noAnswer, err
	}
	return s.match(&m, ref), nil
}

// match is the answer for ref, given the object that now has its name.
func (e *Enricher) match(m *manifest, ref *corev1.ObjectReference) entry {
	if !m.is(ref) {
		return e.absent(ref)
	}
	found := e.describe(m)
	found.expires = time.Now().Add(e.config.CacheTTL)
	return found
}

func (e *Enricher) absent(ref *corev1.ObjectReference) entry {
	if ref.UID == "" {
		// Without a UID, an object of that name may yet come.
		return lasting(gone, absentTTL)
	}
	return lasting(gone, e.config.CacheTTL)
}

func (e *Enricher) warnForbidden(r *resource, ref *corev1.ObjectReference) {
	if _, already := e.warned.LoadOrStore(r.group+"/"+r.name, true); !already {
		e.log.Warn().Str("kind", ref.Kind).Str("apiGroup", r.group).Str("resource", r.name).
			Msgf("not allowed to get %s, so records lack what that would add; grant get on them, or set enrich.enabled: false", r.name)
	}
}

func (e *Enricher) noteFailure(ctx context.Context, err error, kind string) entry {
	if errors.Is(err, errSlow) {
		return entry{outcome: slow}
	}
	if ctx.Err() == nil && !errors.Is(err, errResting) {
		e.seldom.Warn().Err(err).Str("kind", kind).Msg("a lookup failed; records that need it go on unenriched")
	}
	return lasting(unanswered, failedTTL)
}
