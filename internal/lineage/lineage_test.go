package lineage_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8srand "k8s.io/apimachinery/pkg/util/rand"

	"event-exporter/event"
	"event-exporter/internal/lineage"
)

func object(text string) lineage.Object {
	kind, name, _ := strings.Cut(text, "/")
	return lineage.Object{Kind: kind, Name: name}
}

func TestANameGoesOnlyToAWorkloadWhoseKindWouldGiveIt(t *testing.T) {
	for _, c := range []struct {
		owner, child string
		want         bool
	}{
		{"Deployment/api", "Pod/api-5d4f7c9b8-x2k9z", true},
		{"Deployment/api", "ReplicaSet/api-5d4f7c9b8", true},
		{"Deployment/api", "Pod/api-3282537294-x2k9z", true},
		{"Deployment/api", "Pod/api-gateway-5d4f7c9b8-x2k9z", false},
		{"Deployment/api", "Pod/api-postgresql-0", false},
		{"Deployment/api", "Pod/api-0", false},
		{"Deployment/api", "Pod/api-x2k9z", false},
		{"Deployment/api", "Job/api-29450881", false},
		{"StatefulSet/api", "Pod/api-0", true},
		{"StatefulSet/api", "Pod/api-5d4f7c9b8-x2k9z", false},
		{"StatefulSet/api", "Pod/api-1-0", false},
		{"DaemonSet/api", "Pod/api-x2k9z", true},
		{"DaemonSet/api", "Pod/api-cache", false},
		{"DaemonSet/api", "Pod/api-5d4f7c9b8-x2k9z", false},
		{"Job/api", "Pod/api-12-x2k9z", true},
		{"CronJob/api", "Pod/api-29450881-x2k9z", true},
		{"CronJob/api", "Pod/api-29450881-3-x2k9z", true},
		{"CronJob/api", "Pod/api-5d4f7c9b8-x2k9z", false},
		{"CronJob/api", "Job/api-migrate", false},
		{"Service/api", "Pod/api-x2k9z", false},
	} {
		if got := lineage.MayOwn(object(c.owner), object(c.child)); got != c.want {
			t.Errorf("%s and %s: got %t", c.owner, c.child, got)
		}
	}
}

// The names are made as in the API server's name generator and in the controllers.
func TestAWorkloadOfAnyLengthOwnsItsPods(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pod := func(base string) lineage.Object {
		return lineage.Object{Kind: "Pod", Name: base[:min(len(base), 58)] + k8srand.SafeEncodeString(strconv.Itoa(10_000+random.IntN(90_000)))}
	}
	indexed := func(job string) lineage.Object { return pod(job[:min(len(job), 58-len("-17-"))] + "-17-") }
	for length := 1; length <= 70; length++ {
		name := strings.Repeat("payments-operator", 5)[:length-1] + "a"
		replicaSet, job := name+"-"+k8srand.SafeEncodeString(strconv.Itoa(int(random.Uint32()|1<<24))), name+"-29450881"
		children := map[string][]lineage.Object{
			"Deployment": {{Kind: "ReplicaSet", Name: replicaSet}, pod(replicaSet + "-")},
			"DaemonSet":  {pod(name + "-")}, "Job": {pod(name + "-"), indexed(name)}, "StatefulSet": {{Kind: "Pod", Name: name + "-12"}},
		}
		if length <= 52 {
			children["CronJob"] = []lineage.Object{{Kind: "Job", Name: job}, pod(job + "-"), indexed(job)}
		}
		for kind, owned := range children {
			for _, child := range owned {
				owner, other := lineage.Object{Kind: kind, Name: name}, lineage.Object{Kind: kind, Name: "x" + name[1:]}
				if !lineage.MayOwn(owner, child) || lineage.MayOwn(other, child) || !strings.HasPrefix(child.Name, name[:min(length, lineage.KeptBytes)]) {
					t.Errorf("%v does not own %v, or %v does", owner, child, other)
				}
				if nearest, _ := lineage.Nearest(slices.SortedFunc(slices.Values([]lineage.Object{owner, other}), lineage.Compare), child); nearest != owner {
					t.Errorf("the nearest owner of %v is %v, want %v", child, nearest, owner)
				}
				if parent, ok := lineage.Parent(child); ok && parent != owner {
					t.Errorf("%v is taken for %v's, and is %v's", child, parent, owner)
				}
			}
		}
	}
}

