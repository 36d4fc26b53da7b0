package source

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"event-exporter/event"
	"event-exporter/internal/testutil/eventtest"
)

type marshaler interface{ Marshal() ([]byte, error) }

func marshal(m marshaler) []byte {
	data, err := m.Marshal()
	if err != nil {
		panic(err)
	}
	return data
}

func envelope(kind string, message []byte) []byte {
	return append([]byte("k8s\x00"), marshal(&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: kind}, Raw: message})...)
}

func framed(kind string, object []byte) []byte {
	data := marshal(&metav1.WatchEvent{Type: kind, Object: runtime.RawExtension{Raw: object}})
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
}

func decoderOf(data []byte) *protobufDecoder {
	return &protobufDecoder{in: bufio.NewReaderSize(bytes.NewReader(data), 512)}
}

func wantSame(t *testing.T, got *event.Record, data []byte) {
	t.Helper()
	var stock corev1.Event
	if err := stock.Unmarshal(data); err != nil {
		t.Fatal(err)
	}
	if want := event.New(&stock); !equality.Semantic.DeepEqual(got.Event, want.Event) || !got.Written.Equal(want.Written) {
		t.Errorf("got  %v, written %s\nwant %v, written %s", &got.Event, got.Written, &want.Event, want.Written)
	}
}

// Any bytes must be survived. Those that a server could send must give what the stock decoder gives.
func FuzzProtobufMatchesTheStockDecoder(f *testing.F) {
	for seed := range int64(300) {
		f.Add(marshal(eventtest.Random(seed)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = new(protobufDecoder).event(data)
		_, _ = decoderOf(data).frame()
		d := decoderOf(envelope("EventList", data))
		for _, err := d.listMeta(); err == nil && d.left > 0; {
			_, err = d.item()
		}

		var stock corev1.Event
		if stock.Unmarshal(data) != nil {
			return
		}
		canonical := marshal(&stock)
		got, err := decoderOf(framed("ADDED", envelope("Event", canonical))).frame()
		if err != nil {
			t.Fatal(err)
		}
		wantSame(t, got.record, canonical)
	})
}

// withNewFields adds one field of each wire type.
func withNewFields(message []byte) []byte {
	message = protowire.AppendVarint(protowire.AppendTag(message, 90, protowire.VarintType), 1<<40)
	message = protowire.AppendString(protowire.AppendTag(message, 91, protowire.BytesType), "new")
	message = protowire.AppendFixed32(protowire.AppendTag(message, 92, protowire.Fixed32Type), 7)
	return protowire.AppendFixed64(protowire.AppendTag(message, 93, protowire.Fixed64Type), 7)
}

func nested(into []byte, number protowire.Number, message []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(into, number, protowire.BytesType), message)
}

func TestFieldsOfANewerServerDoNoHarm(t *testing.T) {
	e := eventtest.Random(2)
	var item []byte
	for c := (cursor[[]byte]{rest: marshal(e), malformed: new(bool)}); c.next(); {
		switch number := protowire.Number(c.number); number {
		case 1, 2, 5, 11, 13:
			item = nested(item, number, withNewFields(bytes.Clone(c.data)))
		case 8:
			item = protowire.AppendVarint(protowire.AppendTag(item, number, protowire.VarintType), c.integer)
		default:
			item = nested(item, number, c.data)
		}
	}
	list := nested(nil, 1, withNewFields(marshal(&metav1.ListMeta{ResourceVersion: "9"})))
	list = withNewFields(nested(withNewFields(list), 2, withNewFields(item)))

	d := decoderOf(envelope("EventList", list))
	if meta, err := d.listMeta(); err != nil || meta.ResourceVersion != "9" {
		t.Fatalf("meta: %v, %v", meta, err)
	}
	got, err := d.item()
	if err != nil {
		t.Fatal(err)
	}
	wantSame(t, got, marshal(e))
	if got, err := d.item(); got != nil || err != nil {
		t.Errorf("after the last item: %v, %v", got, err)
	}
}

func TestACutAnswerIsNeverTakenForAWholeOne(t *testing.T) {
	items := &corev1.EventList{Items: []corev1.Event{*eventtest.Random(1), *eventtest.Random(2)}}
	list, frame := envelope("EventList", marshal(items)), framed("ADDED", envelope("Event", marshal(&items.Items[0])))
	for n := range len(list) - 4 { // the envelope ends in two empty fields
		d := decoderOf(list[:n])
		_, err := d.listMeta()
		for r := new(event.Record); err == nil && r != nil; {
			r, err = d.item()
		}
		if !is[transportError](err) {
			t.Fatalf("a list cut at %d of %d: %v", n, len(list), err)
		}
	}
	for n := 1; n < len(frame); n++ {
		if _, err := decoderOf(frame[:n]).frame(); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("a frame cut at %d of %d: %v", n, len(frame), err)
		}
	}
}

func TestAFrameOfAbsurdLengthIsRefusedUnread(t *testing.T) {
	if _, err := decoderOf([]byte("<html>")).frame(); err == nil || is[transportError](err) {
		t.Errorf("got %v", err)
	}
}
