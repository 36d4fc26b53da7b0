package telemetry

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"
)

func TestANamespaceWithManyReasonsLeavesRoomForOthers(t *testing.T) {
	m := New("", "", nil)
	for i := range 2 * maxEventSeries {
		m.Count(warning(fmt.Sprint("Reason", i), "ci"), 1)
	}
	m.Count(warning("BackOff", "shop"), 3)
	wantScraped(t, m,
		`events_total{event_namespace="shop",kind="Pod",reason="BackOff",type="Warning"} 3`,
		`events_total{event_namespace="_other",kind="_other",reason="_other",type="Warning"} 2001`)
}

func TestACappedCounterStaysFairAndBoundedAndItsIncreasesAddUp(t *testing.T) {
	const limit = 20
	c, random, now := NewCappedCounter[eventLabels](limit), rand.New(rand.NewPCG(1, 2)), time.Now()
	var added, increased, whileFull uint64
	// A series that is created again starts from 0.
	seen := map[*series]uint64{}
	scrape := func() {
		before := maps.Clone(c.series)
		for labels, value := range c.Scrape(now, time.Time{}) {
			increased += value - seen[before[labels]]
			seen[before[labels]] = value
		}
	}
	for step := range 20_000 {
		namespace := fmt.Sprint(random.IntN(1 + random.IntN(30)))
		labels := eventLabels{"Warning", fmt.Sprint(random.IntN(15)), "Pod", namespace}
		if c.held == limit && c.series[labels] == nil {
			whileFull++
		}
		c.Add(namespace, labels, 3)
		added += 3

		sizes, most := map[string]int{}, 0
		for l := range c.series {
			if l.namespace != Overflow {
				sizes[l.namespace]++
				most = max(most, sizes[l.namespace])
			}
		}
		if len(c.series) > limit+1 || len(c.shares) != len(sizes) {
			t.Fatalf("step %d: %d series in %d shares, for %v", step, len(c.series), len(c.shares), sizes)
		}
		if c.series[labels] == nil && (c.held < limit || most > sizes[namespace]+1) {
			t.Fatalf("step %d: namespace %s got no series, with %v", step, namespace, sizes)
		}
		if random.IntN(10) == 0 {
			now = now.Add(idleAfter / 3)
			scrape()
		}
	}
	scrape()
	if increased != added || whileFull == 0 {
		t.Errorf("the increases add up to %d; want %d. The counter was full for %d new series", increased, added, whileFull)
	}
}