func TestALookupComesBeforeAName(t *testing.T) {
	ownedBy := func(kind, name string) []metav1.OwnerReference {
		return []metav1.OwnerReference{{Kind: kind, Name: name}}
	}
	const pod = "Pod/web-5d4f7c9b8-x2k9z"
	for _, c := range []struct {
		object string
		found  *event.Enrichment
		want   string
	}{
		{pod, nil, "Deployment/web"},
		{pod, &event.Enrichment{Deleted: true}, "Deployment/web"},
		{pod, &event.Enrichment{}, pod},
		{pod, &event.Enrichment{Workload: object("Rollout/web")}, "Rollout/web"},
		{pod, &event.Enrichment{Workload: object("ReplicaSet/web-5d4f7c9b8")}, "Deployment/web"},
		{pod, &event.Enrichment{OwnerReferences: ownedBy("ReplicaSet", "web-5d4f7c9b8")}, "Deployment/web"},
		{pod, &event.Enrichment{OwnerReferences: ownedBy("DaemonSet", "web-5d4f7c9b8")}, "DaemonSet/web-5d4f7c9b8"},
		{"Pod/etcd-0", &event.Enrichment{OwnerReferences: ownedBy("Node", "0")}, "Pod/etcd-0"},
		{"Pod/db-0", nil, "StatefulSet/db"},
		{"Pod/backup-29450881-x2k9z", nil, "CronJob/backup"},
		{"Pod/proxy-https-x2k9z", nil, "Pod/proxy-https-x2k9z"},
		{"Node/worker-1", nil, "Node/worker-1"},
	} {
		involved := object(c.object)
		r := event.New(&corev1.Event{InvolvedObject: corev1.ObjectReference{Kind: involved.Kind, Name: involved.Name}})
		r.Enrichment = c.found
		if got, _ := lineage.WorkloadOf(r); got != object(c.want) || !lineage.IsUnder(r, got) {
			t.Errorf("%s with %+v: got %v, want %s", c.object, c.found, got, c.want)
		}
	}
}

func TestTheNearestOwnerWinsAndADoubtGivesNone(t *testing.T) {
	long := strings.Repeat("ledger", 10)
	cutPod := "Pod/" + long[:58] + "x2k9z"
	for _, c := range []struct{ workloads, child, want string }{
		{"Deployment/api StatefulSet/api DaemonSet/api", "Pod/api-0", "StatefulSet/api"},
		{"Deployment/api StatefulSet/api DaemonSet/api", "Pod/api-x2k9z", "DaemonSet/api"},
		{"Deployment/api StatefulSet/api DaemonSet/api", "Pod/api-5d4f7c9b8-x2k9z", "Deployment/api"},
		{"Deployment/api DaemonSet/api-https", "Pod/api-https-x2k9z", "DaemonSet/api-https"},
		{"Job/load Job/load-1", "Pod/load-1-x2k9z", "Job/load-1"},
		{"Deployment/api", "Pod/api-gateway-5d4f7c9b8-x2k9z", ""},
		{"Job/api DaemonSet/api", "Pod/api-x2k9z", ""},
		{"Deployment/" + long + " ReplicaSet/" + long + "-5d4f7c9b8 ReplicaSet/" + long + "-6c9f7d5b84", cutPod, "Deployment/" + long},
		{"Deployment/" + long + "-eu Deployment/" + long + "-us", cutPod, ""},
		{"", "Pod/api-0", ""},
	} {
		var workloads []lineage.Object
		for name := range strings.FieldsSeq(c.workloads) {
			workloads = append(workloads, object(name))
		}
		slices.SortFunc(workloads, lineage.Compare)
		if got, ok := lineage.Nearest(workloads, object(c.child)); got != object(c.want) || ok != (c.want != "") {
			t.Errorf("%s among %s: got %v, want %q", c.child, c.workloads, got, c.want)
		}
	}
}
