package enrich

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
)

const (
	allPods     = "/api/v1/pods"
	podsPerTeam = 11
	listVersion = "500"
)

// putList serves objects, which are in the order of their keys, as a list in pages.
func (s *server) putList(path string, objects []*corev1.Pod) {
	for from, token := 0, ""; from == 0 || token != ""; from += pageSize {
		to := min(from+pageSize, len(objects))
		meta := metav1.ListMeta{ResourceVersion: listVersion}
		if to < len(objects) {
			meta.Continue, meta.RemainingItemCount = strconv.Itoa(to), new(int64(len(objects)-to))
		}
		s.put(path+token, map[string]any{"metadata": meta, "items": objects[from:to]})
		token = meta.Continue
	}
}

// deployTeams gives each of many namespaces a Deployment, and returns a record about each pod, in the order of a list.
func (s *server) deployTeams(teams int) (records []*event.Record) {
	lists := map[string][]*corev1.Pod{}
	add := func(prefix, resource, namespace string, object *corev1.Pod) {
		object.Namespace = namespace
		collection := prefix + "/namespaces/" + namespace + "/" + resource
		s.put(collection+"/"+object.Name, object)
		lists[collection] = append(lists[collection], object)
		lists[prefix+"/"+resource] = append(lists[prefix+"/"+resource], object)
	}
	for team := range teams {
		name := fmt.Sprintf("team-%05d", team)
		add("/apis/apps/v1", "deployments", name, owned(name))
		add("/apis/apps/v1", "replicasets", name, owned("rs", by("apps/v1", "Deployment", name)))
		for i := range podsPerTeam {
			pod := labelled(fmt.Sprintf("pod-%02d", i), "app", name, by("apps/v1", "ReplicaSet", "rs"))
			pod.Spec.NodeName = fmt.Sprint("node-", i)
			add("/api/v1", "pods", name, pod)
			records = append(records, aboutTeamPod(name, pod.Name, "400"))
		}
	}
	for path, objects := range lists {
		s.putList(path, objects)
	}
	return records
}

func aboutTeamPod(team, name, version string) *event.Record {
	r := about("v1", "Pod", name)
	r.Namespace, r.InvolvedObject.Namespace, r.InvolvedObject.ResourceVersion = team, team, version
	return r
}

// knowTeams gives the enricher the copy of the teams' namespaces that its watch would keep.
func knowTeams(e *Enricher) {
	byName := map[string]*result{}
	for team := range 10_000 {
		found := &result{outcome: present, labels: map[string]string{"team": "pay"}}
		byName[fmt.Sprintf("/team-%05d", team)], byName[fmt.Sprint("/team-", team)] = found, found
	}
	e.followers.Store(&followers{namespaces: &follower[*result]{Enricher: e, firstList: cacheOnly, kept: byName}})
}

// teamStorm fails unless each record gets its own team's workload and its own node, and is deleted if its pod is named gone.
func teamStorm(t *testing.T, e *Enricher, records []*event.Record) time.Duration {
	t.Helper()
	knowTeams(e)
	keys := make([]string, len(records))
	for i, r := range records {
		keys[i] = r.InvolvedObject.Namespace + " " + r.InvolvedObject.Name
	}
	return stormOf(t, e, keys, func(i int) *event.Record { return records[i] }, func(key string) string {
		team, pod, _ := strings.Cut(key, " ")
		node, err := strconv.Atoi(strings.TrimPrefix(pod, "pod-"))
		if err != nil {
			return "pay deleted"
		}
		return fmt.Sprintf("%s pay Deployment %[1]s node-%d", team, node)
	})
}

func TestAStormOverAThousandNamespacesTakesAFewLists(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, change := range map[string]func([]*event.Record){
		"in the order of a list": func([]*event.Record) {},
		"at random":              func(r []*event.Record) { random.Shuffle(len(r), func(i, j int) { r[i], r[j] = r[j], r[i] }) },
		"about pods that have gone": func(records []*event.Record) {
			for _, r := range records {
				r.InvolvedObject.Name += "-gone"
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *server, e *Enricher) {
				records := s.deployTeams(1000)
				s.latency = 5 * time.Millisecond
				change(records)
				// One by one would take 13,000 requests.
				if took := teamStorm(t, e, records); s.requests("/") > 200 || took > 5*time.Second {
					t.Errorf("it took %s and %d requests", took, s.requests("/"))
				}
				s.wantAtMostFiftyASecond(t)
			})
		})
	}
}

func TestAClusterThatIsLargerThanTheCacheIsListedInParts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		records := s.deployTeams(2000)
		e := s.enricher(t, func(c *Config) { c.CacheBytes = 2 << 20 })
		// A list of each namespace and a request for each owner would take 6,000 requests.
		if took := teamStorm(t, e, records); s.requests("/") > 1000 {
			t.Errorf("it took %s and %d requests", took, s.requests("/"))
		}
	})
}

