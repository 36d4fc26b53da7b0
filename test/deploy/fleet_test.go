package deploy

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
)

// A fleet is the chart's default install with one webhook. It plays the Deployment's controller and the kubelet.
type fleet struct {
	*installation
	sink *rig.Receiver
	pods []*rig.Exporter
	// proxy, if set, is the pods' way to the API server. binary, if set, is what new pods run.
	proxy  *rig.Proxy
	binary string
	// envs holds each pod's environment, for the commands that run in it.
	envs map[*rig.Exporter]rig.ExporterOptions
}

func newFleet(t *testing.T, cluster *rig.Cluster, name string) *fleet {
	t.Helper()
	f := &fleet{installation: prepareOn(t, cluster), sink: rig.StartReceiver(t), envs: map[*rig.Exporter]rig.ExporterOptions{}}
	f.release = name
	f.configure(t)
	return f
}

// configure upgrades the chart. The pods that start afterwards have the new config.
func (f *fleet) configure(t *testing.T, values ...string) {
	t.Helper()
	f.helm(t, "--set", strings.Join(append(values, "fullnameOverride="+f.release, "config.sinks.hook.webhook.url="+f.sink.URL), ","))
}

func (f *fleet) launch(t *testing.T, options rig.ExporterOptions) *rig.Exporter {
	t.Helper()
	options.Binary = f.binary
	pod := rig.StartExporter(t, options)
	f.pods, f.envs[pod] = append(f.pods, pod), options
	return pod
}

func (f *fleet) startPod(t *testing.T) *rig.Exporter {
	t.Helper()
	return f.launch(t, f.replica(t, f.proxy))
}

// begin starts two pods, and waits until the sink works.
func (f *fleet) begin(t *testing.T) {
	t.Helper()
	f.startPod(t).WaitLog(t, "exporting")
	f.startPod(t).WaitReady(t)
	f.sink.WaitFor(t, f.Emit(t, f.namespace, 1))
}

// leaderFirst sorts the pods, and returns a copy of the list.
func (f *fleet) leaderFirst(t *testing.T) []*rig.Exporter {
	t.Helper()
	f.pods = slices.DeleteFunc(f.pods, (*rig.Exporter).Exited)
	rig.Eventually(t, "a leader", func() bool {
		i := slices.IndexFunc(f.pods, func(pod *rig.Exporter) bool { return pod.Metric(t, "leader") == 1 })
		if i >= 0 {
			f.pods[0], f.pods[i] = f.pods[i], f.pods[0]
		}
		return i >= 0
	})
	return slices.Clone(f.pods)
}

// rollOut stops an old pod once a new one is ready, and starts the next in the same instant.
func (f *fleet) rollOut(t *testing.T) {
	t.Helper()
	old := f.leaderFirst(t)
	next := f.startPod(t)
	for i, pod := range old {
		options := f.replica(t, f.proxy)
		next.WaitReady(t)
		if pod.Signal(syscall.SIGTERM); i+1 < len(old) {
			next = f.launch(t, options)
		}
	}
	for _, pod := range old {
		if code := pod.Wait(t); code != 0 {
			t.Errorf("an old pod ended with the status %d", code)
		}
	}
}

// exec runs a command in a pod.
func (f *fleet) exec(t *testing.T, pod *rig.Exporter, args ...string) string {
	t.Helper()
	cmd := rig.Command(t, append(args, "--config", pod.ConfigFile, "--kubeconfig", f.envs[pod].Kubeconfig)...)
	cmd.Env = slices.Concat(cmd.Env, f.envs[pod].Env, []string{"SERVER_ADDRESS=127.0.0.1:0"})
	return run(t, cmd)
}

// waitSpooled waits until every pod's spool has an Event.
func (f *fleet) waitSpooled(t *testing.T, e *corev1.Event) {
	t.Helper()
	for _, pod := range f.pods {
		_, rest, _ := strings.Cut(f.envs[pod].Config, " dir: ")
		dir, _, _ := strings.Cut(rest, "\n")
		rig.Eventually(t, "a spool to have "+e.Name, func() bool {
			return strings.Contains(rig.Run(t, "history", "--from", dir, "-n", e.Namespace, "-o", "json").Stdout, rig.ID(e))
		})
	}
}

// blockPort has the same effect as a NetworkPolicy that drops packets: each pod is told of a port on which nothing answers.
func (f *fleet) blockPort(t *testing.T) {
	t.Helper()
	const open, blocked = ":9103", ":9104"
	f.proxy = f.StartProxy(t)
	f.proxy.Inject(t, rig.Is("", "configmaps"), func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "-peers") {
			upstream.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(blocked), []byte(open))))
		answer := httptest.NewRecorder()
		upstream.ServeHTTP(answer, r)
		for _, match := range regexp.MustCompile(`(127\.[\d.]+)`+open).FindAllStringSubmatch(answer.Body.String(), -1) {
			// A listener that accepts nothing lets a caller wait.
			if l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", match[1]+blocked); err == nil {
				t.Cleanup(func() { _ = l.Close() })
			}
		}
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		w.WriteHeader(answer.Code)
		_, _ = w.Write(bytes.ReplaceAll(answer.Body.Bytes(), []byte(open), []byte(blocked)))
	})
}
