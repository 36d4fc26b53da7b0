package textpost_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/exporter-examples/customsink/textpost"

	"event-exporter/sinks/sinktest"
)

func TestContract(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Destination {
		server := sinktest.NewServer(t, nil)
		settings := fmt.Sprintf("{url: %q, token: %s, timeout: %s}", server.URL, sinktest.Secret, sinktest.Timeout)
		return server.Destination(sinktest.Open(t, textpost.Type, settings))
	})
}

func TestARecordStaysOnOneLine(t *testing.T) {
	sink := sinktest.Open(t, textpost.Type, "{url: 'https://example.com', token: t}")
	payload, err := sink.Render(sinktest.Record(1, "first\nsecond"))
	line := string(payload.Body)
	if err != nil || !strings.HasPrefix(line, "BackOff checkout-1: first") || strings.Contains(line, "\n") {
		t.Errorf("Render = %q, %v; want one line", line, err)
	}
}
