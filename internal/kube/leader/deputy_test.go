package leader

import (
	"errors"
	"fmt"
	"testing"
	"time"
)

// daemonSet starts a replica on each node, with two deputies among them, and
// returns the leader.
func (c *cluster) daemonSet(nodes int) *replica {
	c.Helper()
	c.deputies = 2
	for range nodes {
		c.start()
	}
	leader := c.successor(nil, handover)
	time.Sleep(time.Minute)
	return leader
}

func (c *cluster) deputy(n int) *replica { return c.holderOf(fmt.Sprint(leaseName, "-deputy-", n)) }

func TestRequestRateHardlyGrowsWithNodes(t *testing.T) {
	const period = 2 * time.Hour // long enough for every watch to be renewed
	rates := map[int]float64{}
	for _, nodes := range []int{3, 50, 500} {
		simulate(t, func(c *cluster) {
			leader := c.daemonSet(nodes)
			c.requests.Store(0)
			c.frames.Store(0)
			time.Sleep(period)
			rates[nodes] = float64(c.requests.Load()) / period.Seconds()
			c.Logf("%d nodes: %.2f requests and %.1f watch frames a second", nodes, rates[nodes], float64(c.frames.Load())/period.Seconds())
			if c.leader() != leader {
				c.Error("leadership changed without cause")
			}
			for _, r := range c.replicas {
				if r.contacts.Load() == 0 {
					c.Errorf("%s would never be ready", r.identity)
				}
			}
		})
	}
	if rates[50] > rates[3]+0.1 || rates[500] > rates[3]+1 {
		t.Errorf("requests a second, by nodes: %v", rates)
	}
}

func TestLeadersKilledInARowAreEachReplacedInTime(t *testing.T) {
	simulate(t, func(c *cluster) {
		leader := c.daemonSet(60)
		c.requests.Store(0)
		const rounds = 10
		var slowest time.Duration
		for range rounds {
			killed := time.Now()
			leader.kill()
			leader = c.successor(leader, failover)
			slowest = max(slowest, time.Since(killed))
		}
		each := c.requests.Load() / rounds
		c.Logf("slowest failover %s, %d requests each", slowest, each)
		if each >= 60 {
			c.Errorf("%d requests a failover: every replica woke", each)
		}
	})
}

func TestLeaderKilledWithOneDeputyIsReplacedInTime(t *testing.T) {
	simulate(t, func(c *cluster) {
		leader := c.daemonSet(20)
		c.deputy(0).kill()
		for range 3 {
			leader.kill()
			leader = c.successor(leader, failover)
		}
	})
}

func TestLeaderStoppedWithAllDeputiesHandsOverInTime(t *testing.T) {
	simulate(t, func(c *cluster) {
		leader := c.daemonSet(20)
		c.deputy(0).stop()
		c.deputy(1).stop()
		leader.stop()
		c.successor(leader, handover)
	})
}

func TestLeaderKilledWithAllDeputiesIsReplacedWithin85Seconds(t *testing.T) {
	simulate(t, func(c *cluster) {
		leader := c.daemonSet(4)
		c.deputy(0).kill()
		c.deputy(1).kill()
		leader.kill()
		c.successor(leader, 85*time.Second)
	})
}

func TestDeputyWhoseSlotWasTakenStopsPolling(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.daemonSet(10)
		absent := c.deputy(0)
		absent.cutOff.Store(true)
		c.within(65*time.Second, "a new deputy", func() bool { return c.deputy(0) != absent })
		absent.cutOff.Store(false)
		time.Sleep(time.Minute)
		before := absent.contacts.Load()
		time.Sleep(time.Minute)
		if n := absent.contacts.Load() - before; n > 6 {
			c.Errorf("%d answers in a minute", n)
		}
	})
}

func TestDaemonSetRecoversFromAnOutage(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.daemonSet(20)
		for _, r := range c.replicas {
			r.refuse.Store(new(func(string) error { return errors.New("connection refused") }))
		}
		time.Sleep(10 * time.Minute)
		if c.leader() != nil {
			c.Fatal("the leader outlasted the outage")
		}
		for _, r := range c.replicas {
			r.refuse.Store(nil)
		}
		leader := c.successor(nil, failover)
		leader.kill()
		c.successor(leader, failover)
	})
}

func TestLoneNodeLeadsAtOnce(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.deputies = 2
		c.start()
		c.successor(nil, time.Second)
		if c.deputy(0) != nil || c.deputy(1) != nil {
			c.Error("the leader kept a deputy's slot")
		}
	})
}
