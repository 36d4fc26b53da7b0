package tools

import (
	"regexp"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

var podName = regexp.MustCompile(`  pod/(\S+)`)

// pods lists the pods in tail's rows.
func pods(text string) string {
	var names []string
	for _, match := range podName.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return strings.Join(names, " ")
}

func waitForOutput(t *testing.T, p *rig.Process, text string) {
	t.Helper()
	p.WaitUntil(t, text, func() bool { return strings.Contains(p.Stdout(), text) })
}

func TestTailShowsWhatExistsInTimeOrderAndThenFollows(t *testing.T) {
	s := newScene(t)
	s.occur("a-newest", time.Minute)
	s.occur("b-oldest-and-with-a-name-that-is-long", 3*time.Minute, normal)
	middle := s.occur("c-middle", 2*time.Minute)
	proxy := s.cluster.StartProxy(t)
	tail := s.through(rig.Access{Proxy: proxy}).start("tail")
	waitForOutput(t, tail, "a-newest")
	s.occur("d-live", 0, saying(hostile))
	s.cluster.Recur(t, middle)
	waitForOutput(t, tail, "(x2 over 2m")
	tail.Stop(t)

	r := finish(t, tail).want(0, "TIME TYPE REASON OBJECT MESSAGE", `evil \u001b[2J`, "line two")
	if got := pods(r.Stdout); got != "b-oldest-and-with-a-name-that-is-long c-middle a-newest d-live c-middle" {
		t.Errorf("the order is %s", got)
	}
	lines := strings.Split(strings.TrimSpace(r.Stdout), "\n")
	for _, line := range lines[1:] {
		if strings.Index(line, "pod/") != strings.Index(lines[0], "OBJECT") {
			t.Errorf("the columns are not aligned:\n%s", r.Stdout)
		}
	}
	wantNoWrites(t, proxy)
	if lookups := proxy.Requests(rig.Is("get", "pods")); len(lookups) > 0 {
		t.Errorf("%d lookups were made for a table that shows none", len(lookups))
	}
}

func TestTailSurvivesA410WithoutMissingOrRepeating(t *testing.T) {
	t.Parallel()
	s := sceneOn(t, rig.StartCluster(t, rig.ClusterOptions{}))
	want := s.cluster.Emit(t, s.ns, 5)
	proxy := s.cluster.StartProxy(t)
	tail := s.through(rig.Access{Proxy: proxy}).start("tail", "-o", "json")
	proxy.WaitRequests(t, rig.Is("watch", "events"), 1)

	away := proxy.Inject(t, rig.Is("", "events"), rig.Hang)
	proxy.CutConnections()
	away.WaitFired(t, 1)
	want = append(want, s.cluster.Emit(t, s.ns, 5)...)
	s.cluster.Etcd.Compact(t)
	lists := func() int {
		return len(proxy.Requests(func(r rig.Request) bool { return rig.Is("list", "events")(r) && r.Query.Get("fieldSelector") == "" }))
	}
	before := lists()
	away.Lift()
	tail.WaitUntil(t, "the list that follows a 410", func() bool { return lists() > before })
	waitForOutput(t, tail, want[len(want)-1].Name)
	want = append(want, s.occur("z-after", 0))
	waitForOutput(t, tail, "z-after")
	tail.Stop(t)
	verdict := rig.Judge(want, records(t, tail.Stdout()))
	if len(verdict.Gaps) != 1 {
		t.Errorf("%d gaps; want 1", len(verdict.Gaps))
	}
	verdict.Gaps = nil
	verdict.WantExact(t)
}

func TestTailFiltersAsRulesDo(t *testing.T) {
	s := newScene(t)
	labels := map[string]string{"app": "db"}
	spec := corev1.PodSpec{NodeName: s.ns, Containers: []corev1.Container{{Name: "app", Image: "db"}}}
	owner, err := s.cluster.Client.AppsV1().StatefulSets(s.ns).Create(t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "own"},
		Spec: appsv1.StatefulSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		},
	}, metav1.CreateOptions{})
	must(t, err)
	s.cluster.Token(t, s.ns, "default")
	_, err = s.cluster.Client.CoreV1().Pods(s.ns).Create(t.Context(), &corev1.Pod{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Name: "owned", Labels: labels, OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))},
	}}, metav1.CreateOptions{})
	must(t, err)
	s.occur("owned", 30*time.Minute)
	s.occur("pulled", 20*time.Minute, normal)
	s.occur("often", 10*time.Minute, saying("password=hunter2 "+hostile), func(e *corev1.Event) { e.Count = 7 })
	elsewhere := sceneOn(t, s.cluster)
	elsewhere.occur("far-"+s.ns, 0)
	config := s.config("redact: [hunter2]\nsinks: {pager: {drop: [{name: owned}], slack: {url: '${UNSET}'}}}")

	for args, want := range map[string]string{
		"--type warning":                           "owned often",
		"--reason Pulled,Other":                    "pulled",
		"--reason Pull":                            "",
		"--kind pod --name o.* --min-count 2":      "often",
		"--message ^Image":                         "pulled",
		"--drop reason=Pulled --drop name=of.*":    "owned",
		"--when event.count>5":                     "often",
		"--field-selector type=Normal":             "pulled",
		"--since 25m":                              "pulled often",
		"--last 2":                                 "pulled often",
		"--last 0":                                 "",
		"--last 1 -l app=db":                       "owned",
		"sts/own":                                  "owned",
		"po/pulled":                                "pulled",
		"node/" + s.ns:                             "owned",
		"-A --name far-" + s.ns:                    "far-" + s.ns,
		"--last 2 -n " + s.ns + "," + elsewhere.ns: "often far-" + s.ns,
		"--sink pager --config " + config:          "often",
	} {
		if got := pods(s.run(strings.Fields("tail --no-follow " + args)...).want(0).Stdout); got != want {
			t.Errorf("tail %s shows %q; want %q", args, got, want)
		}
	}
	paged := file(t, "source: {pageSize: 1}\nsinks: {a: {stdout: {}}}")
	if got := pods(s.run("tail", "--no-follow", "-n", s.ns, "-c", paged).want(0).Stdout); got != "owned pulled often" {
		t.Errorf("a list of several pages shows %q", got)
	}
	s.run("tail", "--no-follow", "-o", "wide").want(0, "pod/owned statefulset/own "+s.ns+" kubelet")
	s.run("tail", "--no-follow", "--last", "1").want(0, "Showing the last 1 Event;")
	s.run("tail", "--no-follow", "-n", "typo").want(0, "No Events found in namespace typo")
	r := s.run("tail", "--no-follow", "-o", "json", "--config", config).want(0, `"labels":{"app":"db"}`)
	r.wantNo("hunter2", "UNSET")
	if got := records(t, r.Stdout); len(got) != 3 || !strings.HasSuffix(got[2].Message, hostile) {
		t.Errorf("the JSON does not decode to the Events:\n%s", r.Stdout)
	}
}

