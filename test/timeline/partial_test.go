package timeline_test

import (
	"os"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/internal/archive"
	"event-exporter/internal/archive/store"
	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks"
)

// wantPartial checks a page that has neither Warnings nor gaps.
func (b *tab) wantPartial(why ...string) {
	b.t.Helper()
	b.wantContains("#partial", append(why, "This page is partial.")...)
	b.wantTexts("#counts li:first-child, #counts li:last-child", "0 Warnings in this part", "0 known gaps")
	if partial, window := b.box("#partial"), b.box("html"); partial.Top > window.Height/4 {
		b.t.Errorf("the notice is at %+v", partial)
	}
}

func TestAPageMadeWithFiltersSaysThatItIsPartial(t *testing.T) {
	file := fileOf(t, podEvent("cart", "Normal", "Pulled", at(5)), podEvent("checkout", "Warning", "BackOff", at(20)))
	openHistory(t, 0, "--from", file, "deploy/cart", "--type", "Normal").wantPartial("deploy/cart", "--type Normal")

	b := openHistory(t, 0, "--from", file, "--cluster", "us")
	b.wantPartial("--cluster us")
	b.wantContains("#empty", "There may be others")

	openHistory(t, 0, "--from", file).wantTexts("#partial")
}

func TestAPageFromACutOffFileSaysThatItIsPartial(t *testing.T) {
	whole, err := os.ReadFile(fileOf(t, podEvent("cart", "Normal", "Pulled", at(5)), podEvent("checkout", "Warning", "BackOff", at(20))))
	must(t, err)
	file := rig.WriteFile(t, rig.TempDir(t), "cut.jsonl", string(whole[:len(whole)-50]))
	openHistory(t, 1, "--from", file).wantPartial("could not be read", "cut.jsonl")
}

func TestAPageFromAFilteredArchiveSaysThatItIsPartial(t *testing.T) {
	dir := rig.TempDir(t)
	writer := archive.Writer{Store: store.Folder(dir), Cluster: "eu", Now: func() time.Time { return at(60) }}
	must(t, writer.Write(t.Context(), []*event.Record{podEvent("cart", "Normal", "Pulled", at(5))}))
	_, err := writer.Cover(t.Context(), sinks.Coverage{From: at(0), Through: at(60), Filter: []string{"drop type=Warning"}})
	must(t, err)
	openHistory(t, 0, "--from", dir, "--since", "2026-01-02T10:00:00Z", "--until", "2026-01-02T10:30:00Z").wantPartial("drop type=Warning")
}