func TestAllNamespacesAreNotListedIfTheRoleOrTheScopeIsNarrower(t *testing.T) {
	for name, c := range map[string]struct {
		restrict func(*server, *Enricher)
		lists    int
	}{
		"the role forbids it":         {func(s *server, _ *Enricher) { s.answer(allPods+"?", http.StatusForbidden) }, 1},
		"some namespaces are watched": {func(_ *server, e *Enricher) { e.watchedNamespaces = []string{"shop"} }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *server, e *Enricher) {
				records := s.deployTeams(100)
				c.restrict(s, e)
				if teamStorm(t, e, records); s.requests(allPods) != c.lists || s.requests("/") > 500 || s.warnings() > 0 {
					t.Errorf("%d lists of all pods, %d requests, and the log %s", s.requests(allPods), s.requests("/"), &s.log)
				}
			})
		})
	}
}

func TestASnapshotAnswersOnlyWhatItCanKnow(t *testing.T) {
	const team, path = "team-00099", "/api/v1/namespaces/team-00099/pods/"
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		records := s.deployTeams(100)
		unscheduled := s.bodies[path+"pod-01"].(*corev1.Pod)
		unscheduled.Spec.NodeName = ""
		teamStorm(t, e, slices.Clone(records[:500]))

		unscheduled.Spec.NodeName = "node-b"
		scheduled := aboutTeamPod(team, "pod-01", "400")
		scheduled.Reason = "Scheduled"
		wantFound(t, e, scheduled, team+" pay Deployment "+team+" node-b")

		s.put(path+"newer", owned("newer"))
		wantFound(t, e, aboutTeamPod(team, "newer", "501"), "newer pay")
		s.put(path+"unversioned", owned("unversioned"))
		wantFound(t, e, aboutTeamPod(team, "unversioned", ""), "unversioned pay")

		successor := owned("pod-02")
		successor.UID = "a successor"
		s.put(path+"pod-02", successor)
		aboutSuccessor := aboutTeamPod(team, "pod-02", "501")
		aboutSuccessor.InvolvedObject.UID = successor.UID
		wantFound(t, e, aboutSuccessor, "pod-02 pay")

		aboutPredecessor := aboutTeamPod(team, "pod-03", "300")
		aboutPredecessor.InvolvedObject.UID = "a predecessor"
		wantFound(t, e, aboutPredecessor, "pay deleted")
		wantFound(t, e, aboutTeamPod(team, "pod-04", "400"), team+" pay Deployment "+team+" node-4")
		if n := s.requests(path); n != 4 {
			t.Errorf("%d pods were asked for; want the scheduled one, the two new ones and the successor", n)
		}

		s.put(path+"pod-05", labelled("pod-05", "app", "relabelled"))
		time.Sleep(e.config.CacheTTL)
		wantFound(t, e, aboutTeamPod(team, "pod-05", "400"), "relabelled pay")
	})
}

func TestAPartialSnapshotCallsNoUnlistedPodGone(t *testing.T) {
	b := newSnapshotBuilder("shop/b", 1<<20)
	b.version, b.expires = listVersion, time.Now().Add(time.Hour)
	b.add("shop/a", new(manifest))
	if found, known := newServer().enricher(t, nil).answer(b.snapshot, &aboutTeamPod("shop", "a", "400").InvolvedObject); known {
		t.Errorf("it answers %+v", found)
	}
}

func TestAnExpiredSnapshotGivesItsRoomBack(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		records := s.deployTeams(100)
		teamStorm(t, e, records[:500])
		key := collection{resource: commonKinds["Pod"]}.cacheKey()
		before := cachedBytes(key, e.cache.get(key))
		time.Sleep(e.config.CacheTTL)
		wantFound(t, e, aboutPod(0), "pod-0 pay Deployment web node-a")
		if after := cachedBytes(key, e.cache.get(key)); before < 100_000 || after > 1000 {
			t.Errorf("the list of pods took %d bytes, and now takes %d", before, after)
		}
	})
}

func TestALongListHoldsUpAnotherFeedOnlyBriefly(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		records := s.deployTeams(1000)
		s.listLatency = time.Second
		var storm sync.WaitGroup
		storm.Go(func() { enriched(t, e, records[:500]...) })
		time.Sleep(5 * time.Second)
		began := time.Now()
		wantFound(t, e, aboutPod(0), "pod-0 pay Deployment web node-a")
		waited := time.Since(began)
		storm.Wait()
		if waited > 2*slowLookupAfter || time.Since(began) < 30*time.Second {
			t.Errorf("the lookup took %s, and the storm %s more", waited, time.Since(began))
		}
	})
}
