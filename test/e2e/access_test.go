package e2e

import (
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

// needs is all that the exporter may do without enrichment.
var needs = []string{
	"list events", "watch events",
	"get configmaps", "create configmaps", "update configmaps",
	"get leases", "create leases", "update leases",
}

// grant lets an account do each "verb resource".
func (s *scene) grant(account string, rights ...string) {
	s.t.Helper()
	var rules []rbacv1.PolicyRule
	for _, right := range rights {
		verb, resource, _ := strings.Cut(right, " ")
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{"", "coordination.k8s.io"}, Verbs: []string{verb}, Resources: []string{resource}})
	}
	s.cluster.Grant(s.t, s.ns, account, rules...)
}

// launchWithout starts the exporter with every right but one, and waits for the error that names it.
func (s *scene) launchWithout(right string) {
	s.t.Helper()
	s.elect()
	s.top["enrich"] = "{enabled: false}"
	s.access.Token = s.cluster.Token(s.t, s.ns, "exporter")
	s.grant("exporter", slices.DeleteFunc(slices.Clone(needs), func(r string) bool { return r == right })...)
	s.emit(10)
	s.launch().WaitLog(s.t, append(strings.Fields(right), `"level":"error"`)...)
	s.wantHealthy()
}

func TestRBACRefusalNamesVerbAndResourceAndIsRetried(t *testing.T) {
	t.Parallel()
	for _, right := range []string{"list events", "watch events", "create leases"} {
		t.Run(right, func(t *testing.T) {
			s := stable(t)
			s.launchWithout(right)
			s.grant("exporter", right)
			s.wantExact()
		})
	}
}

func TestForbiddenCheckpointDeliversNothingUntilGranted(t *testing.T) {
	t.Parallel()
	for _, right := range []string{"get configmaps", "create configmaps"} {
		t.Run(right, func(t *testing.T) {
			s := stable(t)
			s.launchWithout(right)
			s.exporter.WaitMetric(t, 3, "checkpoint_errors_total")
			if got := s.sink.Requests(); got > 0 {
				t.Errorf("the sink got %d requests while no position could be kept", got)
			}
			s.grant("exporter", right)
			s.wantExact()
		})
	}
}

func TestRotatedTokenIsPickedUp(t *testing.T) {
	s := stable(t)
	s.elect()
	s.top["enrich"] = "{enabled: false}"
	s.source["watchTimeout"] = "2s"
	dir := t.TempDir()
	rotate := func() string {
		return rig.WriteFile(t, dir, "token", s.cluster.Token(t, s.ns, "exporter"))
	}
	s.grant("exporter", needs...)
	s.access.TokenFile = rotate()
	s.begin()
	s.checkpointed()

	// A token dies with its account, even if another of the same name follows.
	if err := s.cluster.Client.CoreV1().ServiceAccounts(s.ns).Delete(t.Context(), "exporter", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	s.exporter.WaitMetric(t, 1, "source_errors_total", `reason="unauthorized"`)
	s.recur(s.emit(10)...)
	rotate()
	s.wantExact()
}

func TestAPIServerUnreachableAtStartIsRetried(t *testing.T) {
	s := stable(t)
	s.elect()
	s.emit(10)
	fault := s.proxy.Inject(t, everything, rig.Cut)
	s.launch().WaitUntil(t, "three attempts", func() bool { return fault.Fired() >= 3 })
	s.wantHealthy()
	fault.Lift()
	s.wantExact()
}
