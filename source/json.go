package source

import (
	"encoding/json"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"event-exporter/event"
	"event-exporter/internal/kube/eventtime"
)

const maxJSONBytes = 64 << 20

// A jsonDecoder serves the access proxies that do not pass protobuf on. It holds a whole page.
type jsonDecoder struct {
	limit   io.LimitedReader
	decoder *json.Decoder
	items   []corev1.Event
}

func newJSONDecoder(in io.Reader) *jsonDecoder {
	d := &jsonDecoder{limit: io.LimitedReader{R: in}}
	d.decoder = json.NewDecoder(&d.limit)
	return d
}

func (d *jsonDecoder) decode(into any) error {
	d.limit.N = maxJSONBytes
	err := d.decoder.Decode(into)
	if err != nil && d.limit.N == 0 {
		return fmt.Errorf("a JSON answer is larger than %d MiB; lower source.pageSize", maxJSONBytes>>20)
	}
	return err
}

func (d *jsonDecoder) listMeta() (metav1.ListMeta, error) {
	var list corev1.EventList
	var raw json.RawMessage
	if err := d.decode(&raw); err != nil {
		return metav1.ListMeta{}, err
	}
	err := eventtime.Unmarshal(raw, &list)
	d.items = list.Items
	return list.ListMeta, err
}

func (d *jsonDecoder) item() (*event.Record, error) {
	if len(d.items) == 0 {
		return nil, nil //nolint:nilnil // the end, as the interface has it
	}
	r := event.New(&d.items[0])
	d.items = d.items[1:]
	return r, nil
}

func (d *jsonDecoder) frame() (frame, error) {
	var raw metav1.WatchEvent
	if err := d.decode(&raw); err != nil {
		return frame{}, err
	}
	f := frame{kind: watch.EventType(raw.Type)}
	if f.kind == watch.Error {
		return f, json.Unmarshal(raw.Object.Raw, &f.status)
	}
	var e corev1.Event
	err := eventtime.Unmarshal(raw.Object.Raw, &e)
	f.record = event.New(&e)
	return f, err
}
