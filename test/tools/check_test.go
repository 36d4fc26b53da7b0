package tools

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

func TestCheckPassesAWorkingConfigAndWritesNothing(t *testing.T) {
	s := newScene(t)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodHead {
			t.Errorf("the webhook got a %s", r.Method)
		}
	}))
	defer hook.Close()
	dir, proxy := t.TempDir(), s.cluster.StartProxy(t)
	config := s.config("spool: {dir: %s/spool}\nsinks: {hook: {webhook: {url: %q}}, log: {file: {path: %s/log/events}}, off: {enabled: false, stdout: {}}}", dir, hook.URL, dir)
	s.through(rig.Access{Proxy: proxy}).run("check", "--config", config).want(0,
		"ok API server "+proxy.URL+" is v1.", "ok access: Events may list, watch events in namespace "+s.ns, "ok access: election", "ok access: enrichment",
		"ok namespace "+s.ns+" exists", "is not there yet", "ok spool", "ok sink hook", "ok sink log",
	).wantNo("warn", "FAIL", "sink off")
	wantNoWrites(t, proxy)
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it created %s", left[0].Name())
	}
	report := decode[struct {
		OK     bool
		Checks []struct{ Check, Status string }
	}](s.run("check", "-c", file(t, "sinks: {a: {stdout: {}}}"), "-o", "json").want(0, "events in all namespaces"))
	if !report.OK || report.Checks[0].Check != "API server" || report.Checks[0].Status != "ok" {
		t.Errorf("got %+v", report)
	}
}

func TestCheckNamesEachMissingPermissionUntilTheExporterCanRun(t *testing.T) {
	s := newScene(t)
	account := s.as("exporter")
	s.cluster.Grant(t, s.ns, "exporter", rule("", "list", "events"))
	const sinks = "leaderElection: {deputies: 1}\nsinks: {console: {stdout: {}}}"
	config := s.config(sinks)
	missing := []string{
		"FAIL access: Events may not watch events in namespace " + s.ns + "; grant that with a Role there",
		"FAIL access: checkpoint may not create configmaps and get, update configmaps/event-exporter-checkpoint",
		"get, update, watch leases.coordination.k8s.io/event-exporter-checkpoint-deputy-0",
		"warn access: enrichment may not get", "deployments.apps", "4 of 8 checks failed",
	}
	rig.Eventually(t, "the grant to hold", func() bool { return !strings.Contains(account.run("check", "-c", config).Stdout, "not list") })
	account.run("check", "-c", config).want(1, missing...)
	// From a laptop whose own namespace is another, and which lacks the sinks' variables.
	sceneOn(t, s.cluster).run("check", "--cluster-only", "--as", "system:serviceaccount:"+s.ns+":exporter",
		"-c", s.config("leaderElection: {deputies: 1}\nsinks: {a: {webhook: {url: '${UNSET}'}}}")).want(1, missing[:5]...).wantNo("UNSET", "sink a")

	named := func(r rbacv1.PolicyRule, suffix string) rbacv1.PolicyRule {
		r.ResourceNames = []string{rig.CheckpointName + suffix}
		return r
	}
	const leases = "coordination.k8s.io"
	s.cluster.Grant(t, s.ns, "exporter", rule("", "watch", "events"), rule("", "create", "configmaps"), named(rule("", "get update", "configmaps"), ""),
		rule(leases, "create", "leases"), named(rule(leases, "get update", "leases"), ""), named(rule(leases, "get update watch", "leases"), "-deputy-0"))
	rig.Eventually(t, "check to pass", func() bool { return account.run("check", "-c", config).Code == 0 })
	account.export(sinks)
	s.cluster.WaitCheckpoint(t, s.ns, "console", s.cluster.Emit(t, s.ns, 1))
	account.run("check", "-c", config).want(0, "is readable, and holds 1 sink", "warn access: enrichment")
	account.run("status", "-c", config).want(0, "console ok")
	account.run("check", "-c", s.config("sinks: {team: {match: [{labels: {team: pay}}], stdout: {}}}")).want(1, "FAIL access: enrichment", "sink team waits for lookups")
	account.run("check", "-c", config, "--as", "someone").want(1, "--as needs the verb impersonate")
}

func TestCheckReportsEveryFailureWithItsCure(t *testing.T) {
	s := newScene(t)
	_, err := s.cluster.Client.CoreV1().ConfigMaps(s.ns).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: rig.CheckpointName}, Data: map[string]string{rig.CheckpointKey: `{"version": 99}`},
	}, metav1.CreateOptions{})
	must(t, err)
	locked := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer locked.Close()
	config := file(t, fmt.Sprintf(`source: {namespaces: [typo]}
spool: {dir: %s}
sinks:
  down: {webhook: {url: "http://%s/hook?token=hunter2"}}
  locked: {webhook: {url: %q, bearerToken: hunter2}}
  unmounted: {webhook: {url: %[3]q, tls: {caFile: %s}}}
  fine: {stdout: {}}`, file(t, ""), rig.FreeAddress(t), locked.URL, filepath.Join(t.TempDir(), "ca.pem")))
	sinks := []string{"FAIL sink down", "connection refused", "correct sinks.down.webhook", "FAIL sink locked", "401", "is its Secret mounted?", "ok sink fine"}
	s.run("check", "-c", config).want(1, sinks...).
		want(1, "FAIL namespace typo does not exist; create it, or correct source.namespaces", "a newer release wrote it", "FAIL spool", "not a directory").
		wantNo("hunter2")
	s.through(rig.Access{Token: "wrong"}).run("check", "-c", config, "-o", "json").want(1, "renew the credentials", `"ok": false`)
	s.through(rig.Access{Proxy: &rig.Proxy{URL: "https://" + rig.FreeAddress(t)}}).run("check", "-c", config).want(1, "FAIL API server").want(1, sinks...)
	s.run("check", "-c", file(t, "sinks: {a: {webhook: {url: '${UNSET}'}}}")).want(2, "UNSET is not set")
	s.run("check").want(2, `"config" not set`)
	s.run("status").want(1, "a newer release wrote it")
}
