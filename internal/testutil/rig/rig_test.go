package rig_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"event-exporter/internal/testutil/rig"
)

func TestJudgeTellsEachKindOfError(t *testing.T) {
	version := func(name, rv string, count int32) *corev1.Event {
		return &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: name, UID: types.UID(name), ResourceVersion: rv}, Count: count}
	}
	a1, a2, b, stray := version("a", "1", 1), version("a", "2", 2), version("b", "3", 1), version("c", "4", 1)
	gap := &corev1.Event{Reason: "ExportGap"}
	var got []rig.Record
	for _, e := range []*corev1.Event{a2, a1, a2, stray, gap} {
		got = append(got, rig.Record{Event: *e, ID: rig.ID(e)})
	}
	const want = "1 lost (such as n/b@3), 1 repeated (such as n/a@2), 1 unexpected (such as n/c@4), 1 out of order (such as n/a@1), 1 gaps"
	if verdict := rig.Judge([]*corev1.Event{a1, a2, b}, got).String(); verdict != want {
		t.Errorf("got  %s\nwant %s", verdict, want)
	}
}

func TestReceiverKeepsOnlyWhatItAccepts(t *testing.T) {
	receiver := rig.StartReceiver(t)
	receiver.Refuse(t, http.StatusBadRequest, func(r rig.Record) bool { return r.ID == "bad" })
	for _, body := range []string{`{"id":"a"}`, "{\"id\":\"b\"}\n{\"id\":\"c\"}\n", `[{"id":"d"},{"id":"e"}]`, `[{"id":"f"},{"id":"bad"}]`} {
		resp, err := http.Post(receiver.URL, "application/json", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
	}
	var ids []string
	for _, r := range receiver.Records() {
		ids = append(ids, r.ID)
	}
	if want := []string{"a", "b", "c", "d", "e"}; !slices.Equal(ids, want) {
		t.Errorf("kept %v, want %v", ids, want)
	}
}

func TestFaultsReachAClient(t *testing.T) {
	cluster := rig.StartCluster(t, rig.ClusterOptions{SeparateEventsEtcd: true})
	proxy := cluster.StartProxy(t)
	ns := cluster.Namespace(t)
	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig(t, rig.Access{Proxy: proxy}))
	if err != nil {
		t.Fatal(err)
	}
	events := kubernetes.NewForConfigOrDie(config).CoreV1().Events(ns)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()

	first := cluster.Emit(t, ns, 1)[0]
	snapshot := cluster.Etcd.Snapshot(t)
	cluster.Recur(t, first)
	cluster.Etcd.Compact(t)

	held := proxy.HoldWatches(t)
	watch, err := events.Watch(ctx, metav1.ListOptions{ResourceVersion: first.ResourceVersion})
	if err != nil {
		t.Fatal(err)
	}
	held.WaitFired(t, 1)
	held.Lift()
	if frame := <-watch.ResultChan(); !apierrors.IsResourceExpired(apierrors.FromObject(frame.Object)) {
		t.Errorf("a watch after Compact got %v, want a 410", frame)
	}

	throttled := proxy.Inject(t, rig.Is("list", "events"), rig.Status(http.StatusTooManyRequests))
	if _, err := events.List(ctx, metav1.ListOptions{}); !apierrors.IsTooManyRequests(err) {
		t.Errorf("an injected 429 arrived as %v", err)
	}
	throttled.Lift()

	cluster.Etcd.Restore(t, snapshot)
	if got := cluster.Events(t, ns); len(got) != 1 || rig.ID(got[0]) != rig.ID(first) {
		t.Errorf("after Restore the cluster holds %v, want the first version", got)
	}
	cluster.Etcd.Wipe(t)
	samples := cluster.CreateSamples(t)
	if got := cluster.Events(t, ""); len(got) != len(samples) || len(got) == 0 {
		t.Errorf("after Wipe the cluster holds %d Events, want only the %d samples", len(got), len(samples))
	}
}
