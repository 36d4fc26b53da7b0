// Package enrich adds to a record what the cluster knows about its involved
// object: labels, owners, workload, node and namespace.
//
// A lookup that fails marks the record and never loses it, a feed keeps its order, and no
// Secret is ever read. The price is that records wait for lookups, up to a
// limit, and that what they carry may be as old as the cache allows.
package enrich

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"

	"event-exporter/event"
)

// maxOwners ends a chain of owners that runs in a circle.
const maxOwners = 8

// An Enricher looks things up for records. It is safe for concurrent use.
type Enricher struct {
	config Config
	// scope lists the namespaces whose Events are exported. Empty means all.
	scope  []string
	client *client
	cache  *cache
	crowds *crowds
	health kindHealth
	budget budget
	// namespaces is nil while no sync is running.
	namespaces atomic.Pointer[namespaceSync]

	log zerolog.Logger
	// seldom is for trouble that every record may run into.
	seldom zerolog.Logger
	// warned holds the resources that were reported as forbidden.
	warned sync.Map
}

// New makes an Enricher for the Events of some namespaces, or of all. It uses no network.
func New(api *rest.Config, c Config, namespaces []string, log zerolog.Logger) (*Enricher, error) {
	client, err := newClient(api, c)
	if err != nil {
		return nil, err
	}
	oncePerMinute := func() zerolog.Logger { return log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute}) }
	return &Enricher{
		config: c, scope: namespaces, client: client, cache: newCache(int(c.CacheBytes)),
		crowds: newCrowds(), health: kindHealth{troubled: lru.New(maxTroubledKinds), log: oncePerMinute()},
		log: log, seldom: oncePerMinute(),
	}, nil
}

// Lookup returns a copy of r with its enrichment, in place of any that it had.
// What cannot be found out before ctx ends is marked as failed.
func (e *Enricher) Lookup(ctx context.Context, r *event.Record) *event.Record {
	s := search{Enricher: e, ctx: ctx}
	return enriched(r, s.find(r))
}

// ended is a context with which a lookup gets no further than the cache.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// cached is Lookup, if that needs no request.
func (e *Enricher) cached(r *event.Record) (*event.Record, bool) {
	s := search{Enricher: e, ctx: ended}
	found := s.find(r)
	if s.interrupted {
		return nil, false
	}
	return enriched(r, found), true
}

func enriched(r *event.Record, found event.Enrichment) *event.Record {
	return r.With(func(c *event.Record) { c.Enrichment = &found })
}

func (s *search) find(r *event.Record) (found event.Enrichment) {
	namespace := s.namespace(r.Namespace)
	found.NamespaceLabels, found.NamespaceAnnotations, found.NamespaceFailed = namespace.labels, namespace.annotations, namespace.failed()
	found.NamespaceForbidden = namespace.outcome == forbidden

	ref := r.InvolvedObject
	ref.Namespace = cmp.Or(ref.Namespace, r.Namespace)
	involved := s.object(&ref, r.Reason == "Scheduled")
	found.Labels, found.Annotations, found.OwnerReferences = involved.labels, involved.annotations, involved.owners
	found.Deleted = involved.outcome == gone
	found.Node = cmp.Or(involved.node, namedNode(r))
	failure := involved
	if !involved.failed() {
		found.Workload, failure = s.workload(ref, involved)
	}
	found.ObjectFailed, found.ObjectForbidden = failure != nil, failure != nil && failure.outcome == forbidden
	return found
}

// namedNode is the node that the Event itself tells of. Only a kubelet's host is sure to be one.
func namedNode(r *event.Record) string {
	switch object := &r.InvolvedObject; {
	case object.Kind == "Node" && isCommon(object.APIVersion, object.Kind):
		return object.Name
	case r.Component() == "kubelet":
		return cmp.Or(r.Source.Host, r.ReportingInstance)
	}
	return ""
}

// A search is the lookups for one record.
type search struct {
	*Enricher
	ctx context.Context
	// impatient says that later records wait behind this one, so a slow answer is not waited for.
	impatient bool
	// interrupted says that ctx ended before the search did, and slow that an answer was not waited for.
	interrupted, slow bool
}

// workloadKinds are their own workload when nothing owns them.
var workloadKinds = []string{"Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "ReplicaSet", "ReplicationController"}

// workload follows owners to the top. If a lookup fails, it gives the highest that it knows of, and the failure.
func (s *search) workload(ref corev1.ObjectReference, at *entry) (top event.Workload, failure *entry) {
	if at.seen && isCommon(ref.APIVersion, ref.Kind) && slices.Contains(workloadKinds, ref.Kind) {
		top = event.Workload{Kind: ref.Kind, Name: ref.Name}
	}
	for range maxOwners {
		owner := mainOwner(at.owners)
		// A node owns its static pods, and is no workload.
		if owner == nil || (owner.Kind == "Node" && owner.APIVersion == "v1") {
			break
		}
		top = event.Workload{Kind: owner.Kind, Name: owner.Name}
		ref.APIVersion, ref.Kind, ref.Name, ref.UID = owner.APIVersion, owner.Kind, owner.Name, owner.UID
		at = s.object(&ref, false)
		// No role can foresee every operator's kind, so one that may not be read counts as the top.
		if at.outcome == forbidden && !isCommon(ref.APIVersion, ref.Kind) {
			break
		}
		if at.failed() {
			return top, at
		}
	}
	return top, nil
}

func mainOwner(owners []metav1.OwnerReference) *metav1.OwnerReference {
	if len(owners) == 0 {
		return nil
	}
	controller := slices.IndexFunc(owners, func(o metav1.OwnerReference) bool { return o.Controller != nil && *o.Controller })
	return &owners[max(controller, 0)]
}
