//go:build soak

package routing_test

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

func TestSoakColdStartOnFiveThousandPods(t *testing.T) {
	s, sink := newScene(t), rig.StartReceiver(t)
	var owners []metav1.OwnerReference
	for i := range 100 {
		d := must(s.Client.AppsV1().Deployments(s.ns).Create(t.Context(), deployment(fmt.Sprint("web-", i), 0), metav1.CreateOptions{}))
		set := must(s.Client.AppsV1().ReplicaSets(s.ns).Create(t.Context(), &appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{Name: d.Name, OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("Deployment"))}},
			Spec:       appsv1.ReplicaSetSpec{Selector: d.Spec.Selector, Template: d.Spec.Template},
		}, metav1.CreateOptions{}))
		owners = append(owners, *metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet")))
	}
	all := s.createPods(t, 5000, 2, owners...)

	rig.Binary(t)
	began := time.Now()
	exporter := s.export(t, "", oneSink, sink.URL)
	sink.WaitFor(t, all)
	took, enriched := sink.Records()[len(all)-1].Received.Sub(began), countEnriched(sink)
	requests := len(s.proxy.Requests(rig.Is("", "")))
	rate := float64(requests) / took.Seconds()
	t.Logf("%d of %d enriched in %s; %d requests, of which %d lookups; %.1f a second; peak RSS %d MiB",
		enriched, len(all), took.Round(time.Second), requests, len(s.proxy.Requests(isLookup)), rate, exporter.PeakRSS(t)>>20)
	if enriched < len(all)*99/100 || took > 2*time.Minute || rate > 50 {
		t.Fail()
	}
}
