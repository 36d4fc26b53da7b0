package sim

// The faults that tenants bring: one team's dead URL, kinds that cannot be looked up, and odd Events.

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	deadNamespace = "shop-eu"
	// Lookups of these kinds are forbidden, or hang, where the plan says so.
	forbiddenKind, hangingKind = "Ingress", "Service"
	// maxURLBytes stands for the server's limit on a request's header.
	maxURLBytes = 4096
)

// A tenantPlan is drawn apart from the plan, so that the finders still find.
type tenantPlan struct {
	moreSinkFaults, deadTargets, deadLetters bool
	forbidden, hanging                       bool
	oddEvents, deletions                     bool
	// emptyDir gives each process a spool of its own, as the default install does.
	emptyDir bool
	// giveUpAfter is zero for auto.
	giveUpAfter time.Duration
}

func (t tenantPlan) enriches() bool { return t.forbidden || t.hanging }

// patience is the least time before a record may be given up, or be judged without its lookup.
func (t tenantPlan) patience() time.Duration { return cmp.Or(t.giveUpAfter, 5*time.Minute) }

// with runs f on other random numbers, unless this seed has none for it.
func (w *world) with(other *rand.Rand, f func()) {
	if other == nil {
		return
	}
	usual := w.rand
	w.rand = other
	f()
	w.rand = usual
}

func (w *world) drawTenants() {
	if w.plan.replace {
		return // noticing a new history is best effort
	}
	w.tenants = tenantPlan{
		moreSinkFaults: w.chance(50), deadTargets: w.chance(35), deadLetters: w.chance(35),
		forbidden: w.chance(20), hanging: w.chance(15), oddEvents: w.chance(35), deletions: w.chance(35),
		giveUpAfter: pick(w, 20*time.Second, 5*time.Minute, 0, 0),
	}
	w.plan.poison = w.plan.poison || w.chance(20)
	w.tenants.emptyDir = !w.plan.spool && w.chance(30)
	if w.tenants.hanging {
		w.lastingTrouble()
	}
	w.tell("tenants: %+v", w.tenants)
	for _, r := range w.receivers {
		r.poisonStatus = pick(w, http.StatusBadRequest, http.StatusForbidden, http.StatusInternalServerError)
		r.templated = w.tenants.deadTargets && !r.paced
		r.byLabel = w.tenants.enriches() && w.chance(50)
		r.hasDeadLetter = w.tenants.deadLetters
		// Few outages of a dead letter would meet a record by chance.
		r.deadLetterRefusals = pick(w, 0, 3)
	}
}

func (w *world) tenantStep() {
	switch t, r := w.tenants, pick(w, w.receivers...); w.rand.IntN(16) {
	case 0, 1:
		faults := []string{"403", "404", "500"}
		if t.patience() > longestFault {
			faults = append(faults, "random 500", "random 500", "random 500")
		}
		when(t.moreSinkFaults, func() { w.breakSink(faults...) })
	case 2, 3:
		when(r.templated && !r.targetDead, func() {
			// With 503 it is an outage of the target, which must cost nothing.
			r.targetStatus = pick(w, http.StatusNotFound, http.StatusNotFound, http.StatusServiceUnavailable)
			if r.targetStatus == http.StatusNotFound {
				r.targetDeaths = append(r.targetDeaths, time.Now())
			}
			w.breakFor(r, fmt.Sprint("target answers ", r.targetStatus), &r.targetDead)
		})
	case 4, 8:
		when(r.hasDeadLetter && !r.deadLetterDown, func() { w.breakFor(r, "dead letter down", &r.deadLetterDown) })
	case 5, 6:
		when(t.oddEvents, w.writeOdd)
	case 7:
		when(t.deletions, w.deleteNamespace)
	}
}

func (w *world) breakFor(r *receiver, fault string, broken *bool) {
	end, d := trouble(&r.partTroubles), w.duration()
	w.tell("%s: %s for %s", r.host, fault, d)
	*broken = true
	w.later(d, func() {
		*broken = false
		end()
	})
}

func (w *world) writeOdd() {
	name := fmt.Sprint("e", w.rand.IntN(300)) + pick(w, "", strings.Repeat("x", maxURLBytes), "\x80", "\xff")
	w.etcd.alter = func(v *version) {
		switch w.rand.IntN(3) {
		case 0:
			v.event.LastTimestamp.Time = time.Date(pick(w, -1, 10000), 1, 1, 0, 0, 0, 0, time.UTC)
		case 1:
			v.postdated = true
			ahead := metav1.NewTime(w.etcd.now().Add(24*time.Hour + w.upTo(time.Minute)).Truncate(time.Second))
			v.event.ManagedFields = append(v.event.ManagedFields, metav1.ManagedFieldsEntry{Manager: "tenant", Time: &ahead})
		}
	}
	w.etcd.put(pick(w, namespaces...), name, false)
	w.etcd.alter = nil
	w.fired["odd Event"]++
}

// deleteNamespace deletes Events far younger than the TTL.
func (w *world) deleteNamespace() {
	namespace := pick(w, namespaces...)
	doomed := slices.DeleteFunc(w.etcd.existing(), func(v *version) bool { return v.event.Namespace != namespace })
	w.remove(doomed...)
	w.fired["namespace deleted"] += len(doomed)
}

// involvedObject makes about one Event in ten concern each of the kinds in trouble.
func involvedObject(namespace, name string) corev1.ObjectReference {
	ref := corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: "object-" + name[:2]}
	switch {
	case strings.HasPrefix(name, "marker"):
	case strings.HasSuffix(name, "3"):
		ref.APIVersion, ref.Kind = "networking.k8s.io/v1", forbiddenKind
	case strings.HasSuffix(name, "7"):
		ref.Kind = hangingKind
	}
	return ref
}

// cannotBeLookedUp reports whether the version's object never answers.
func (w *world) cannotBeLookedUp(v *version) bool {
	kind := v.event.InvolvedObject.Kind
	return (w.tenants.forbidden && kind == forbiddenKind) || (w.tenants.hanging && kind == hangingKind)
}

// serveLookup gives every object the label team: pay. Nothing may be listed.
func (w *world) serveLookup(r *http.Request) (*http.Response, error) {
	segments := strings.Split(r.URL.Path, "/")
	switch {
	case r.URL.RawQuery != "":
		return refuse(status(http.StatusForbidden, metav1.StatusReasonForbidden)), nil
	case w.tenants.forbidden && slices.Contains(segments, "ingresses"):
		w.fired["forbidden lookup"]++
		return refuse(status(http.StatusForbidden, metav1.StatusReasonForbidden)), nil
	case w.tenants.hanging && slices.Contains(segments, "services"):
		w.fired["hanging lookup"]++
		w.unlocked(func() { <-r.Context().Done() })
		return nil, r.Context().Err()
	}
	body, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"team": "pay"}}})
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body))}, err
}
