package cloud

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/fakecloud"
	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
	"event-exporter/sinks/sinktest"
)

func TestMain(m *testing.M) { rig.RunTests(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sinkKeys names each sink's destination.
var sinkKeys = map[string]string{
	"sqs": "queue: events.fifo", "sns": "topicARN: '" + topicARN + "'", "kinesis": "stream: events", "firehose": "stream: events",
	"eventbridge": "bus: events", "cloudwatch": "logGroup: events", "pubsub": "project: acme, topic: events",
}

// A destination is the far side of one sink.
type destination struct {
	*front
	// read returns the payloads that were stored.
	read func() []string
	// ordered says that read keeps the order in which an Event's versions were stored.
	ordered bool
}

func startDestinations(t *testing.T) map[string]destination {
	m := startMoto(t)
	address, err := url.Parse(m.url)
	must(t, err)
	// Unlike servers.Forward, this keeps the signature, by which moto finds the service.
	aws := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(address) }}
	google := fakecloud.New()
	readTopic := func() (bodies []string) {
		for _, message := range google.Messages() {
			bodies = append(bodies, message.Body)
		}
		return bodies
	}
	queue := &consumer{service: aws, moto: m, queue: "events.fifo"}
	subscriber := &consumer{service: aws, moto: m, queue: "from-sns.fifo"}
	return map[string]destination{
		"sqs": {startFront(t, queue, "sqs", failSQSEntry), queue.read, true},
		"sns": {startFront(t, subscriber, "sns", failSNSEntry), subscriber.read, true},
		"kinesis": {
			startFront(t, aws, "kinesis", failByPosition("Records", "Records", "FailedRecordCount", "ProvisionedThroughputExceededException")),
			func() []string { return m.readStream("events") }, true,
		},
		"firehose": {
			startFront(t, aws, "firehose", failByPosition("Records", "RequestResponses", "FailedPutCount", "ServiceUnavailableException")),
			func() []string { return m.readBucket("from-firehose") }, false,
		},
		"eventbridge": {
			startFront(t, aws, "events", failByPosition("Entries", "Entries", "FailedEntryCount", "AccessDeniedException")),
			func() []string { return m.readDetails("from-eventbridge") }, false,
		},
		"cloudwatch": {
			startFront(t, aws, "logs", failWhole(http.StatusBadRequest, `{"__type": "ThrottlingException"}`)),
			func() []string { return m.readLogGroup("events") }, false,
		},
		"pubsub": {startFront(t, google, "", failWhole(http.StatusTooManyRequests, `{"error": {"status": "RESOURCE_EXHAUSTED"}}`)), readTopic, true},
	}
}

// cloudEnv returns made-up credentials, and keeps the clouds' libraries from looking for others.
func cloudEnv(t *testing.T) []string {
	env := servers.NoCloudEnv(t)
	for name, value := range servers.AWSEnv() {
		env = append(env, name+"="+value)
	}
	return append(env, "AWS_REGION="+servers.AWSRegion)
}

func TestEveryCloudSinkDeliversThroughACrashAndPartialFailures(t *testing.T) {
	destinations := startDestinations(t)
	cluster := rig.SharedCluster(t)
	namespace := cluster.Namespace(t)
	var config strings.Builder
	fmt.Fprintf(&config, "source: {namespaces: [%s]}\nleaderElection: {enabled: false}\nenrich: {enabled: false}\nsinks:\n", namespace)
	for key, d := range destinations {
		fmt.Fprintf(&config, "  %[1]s: {%[1]s: {%s, endpoint: %q, timeout: 2m}}\n", key, sinkKeys[key], d.url)
	}
	options := rig.ExporterOptions{Config: config.String(), Env: cloudEnv(t), Kubeconfig: cluster.Kubeconfig(t, rig.Access{Namespace: namespace})}
	var owed []*corev1.Event
	emit := func(n int) {
		first := cluster.Emit(t, namespace, n)
		second := cluster.Recur(t, first[n-50:]...)
		owed = slices.Concat(owed, first, second, cluster.Recur(t, second[25:]...))
	}
	waitForCheckpoints := func(exporter *rig.Exporter) {
		for key := range destinations {
			// moto is slow, so this can take longer than the rig's patience on a busy machine.
			rig.Within(t, 5*time.Minute, key+"'s checkpoint", func() bool { return cluster.Position(t, namespace, key) >= rig.Newest(t, owed) })
		}
		if rejected := exporter.Metric(t, "sink_rejected_total"); rejected > 0 {
			t.Errorf("%v records were given up", rejected)
		}
	}

	exporter := rig.StartExporter(t, options)
	waitForCheckpoints(exporter)
	awkward := rig.NewEvent(namespace, "awkward")
	awkward.Message = sinktest.Awkward + " \ufffe\uffff"
	owed = cluster.Create(t, awkward)
	emit(2000)
	waitForCheckpoints(exporter)

	// At the crash, each sink has records that were stored but not acknowledged, and more in its queue.
	for _, d := range destinations {
		d.withholding.Store(true)
	}
	emit(2000)
	for key, d := range destinations {
		exporter.WaitUntil(t, "a write by "+key, func() bool { return d.withheld.Load() > 0 })
	}
	exporter.Kill()
	for _, d := range destinations {
		d.withholding.Store(false)
	}
	emit(1000)
	exporter = rig.StartExporter(t, options)
	waitForCheckpoints(exporter)
	exporter.Stop(t)

	check := rig.Command(t, "check", "--config", exporter.ConfigFile, "--kubeconfig", options.Kubeconfig)
	check.Env = append(check.Env, options.Env...)
	if p := rig.StartProcess(t, check); p.Wait(t) != 0 || strings.Count(p.Stdout(), "is reachable") < len(destinations) {
		t.Errorf("check printed:\n%s", p.Stdout())
	}
	for key, d := range destinations {
		t.Run(key, func(t *testing.T) {
			verdict := d.judge(t, owed)
			// Repeats show that the crash struck. Only a FIFO queue may drop them.
			fifo := strings.Contains(sinkKeys[key], ".fifo")
			if d.spoilt.Load() == 0 || (len(verdict.Repeated) == 0 && !fifo) {
				t.Errorf("a fault never fired; after %d failures: %s", d.spoilt.Load(), verdict)
			}
		})
	}
}

func (d destination) judge(t *testing.T, owed []*corev1.Event) rig.Verdict {
	var records []rig.Record
	for _, payload := range d.read() {
		parsed, err := rig.ParseRecords(strings.NewReader(payload))
		if err != nil || len(parsed) != 1 {
			t.Fatalf("%d records in %.300s: %v", len(parsed), payload, err)
		}
		if parsed[0].UID == owed[0].UID && parsed[0].Message != owed[0].Message {
			t.Errorf("the awkward message became %q", parsed[0].Message)
		}
		records = append(records, parsed[0])
	}
	verdict := rig.Judge(owed, records)
	if !d.ordered {
		verdict.Reordered = nil
	}
	verdict.WantNoLoss(t)
	t.Logf("%d versions in %d writes, of which %d failed: %s", len(owed), d.writes.Load(), d.spoilt.Load(), verdict)
	return verdict
}
