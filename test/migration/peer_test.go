package migration

import (
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"event-exporter/internal/testutil/rig"
)

// A peer is a running kubernetes-event-exporter.
type peer struct {
	*rig.Process
	receivers *receivers
	metrics   string
}

// patient lets it wait for a loaded machine. Of two keys with one name it takes the later.
const patient = "maxEventAgeSeconds: 3600\nkubeQPS: 500\nkubeBurst: 500\n"

func startPeer(t *testing.T, binary, input, kubeconfig string) *peer {
	address := rig.FreeAddress(t)
	p := &peer{receivers: startReceivers(t, input), metrics: "http://" + address + "/metrics"}
	file := rig.WriteFile(t, rig.TempDir(t), "config.yaml", mounted(input)+patient)
	command := exec.Command(binary, "-conf", file, "-kubeconfig", kubeconfig, "-metrics-address", address)
	command.Env = append([]string{"HOME=" + rig.TempDir(t), "TZ=UTC"}, p.receivers.env...)
	p.Process = rig.StartProcess(t, command)
	return p
}

var (
	nested    = regexp.MustCompile(`(?m)^(?:  config\.yaml: \||config:)\n(( +).*\n(?: .*\n)*)`)
	helmQuote = regexp.MustCompile("\\{\\{`(.*?)`\\}\\}|\\{\\{ \"(.*?)\" \\}\\}")
)

// mounted returns the file that a ConfigMap or a chart would give the pod.
func mounted(input string) string {
	parts := nested.FindStringSubmatch(input)
	if parts == nil {
		return input
	}
	config := strings.ReplaceAll("\n"+parts[1], "\n"+parts[2], "\n")
	return helmQuote.ReplaceAllString(config, "$1$2")
}

var handledMetric = regexp.MustCompile(`(?m)^\w*events_sent (\d+)$`)

func (p *peer) handled() int {
	response, err := http.Get(p.metrics)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	parts := handledMetric.FindSubmatch(page)
	if parts == nil {
		return 0
	}
	n, _ := strconv.Atoi(string(parts[1]))
	return n
}

// finish returns what it delivered. Nothing tells when its queues are empty, so this waits for quiet.
func (p *peer) finish(t *testing.T, events int) []delivery {
	const quiet = 2 * time.Second
	var got []delivery
	var since time.Time
	p.WaitUntil(t, "the old exporter to fall quiet", func() bool {
		now := p.receivers.all(p.Process)
		if since.IsZero() || len(now) != len(got) || p.handled() < events {
			got, since = now, time.Now()
		}
		return time.Since(since) > quiet
	})
	return got
}
