package enrich

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/source"
)

const podList = "/api/v1/namespaces/shop/pods"

// listPods serves the pods that exist now as a list too, and returns their names in its order.
func (s *server) listPods() (names []string) {
	var listed []*corev1.Pod
	for _, path := range slices.Sorted(maps.Keys(s.bodies)) {
		if name, ok := strings.CutPrefix(path, pods); ok {
			names = append(names, name)
			listed = append(listed, s.bodies[path].(*corev1.Pod))
		}
	}
	s.putList(podList, listed)
	return names
}

// storm passes Events about the named pods, and fails unless each record is as want says.
func storm(t *testing.T, e *Enricher, names []string, want func(name string) string) time.Duration {
	t.Helper()
	return stormOf(t, e, names, func(i int) *event.Record { return about("v1", "Pod", names[i]) }, want)
}

func stormOf(t *testing.T, e *Enricher, names []string, record func(int) *event.Record, want func(name string) string) time.Duration {
	t.Helper()
	began, got := time.Now(), 0
	_ = e.Wrap(yielding(len(names), record))(
		t.Context(), dedupe.Position{}, func(entry *source.Entry) error {
			if found := summary(entry.Record); found != want(names[got]) {
				return fmt.Errorf("got %q", found)
			}
			got++
			return nil
		})
	if got < len(names) {
		t.Fatalf("the record about %s is not %q", names[got], want(names[got]))
	}
	return time.Since(began)
}

func running(name string) string { return name + " pay Deployment web node-a" }

func TestAStormAboutManyPodsIsAnsweredByLists(t *testing.T) {
	orders := map[string]func([]string) []string{
		"in the order of a list": func(names []string) []string { return names },
		"five Events each": func(names []string) []string {
			return slices.Sorted(slices.Values(slices.Repeat(names, 5)))
		},
		"at random": func(names []string) []string {
			rand.New(rand.NewPCG(1, 2)).Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
			return names
		},
	}
	for name, order := range orders {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *server, e *Enricher) {
				s.deploy(10_000)
				s.latency = 5 * time.Millisecond
				// One by one would take 208 s.
				if took := storm(t, e, order(s.listPods()), running); took > 45*time.Second {
					t.Errorf("it took %s and %d requests", took, s.requests("/"))
				}
				s.wantAtMostFiftyASecond(t)
				if len(e.planner.pending)+len(e.planner.running) > 0 {
					t.Error("pending lookups or a bulk list are left over")
				}
			})
		})
	}
}

func TestAListTellsWhichPodsHaveGone(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		s.deploy(300)
		s.put(pods+"pod-7", &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "pod-7", UID: "a successor"}})
		names := s.listPods()
		for i := range 5000 {
			names = append(names, fmt.Sprint("job-", i))
		}
		took := storm(t, e, names, func(name string) string {
			if name == "pod-7" || strings.HasPrefix(name, "job-") {
				return "pay deleted"
			}
			return running(name)
		})
		if took > 15*time.Second {
			t.Errorf("it took %s, where one by one takes 110 s", took)
		}
	})
}

func TestAPodThatIsNewerThanTheListHasNotGone(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		s.deploy(100)
		storm(t, e, s.listPods(), running)
		s.deploy(101)
		if wantFound(t, e, aboutPod(100), running("pod-100")); s.requests(podList+"?") == 0 {
			t.Errorf("the requests were %q", s.paths)
		}
	})
}

func TestAListThatFailsCallsNoPodGone(t *testing.T) {
	for name, fault := range map[string]func(*server){
		"forbidden":      func(s *server) { s.answer(podList+"?", http.StatusForbidden) },
		"expired midway": func(s *server) { s.answer(podList+"?continue=250", http.StatusGone) },
		"not a list":     func(s *server) { s.put(podList, struct{}{}) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *server, e *Enricher) {
				s.deploy(1000)
				names := s.listPods()
				fault(s)
				storm(t, e, names, running)
				// A group of lookups that is still small may read the first page only to learn the length.
				if begun := s.requests(podList + "?continue=&"); begun < 1 || begun > 2 || s.warnings() > 0 {
					t.Errorf("%d pages were asked for, and the log is %s", s.requests(podList+"?"), &s.log)
				}
			})
		})
	}
}

