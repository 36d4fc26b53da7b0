package app

import "testing"

func TestOnlyASmallHeapGetsMoreRoom(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 2 << 20: 400, 8 << 20: 200, 16 << 20: 100, 1 << 30: 50} {
		if got := percent(live); got != want {
			t.Errorf("with %d bytes live: %d%%; want %d%%", live, got, want)
		}
	}
}
