package observe

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/checkpoint"
	"event-exporter/internal/kube/eventtime"
	"event-exporter/internal/story"
)

const (
	// maxSubjects workloads and nodes take about 30 MiB.
	maxSubjects = 100_000
	// maxWordBytes bounds the text that a client chooses.
	maxWordBytes = 64
)

// A subject is all that is kept of a workload or a node.
type subject struct {
	name, uid string
	watch     *watch
	// list is the number of the watch's last list before the subject was seen.
	list uint32
	health
	progress
}

// metadata holds the fields that workloads, nodes and revisions share.
type metadata struct {
	Name, Namespace, UID, ResourceVersion string
	Generation                            int64
	CreationTimestamp                     eventtime.Lenient
	Annotations                           struct {
		Revision string `json:"deployment.kubernetes.io/revision"`
		History  string `json:"deployment.kubernetes.io/revision-history"`
	}
	ManagedFields []managedFields
}

type managedFields struct {
	Manager, Subresource string
	Time                 eventtime.Lenient
	FieldsV1             struct {
		Spec struct {
			Template *struct{} `json:"f:template"`
		} `json:"f:spec"`
	}
}

// written returns when the API server last wrote the object, as far as the object tells.
func (m *metadata) written(withStatus bool) time.Time {
	latest := m.CreationTimestamp.Time
	for _, entry := range m.ManagedFields {
		if entry.Time.After(latest) && (withStatus || entry.Subresource == "") {
			latest = entry.Time.Time
		}
	}
	return latest.UTC()
}

// writeTime is now for an object whose managedFields were removed.
func (o *Observer) writeTime(m *metadata) time.Time {
	if len(m.ManagedFields) == 0 {
		return o.Clock.Now().Truncate(time.Second)
	}
	return m.written(true)
}

type condition struct {
	Type, Reason   string
	Status         corev1.ConditionStatus
	LastUpdateTime eventtime.Lenient
}

type conditions []condition

func (all conditions) of(conditionType string) condition {
	if i := slices.IndexFunc(all, func(c condition) bool { return c.Type == conditionType }); i >= 0 {
		return all[i]
	}
	return condition{}
}

// A workload holds the fields of a Deployment, StatefulSet or DaemonSet that are decoded.
type workload struct {
	Metadata metadata
	Spec     struct {
		Replicas, ProgressDeadlineSeconds int32
		Paused                            bool
		Selector                          metav1.LabelSelector
		Template                          digest
		UpdateStrategy                    struct {
			Type          string
			RollingUpdate struct{ Partition int32 }
		}
	}
	Status struct {
		ObservedGeneration                                          int64
		Replicas, UpdatedReplicas, ReadyReplicas, AvailableReplicas int32
		CurrentRevision, UpdateRevision                             string
		// These are a DaemonSet's names for the same.
		DesiredNumberScheduled, CurrentNumberScheduled, UpdatedNumberScheduled, NumberReady, NumberAvailable int32
		Conditions                                                                                           conditions
	}
}

// A digest tells whether a template has changed. It never leaves the process.
type digest uint64

var digestSeed = maphash.MakeSeed()

func (d *digest) UnmarshalJSON(text []byte) error {
	*d = digest(maphash.Bytes(digestSeed, text))
	return nil
}

// pods counts a workload's pods.
type pods struct{ desired, existing, updated, ready, available int32 }

func (w *workload) pods() pods {
	s := &w.Status // of each sum, a workload has only one part
	return pods{
		desired: w.Spec.Replicas + s.DesiredNumberScheduled, existing: s.Replicas + s.CurrentNumberScheduled,
		updated: s.UpdatedReplicas + s.UpdatedNumberScheduled, ready: s.ReadyReplicas + s.NumberReady, available: s.AvailableReplicas + s.NumberAvailable,
	}
}

// isHealthy demands that no rollout is stuck, because the old pods stay ready while the new ones fail.
func (w *workload) isHealthy() bool {
	p, strategy := w.pods(), w.Spec.UpdateStrategy
	waitsForPeople := w.Spec.Paused || strategy.Type == string(appsv1.OnDeleteStatefulSetStrategyType) || strategy.RollingUpdate.Partition > 0
	return p.ready >= max(p.desired, p.existing, 1) && (p.updated >= p.desired || waitsForPeople)
}

func (w *workload) place() (namespace, version string) {
	return w.Metadata.Namespace, w.Metadata.ResourceVersion
}

func (o *Observer) seeWorkload(w *workload, s sight) {
	known := o.subjectOf(&w.Metadata, s)
	if known != nil && o.Rollouts.Enabled {
		o.followRollout(known, w, s)
	}
	if known != nil && o.Recoveries.Enabled {
		known.pods = w.pods().ready
		o.noteHealth(known, w.isHealthy(), &w.Metadata, s)
	}
}

type node struct {
	Metadata metadata
	Status   struct{ Conditions conditions }
}

func (n *node) place() (namespace, version string) { return "", n.Metadata.ResourceVersion }

// trouble names what is wrong with a node, or is empty.
func (n *node) trouble() string {
	if n.Status.Conditions.of(string(corev1.NodeReady)).Status != corev1.ConditionTrue {
		return story.NodeNotReady
	}
	for _, pressure := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable} {
		if n.Status.Conditions.of(string(pressure)).Status == corev1.ConditionTrue {
			return string(pressure)
		}
	}
	return ""
}

// seeNode opens a problem for a node that was healthy. A node that is not ready yet after it has joined has none.
func (o *Observer) seeNode(n *node, s sight) {
	known, trouble := o.subjectOf(&n.Metadata, s), n.trouble()
	if known == nil {
		return
	}
	if trouble != "" && s.isNews && !known.healthySince.IsZero() {
		o.problemOf(known.name, o.Clock.Now()).addReason(trouble)
	}
	o.noteHealth(known, trouble == "", &n.Metadata, s)
}

// subjectOf finds or adds a subject. It returns nil for one that is deleted, or that there is no room for.
func (o *Observer) subjectOf(m *metadata, s sight) *subject {
	name := story.Subject(m.Namespace, s.kind, m.Name)
	known := o.subjects[name]
	if s.isDeleted || (known != nil && known.uid != m.UID) {
		delete(o.subjects, name)
		delete(o.rolling, name)
		known = nil
	}
	if s.isDeleted {
		return nil
	}
	if known == nil && len(o.subjects) >= maxSubjects {
		o.Metrics.Errors.Inc()
		o.retryLog.Error().Str("subject", name).Msgf("there are over %d workloads, so some get no Events; list fewer in source.namespaces", maxSubjects)
		return nil
	}
	if known == nil {
		known = &subject{name: name, uid: m.UID, watch: s.watch}
		o.subjects[name] = known
	}
	known.list = s.lists
	return known
}

// forgetUnlisted forgets the subjects that a watch's list did not show.
func (o *Observer) forgetUnlisted(w *watch) {
	maps.DeleteFunc(o.subjects, func(_ string, s *subject) bool { return s.watch == w && s.list != w.lists })
	maps.DeleteFunc(o.rolling, func(name string, _ checkpoint.Rolling) bool {
		namespace, kind, _ := story.Parts(name)
		return kind == w.kind && (w.namespace == "" || w.namespace == namespace) && o.subjects[name] == nil
	})
}
