package cloud

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
)

func TestOnlyARequestToTheServiceAsksForCredentials(t *testing.T) {
	var askedForAWS, askedForGoogle atomic.Int32
	counting := func(count *atomic.Int32) *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			count.Add(1)
			w.WriteHeader(http.StatusForbidden)
		}))
		t.Cleanup(server.Close)
		return server
	}
	// There are no static credentials, so each library would ask its server.
	env := append(servers.NoCloudEnv(t), "AWS_REGION="+servers.AWSRegion,
		"AWS_CONTAINER_CREDENTIALS_FULL_URI="+counting(&askedForAWS).URL, "GCE_METADATA_HOST="+counting(&askedForGoogle).Listener.Addr().String())
	cluster := rig.SharedCluster(t)
	namespace := cluster.Namespace(t)
	var config strings.Builder
	fmt.Fprintf(&config, "source: {namespaces: [%s]}\nsinks:\n", namespace)
	for key, keys := range sinkKeys {
		fmt.Fprintf(&config, "  %[1]s: {%[1]s: {%s, endpoint: 'https://%s'}}\n", key, keys, rig.FreeAddress(t))
	}
	// Preview gets the samples of every namespace.
	_, sinksOnly, _ := strings.Cut(config.String(), "\n")
	file := rig.WriteFile(t, t.TempDir(), "config.yaml", sinksOnly)
	for _, args := range [][]string{{"validate"}, {"preview", "-f", filepath.Join(rig.Root(t), "event", "testdata", "awkward.json")}} {
		command := rig.Command(t, append(args, "--config", file)...)
		command.Env = append(command.Env, env...)
		if p := rig.StartProcess(t, command); p.Wait(t) != 0 || !strings.Contains(p.Stdout(), "pubsub") {
			t.Errorf("%s printed:\n%.2000s", args[0], p.Stdout())
		}
	}
	exporter := rig.StartExporter(t, rig.ExporterOptions{Config: config.String(), Env: env, Kubeconfig: cluster.Kubeconfig(t, rig.Access{Namespace: namespace})})
	for key := range sinkKeys {
		cluster.WaitCheckpoint(t, namespace, key, nil)
	}
	if askedForAWS.Load()+askedForGoogle.Load() > 0 {
		t.Errorf("before any Event, there were %d requests for AWS's credentials and %d for Google's", askedForAWS.Load(), askedForGoogle.Load())
	}

	cluster.Emit(t, namespace, 1)
	for key := range sinkKeys {
		exporter.WaitLog(t, key, "found no credentials")
	}
	if askedForAWS.Load() == 0 || askedForGoogle.Load() == 0 {
		t.Error("the servers that count were never asked, so they prove nothing")
	}
}