func TestTailSaysWhyItCannot(t *testing.T) {
	s := newScene(t)
	s.as("nobody").run("tail").want(1, `not allowed to list events in namespace `+s.ns, `grant the verb "list"`)
	s.through(rig.Access{Token: "wrong"}).run("tail").want(1, "does not accept the credentials")
	s.through(rig.Access{Proxy: &rig.Proxy{URL: "https://" + rig.FreeAddress(t)}}).run("tail").want(1, "connection refused")
	s.cluster.Grant(t, s.ns, "lister", rule("", "list", "events"))
	lister := s.as("lister")
	rig.Eventually(t, "the grant to hold", func() bool { return lister.run("tail", "--no-follow").Code == 0 })
	lister.start("tail").WaitLog(t, "not allowed to watch events")
	s.occur("unknown", 0)
	lister.run("tail", "--no-follow", "-l", "app=db").want(0, "left out, because a lookup failed")
	pipe(t, "", "tail").want(2, "no cluster to talk to")
	for args, want := range map[string]string{
		"--reason *":           "write .* for any text",
		"--when event.cuont>1": "cuont",
		"--since yesterday":    "want a duration such as 30m",
		"--last 100001":        "want a number from 0 to 100000",
		"--drop colour=red":    "want field=regexp",
		"-l app!=web":          "want key=regexp",
		"-o yaml":              "want one of text, json, wide",
		"-n Not_A_Name":        "is not a namespace's name",
		"--field-selector a=b": "cannot select Events by",
		"-A -n shop":           "none of the others can be",
		"web":                  "KIND/NAME",
		"--sink pager":         "--sink needs --config",
		"--sink b -c " + s.config("sinks: {a: {stdout: {}}}"):                         `no sink "b"; it has: a`,
		"-l a=b -c " + s.config("enrich: {enabled: false}\nsinks: {a: {stdout: {}}}"): "enrich.enabled",
	} {
		s.run(strings.Fields("tail "+args)...).want(2, want)
	}
}
