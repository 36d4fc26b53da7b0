package eventtest

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/event"
)

// The size of the cluster that Traffic models. Its Events are about activePods at any time.
const namespaces, workloads, nodes, activePods = 200, 2000, 300, 50

// Traffic makes the enriched Events of a large cluster. Names and UIDs are random, so they compress as badly as real ones.
// Each pod starts and stops, and one in four has a failing probe and a crash loop in between.
type Traffic struct {
	rand      *rand.Rand
	workloads []workload
	pods      [activePods]pod
	version   int
}

type workload struct {
	namespace string
	event.Enrichment
}

type pod struct {
	event.Enrichment
	object corev1.ObjectReference
	// reasons are those of the pod's next Events, and last holds its latest Event of each reason.
	reasons []string
	last    map[string]corev1.Event
	address string
}

// NewTraffic returns traffic whose first version is 1,000,000 or just above.
func NewTraffic(seed uint64) *Traffic {
	t := &Traffic{rand: rand.New(rand.NewPCG(seed, 0)), version: 1_000_000} //nolint:gosec // seeded on purpose
	teams := make([]map[string]string, namespaces)
	for i := range teams {
		team := t.word(7)
		teams[i] = map[string]string{"kubernetes.io/metadata.name": team + "-prod", "team": team, "pod-security.kubernetes.io/enforce": "baseline"}
	}
	for i := range workloads {
		team, name, hash := teams[i%namespaces], t.word(6)+"-"+t.word(5), t.word(10)
		release := fmt.Sprintf("%d.%d.%d", t.rand.IntN(4), t.rand.IntN(40), t.rand.IntN(10))
		t.workloads = append(t.workloads, workload{team["kubernetes.io/metadata.name"], event.Enrichment{
			Workload: event.Workload{Kind: "Deployment", Name: name}, NamespaceLabels: team,
			Labels: map[string]string{
				"app.kubernetes.io/name": name, "app.kubernetes.io/instance": name, "app.kubernetes.io/version": release,
				"app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": name + "-" + release, "pod-template-hash": hash,
			},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name + "-" + hash, UID: t.uid(), Controller: new(true), BlockOwnerDeletion: new(true),
			}},
		}})
	}
	return t
}

// Next returns the next version, written at a time.
func (t *Traffic) Next(now time.Time) *event.Record {
	p := &t.pods[t.rand.IntN(activePods)]
	if len(p.reasons) == 0 {
		*p = t.newPod()
	}
	reason, at := p.reasons[0], metav1.NewTime(now.Truncate(time.Second))
	p.reasons = p.reasons[1:]
	e, recurs := p.last[reason]
	if !recurs {
		name := fmt.Sprintf("%s.%x", p.object.Name, now.UnixNano()+t.rand.Int64N(1e9))
		e = corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: name, Namespace: p.object.Namespace, UID: t.uid(), CreationTimestamp: at},
			InvolvedObject: p.object, Reason: reason, FirstTimestamp: at,
			Source: corev1.EventSource{Component: "kubelet", Host: p.Node}, ReportingController: "kubelet", ReportingInstance: p.Node,
		}
		e.Type, e.Message = t.describe(p, reason)
	}
	t.version += 1 + t.rand.IntN(20)
	e.ResourceVersion, e.LastTimestamp, e.Count = strconv.Itoa(t.version), at, e.Count+1
	p.last[reason] = e
	r := event.New(&e)
	r.Written, r.ClusterName, r.Enrichment = at.Time, "prod-eu", new(p.Enrichment)
	return r
}

func (t *Traffic) newPod() pod {
	w, node := t.workloads[t.rand.IntN(workloads)], t.rand.IntN(nodes)
	reasons := "Scheduled Pulling Pulled Created Started "
	if t.rand.IntN(4) == 0 {
		reasons += strings.Repeat("Unhealthy Unhealthy BackOff Created Started ", 3)
	}
	w.Node = fmt.Sprintf("ip-10-%d-%d-%d.eu-west-1.compute.internal", node%3, node*7%251, node*13%241)
	return pod{
		Enrichment: w.Enrichment, reasons: strings.Fields(reasons + "Killing"), last: map[string]corev1.Event{},
		address: fmt.Sprintf("10.244.%d.%d:8080", node%256, t.rand.IntN(256)),
		object: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: w.namespace, Name: w.OwnerReferences[0].Name + "-" + t.word(5),
			UID: t.uid(), ResourceVersion: strconv.Itoa(t.version), FieldPath: "spec.containers{app}",
		},
	}
}

func (t *Traffic) describe(p *pod, reason string) (eventType, message string) {
	o, image := p.object, "images.example.com/"+p.Workload.Name+":"+p.Labels["app.kubernetes.io/version"]
	switch reason {
	case "Scheduled":
		message = fmt.Sprintf("Successfully assigned %s/%s to %s", o.Namespace, o.Name, p.Node)
	case "Pulling":
		message = fmt.Sprintf("Pulling image %q", image)
	case "Pulled":
		took := time.Duration(t.rand.IntN(9000)) * time.Millisecond
		message = fmt.Sprintf("Successfully pulled image %q in %s (%s including waiting). Image size: %d bytes.", image, took, took, t.rand.IntN(1e9))
	case "Unhealthy":
		return corev1.EventTypeWarning, fmt.Sprintf(`Liveness probe failed: Get "http://%s/healthz": dial tcp %[1]s: connect: connection refused`, p.address)
	case "BackOff":
		return corev1.EventTypeWarning, fmt.Sprintf("Back-off restarting failed container app in pod %s_%s(%s)", o.Name, o.Namespace, o.UID)
	default:
		message = reason + " container app"
	}
	return corev1.EventTypeNormal, message
}

func (t *Traffic) word(letters int) string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	word := make([]byte, letters)
	for i := range word {
		word[i] = alphabet[t.rand.IntN(len(alphabet))]
	}
	return string(word)
}

func (t *Traffic) uid() types.UID {
	hex := fmt.Sprintf("%016x%016x", t.rand.Uint64(), t.rand.Uint64())
	return types.UID(hex[:8] + "-" + hex[8:12] + "-4" + hex[13:16] + "-8" + hex[17:20] + "-" + hex[20:])
}
