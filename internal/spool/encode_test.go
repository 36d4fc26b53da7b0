package spool

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"sigs.k8s.io/randfill"
)

// The frames are filled by reflection, so this test fails when a frame or a position gains a field.
func TestAFramesLineIsWhatTheStockEncoderWrites(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	decode := func(line []byte) (fields map[string]any) {
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.UseNumber()
		if err := decoder.Decode(&fields); err != nil {
			t.Fatalf("%v in %s", err, line)
		}
		return fields
	}
	var encoder frameEncoder
	for seed := range int64(300) {
		var f frame
		if seed > 0 {
			randfill.NewWithSeed(seed).NilChance(0.3).NumElements(1, 2).MaxDepth(8).Funcs(func(at *time.Time, c randfill.Continue) {
				if c.Bool() {
					*at = time.Unix(0, c.Int63n(int64(century))).UTC()
				}
			}).Fill(&f)
		}
		want, err := json.Marshal(&f)
		if err != nil {
			t.Fatal(err)
		}
		if got := encoder.head(&f)[frameOverhead:]; !reflect.DeepEqual(decode(got), decode(want)) {
			t.Fatalf("seed %d:\ngot  %swant %s", seed, got, want)
		}
	}
}
