package migration

import (
	"slices"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

func TestEveryTypeOfReceiverIsCarriedOverOrGetsItsNearestWay(t *testing.T) {
	migrated := rig.Run(t, "migrate", "testdata/receivers/all.yaml")
	wantStatus(t, migrated, 1, "opscenter sink", "Use an eventbridge sink", "bigquery sink", "Use an archive sink", "inMemory sink",
		"kinesis:PutRecords", "firehose:PutRecordBatch", "events:DescribeEventBus")
	if errors := strings.Count(migrated.Stderr, "error: "); errors != 3 {
		t.Errorf("%d errors:\n%s", errors, migrated.Stderr)
	}
	wantFile(t, "testdata/receivers/new.yaml", migrated.Stdout)
	wantValid(t, migrated.Stdout)

	payloads := previewed(t, migrated.Stdout, loss("recurrence-first-time", "event.json"))
	if len(payloads) != 18 {
		t.Errorf("%d sinks", len(payloads))
	}
	const laidOut = `{"text":"BackOff: again"}`
	for sink, want := range map[string]string{
		"sqs": laidOut, "sns": laidOut, "kinesis": laidOut, "firehose": laidOut, "eventbridge": laidOut, "webhook": laidOut, "kafka": laidOut,
		"opsgenie": `{"message":"BackOff in one","alias":"u1","description":"again","tags":["event","Pod"],"details":{"name":"a"},"priority":"P2"}`,
	} {
		if !slices.Equal(payloads[sink], []string{want}) {
			t.Errorf("%s: got %q, want %s", sink, payloads[sink], want)
		}
	}
	for sink, got := range payloads {
		if len(got) != 1 || !strings.Contains(got[0], "again") {
			t.Errorf("%s: got %q", sink, got)
		}
	}
}
