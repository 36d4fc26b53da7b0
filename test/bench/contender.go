package main

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"event-exporter/internal/testutil/rig"
)

// The contenders.
const (
	ours      = "event-exporter"
	fluentBit = "Fluent Bit"
	kee       = "kubernetes-event-exporter"
)

var peerVariables = map[string]string{fluentBit: "FLUENT_BIT_BIN", kee: "KUBERNETES_EVENT_EXPORTER_BIN"}

// An entrant is a contender, and how it is set up.
type entrant struct {
	contender string
	// config is the exporter's, less what all runs share; a receiver of kubernetes-event-exporter's; or Fluent Bit's URL.
	config string
	// The default install has both of these.
	enrich, spool bool
}

// bare turns enrichment and the spool off.
func (e entrant) bare() entrant { return entrant{contender: e.contender, config: e.config} }

func ndjsonTo(url string) string { return fmt.Sprintf("webhook: {url: %q, format: ndjson}", url) }

func (e entrant) available() bool {
	return e.contender == ours || os.Getenv(peerVariables[e.contender]) != ""
}

// webhookEntrant sends to a URL: Fluent Bit in batches, kubernetes-event-exporter singly, and the exporter in the format.
func webhookEntrant(contender, format, url string) entrant {
	switch contender {
	case fluentBit:
		return entrant{contender: contender, config: url}
	case kee:
		return entrant{contender: contender, config: fmt.Sprintf("webhook: {endpoint: %q}", url)}
	default:
		return ourEntrant(fmt.Sprintf("webhook: {url: %q, format: %s}", url, format))
	}
}

// ourEntrant is the default install, with one sink for each of the settings.
func ourEntrant(sinks ...string) entrant {
	config := []byte("sinks:\n")
	for i, settings := range sinks {
		config = fmt.Appendf(config, "  sink%d: {%s}\n", i, settings)
	}
	return entrant{contender: ours, config: string(config), enrich: true, spool: true}
}

// An endpoint is the API server, or a proxy in front of it.
type endpoint struct {
	url string
	ca  []byte
}

func (b *bench) kubeconfig(api endpoint) string {
	dir := rig.TempDir(b.t)
	return rig.WriteFile(b.t, dir, "kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c,
  clusters: [{name: c, cluster: {server: %q, certificate-authority: %q}}], users: [{name: c, user: {token: %q}}],
  contexts: [{name: c, context: {cluster: c, user: c, namespace: default}}]}`, api.url, rig.WriteFile(b.t, dir, "ca.pem", string(api.ca)), b.cluster.Config.BearerToken))
}

// start runs an entrant, with a checkpoint of its own if it is ours.
func (b *bench) start(e entrant, api endpoint) *rig.Process {
	t := b.t
	dir := rig.TempDir(t)
	kubeconfig := b.kubeconfig(api)

	var args []string
	switch e.contender {
	case ours:
		b.starts++
		config := fmt.Sprintf("checkpoint: {name: bench-%d}\nenrich: {enabled: %t}\n%s\n", b.starts, e.enrich, e.config)
		if e.spool {
			check(t, os.RemoveAll(b.spoolDir))
			config += fmt.Sprintf("spool: {dir: %s, maxBytes: 768Mi}\n", b.spoolDir)
		}
		exporter := rig.StartExporter(t, rig.ExporterOptions{Binary: b.build, Config: config, Kubeconfig: kubeconfig})
		if b.started != nil {
			b.started(exporter)
		}
		return exporter.Process
	case kee:
		args = []string{"-kubeconfig", kubeconfig, "-metrics-address", rig.FreeAddress(t), "-conf", rig.WriteFile(t, dir, "config.yaml",
			"logLevel: error\nomitLookup: true\nmaxEventAgeSeconds: 3600\nroute: {match: [{receiver: out}]}\nreceivers: [{name: out, "+e.config+"}]\n")}
	case fluentBit:
		sink, err := url.Parse(e.config)
		check(t, err)
		args = []string{
			"--flush", "0.1", "--quiet",
			"-i", "kubernetes_events", "-p", "kube_url=" + api.url, "-p", "kube_ca_file=" + rig.WriteFile(t, dir, "ca.pem", string(api.ca)),
			"-p", "kube_token_file=" + rig.WriteFile(t, dir, "token", b.cluster.Config.BearerToken), "-p", "kube_request_limit=500",
			"-o", "http", "-m", "*", "-p", "host=" + sink.Hostname(), "-p", "port=" + sink.Port(), "-p", "format=json_lines",
		}
	}
	command := exec.Command(os.Getenv(peerVariables[e.contender]), args...) //nolint:gosec,noctx // the operator names the peers; the rig ends them
	command.Env = []string{"HOME=" + dir}
	return rig.StartProcess(t, command)
}

// cpuTimeOnceQuiet includes the work that follows the last delivery, such as the spool's.
func cpuTimeOnceQuiet(t rig.TB, p *rig.Process) time.Duration {
	const period = 500 * time.Millisecond
	for {
		before := cpuTime(t, p)
		time.Sleep(period)
		if now := cpuTime(t, p); now-before < period/10 {
			return now
		}
	}
}

// cpuTime adds up the threads' run times, which the scheduler keeps far more finely than in ticks.
func cpuTime(t rig.TB, p *rig.Process) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.PID()))
	for _, path := range threads {
		data, _ := os.ReadFile(path) //nolint:gosec // a thread may have ended
		field, _, _ := strings.Cut(string(data), " ")
		nanoseconds, _ := strconv.ParseInt(field, 10, 64)
		total += time.Duration(nanoseconds)
	}
	// Ticks also cover the threads that have ended.
	return max(total, p.CPUTime(t))
}
