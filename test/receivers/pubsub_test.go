package receivers

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks/pubsub"
	"event-exporter/sinks/sinktest"
)

func TestGooglesPubSubTypesAcceptEverySample(t *testing.T) {
	t.Parallel()
	address := rig.FreeAddress(t)
	receiver := serve(t, address, program(t, "pubsubreceiver"), address)
	sent := deliver(t, sinktest.Open(t, pubsub.Type, "{project: acme, topic: events, endpoint: 'http://"+address+"'}"), samples(t))
	for line := range strings.Lines(receiver.Stdout()) {
		var got struct {
			Data        []byte
			Attributes  map[string]string
			OrderingKey string `json:"ordering_key"`
		}
		must(t, json.Unmarshal([]byte(line), &got))
		r := sent[got.Attributes["id"]]
		delete(sent, got.Attributes["id"])
		if r == nil || !bytes.Equal(got.Data, r.JSON()) || got.OrderingKey != r.Namespace {
			t.Errorf("got %.500s", line)
		}
	}
	if len(sent) > 0 {
		t.Errorf("%d records did not arrive", len(sent))
	}
}
