package enrich

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
)

func silencedFor(d time.Duration, object *corev1.Pod) *corev1.Pod {
	object.Annotations = map[string]string{event.SilenceAnnotation: time.Now().Add(d).In(time.FixedZone("", 7200)).Format(time.RFC3339)}
	return object
}

func TestWithoutTheRightToWatchASilenceComesFromLookups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		for _, collection := range []string{namespaces, "/api/v1/nodes", "/apis/apps/v1/deployments"} {
			s.answer(collection+"?", http.StatusForbidden)
		}
		s.put(pods+"p", owned("p", by("apps/v1", "ReplicaSet", "rs")))
		s.put(replicaSets+"rs", silencedFor(24*time.Hour, owned("rs", by("apps/v1", "Deployment", "web"))))
		s.put(deployments+"web", owned("web"))
		e := s.enricher(t, func(c *Config) { c.Silences = true })
		e.Start(t.Context())
		r := event.New(&corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}, InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: "shop", Name: "p"},
		})
		want := func(after time.Duration, isSilenced bool) {
			t.Helper()
			time.Sleep(after)
			if found := e.Lookup(t.Context(), r).Context(); found.SilencedUntil.IsZero() == isSilenced || found.Annotations != nil {
				t.Errorf("after %s more: %+v", after, found)
			}
		}
		want(0, false)
		s.put(namespaces+"/shop", silencedFor(20*time.Second, owned("shop")))
		want(silenceTTL+time.Second, true)
		want(15*time.Second, false)
		s.put(deployments+"web", silencedFor(90*time.Second, owned("web")))
		want(time.Minute, true)
		want(31*time.Second, false)
	})
}

func TestASilenceOutlivesItsNodeForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newServer().enricher(t, nil)
		f := &silenceFollower{Enricher: e, firstList: cacheOnly, afterlife: silenceAfterlife, keep: func(*manifest) (time.Time, bool) { return time.Now(), true }}
		f.replace(map[string]time.Time{})
		f.apply(new(manifest), true)
		for _, isKept := range []bool{true, false} {
			f.forgetDeleted()
			if until, _ := f.get(t.Context(), "", ""); until.IsZero() == isKept {
				t.Errorf("want kept to be %t", isKept)
			}
			time.Sleep(silenceAfterlife + time.Second)
		}
	})
}
