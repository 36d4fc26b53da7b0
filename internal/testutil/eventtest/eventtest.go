// Package eventtest makes Events for the tests and benchmarks of the hand-written codecs.
package eventtest

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"
)

// Random fills every field that corev1.Event has, so that a test fails when a newer k8s.io/api adds one.
func Random(seed int64) *corev1.Event {
	const century = 100 * 365 * 24 * 3600
	var e corev1.Event
	randfill.NewWithSeed(seed).NilChance(0.3).NumElements(1, 3).Funcs(
		func(f *metav1.FieldsV1, _ randfill.Continue) { *f = metav1.FieldsV1{} },
		func(t *metav1.TypeMeta, _ randfill.Continue) { *t = metav1.TypeMeta{} },
		func(m *metav1.ManagedFieldsEntry, c randfill.Continue) {
			m.Manager, m.Time = c.String(0), &metav1.Time{Time: time.Unix(c.Int63n(century), 0)}
		},
	).Fill(&e)
	if seed%2 == 0 {
		e.FirstTimestamp, e.LastTimestamp, e.Count = metav1.Time{}, metav1.Time{}, 0
	} else {
		e.EventTime = metav1.MicroTime{}
	}
	return &e
}

// Owners returns a pod's owner references.
func Owners() []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "checkout-5d9", UID: "1", Controller: new(true)}}
}