func TestAFewLookupsListNoLargeNamespace(t *testing.T) {
	for lookups, pages := range map[int]int{20: 0, 150: 1} {
		simulate(t, func(t *testing.T, s *server, e *Enricher) {
			s.deploy(5000)
			if storm(t, e, s.listPods()[4000:4000+lookups], running); s.requests(podList+"?") != pages {
				t.Errorf("%d lookups read %d pages", lookups, s.requests(podList+"?"))
			}
		})
	}
}

func TestPodsThatRecurAreNotAllAskedForAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.deploy(3000)
		e, names := s.enricher(t, nil), s.listPods()
		s.answer(podList+"?", http.StatusForbidden)
		storm(t, e, names, running)

		time.Sleep(2 * time.Minute)
		if took := storm(t, e, names, running); took > 15*time.Second {
			t.Errorf("the second round took %s", took)
		}

		// In the end each is asked for, however busy the lookups are.
		time.Sleep(10 * time.Minute)
		before := s.requests(pods)
		if storm(t, e, names, running); s.requests(pods)-before != len(names) {
			t.Errorf("%d lookups", s.requests(pods)-before)
		}
	})
}

func TestListsThatHangArePaused(t *testing.T) {
	for name, c := range map[string]struct {
		namespaces int
		cacheTTL   time.Duration
	}{
		"in many namespaces":     {40, time.Minute},
		"for more than cacheTTL": {1, 5 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newServer()
				s.listLatency = time.Hour
				e := s.enricher(t, func(config *Config) { config.CacheTTL = c.cacheTTL })
				knowTeams(e)
				began, unenriched := time.Now(), 0
				_ = e.Wrap(yielding(1000, func(i int) *event.Record {
					r := aboutPod(i)
					r.Namespace = fmt.Sprint("team-", i%c.namespaces)
					r.InvolvedObject.Namespace = r.Namespace
					return r
				}))(t.Context(), dedupe.Position{}, func(entry *source.Entry) error {
					if entry.Record.Unenriched() {
						unenriched++
					}
					return nil
				})
				// One by one takes 21 s, and finding out that lists hang 10 s.
				if took := time.Since(began); took > 35*time.Second || unenriched > 0 {
					t.Errorf("it took %s, and %d records are unenriched", took, unenriched)
				}
			})
		})
	}
}

func TestPagesDoNotQueueBehindAnotherFeedsLookups(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		s.deploy(5000)
		names := s.listPods()
		ctx, stop := context.WithCancel(t.Context())
		var other sync.WaitGroup
		other.Go(func() {
			_ = e.Wrap(yielding(100_000, func(i int) *event.Record { return about("v1", "Service", fmt.Sprint("service-", i)) }))(
				ctx, dedupe.Position{}, func(*source.Entry) error { return nil })
		})
		defer other.Wait()
		defer stop()
		// The pods, their ReplicaSet and their Deployment each wait out the other feed's queue once, which takes 11 s.
		if took := storm(t, e, names[4500:], running); took > time.Minute {
			t.Errorf("it took %s", took)
		}
		s.change(func() { s.wantAtMostFiftyASecond(t) })
	})
}

// A lookup reuses its reference for the next owner, though a bulk list may still hold its waiter.
func TestAWaiterKeepsItsOwnReference(t *testing.T) {
	ref := corev1.ObjectReference{Name: "rs"}
	w, _ := newListPlanner().add(nil, &ref, nil)
	if ref.Name = "web"; w.ref.Name != "rs" {
		t.Errorf("the waiter now asks for %q", w.ref.Name)
	}
}
