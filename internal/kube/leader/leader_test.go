package leader

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestOneReplicaKeepsLeadingAndAllReportContact(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.start()
		c.start()
		first := c.successor(nil, time.Second)
		time.Sleep(10 * time.Minute)
		if c.leader() != first || first.terms.Load() != 1 {
			c.Error("leadership changed without cause")
		}
		for _, r := range c.replicas {
			if r.contacts.Load() == 0 || len(r.log.at("info")) != 1 {
				c.Errorf("%s: %d contacts and log %q; want some, and one line", r.identity, r.contacts.Load(), r.log.at("info"))
			}
		}
	})
}

func TestSuccessionIsPromptEveryTime(t *testing.T) {
	for name, tc := range map[string]struct {
		end   func(*replica)
		limit time.Duration
	}{
		"stopped":     {func(r *replica) { r.stop() }, handover / 2},
		"killed":      {(*replica).kill, 20 * time.Second},
		"partitioned": {func(r *replica) { r.cutOff.Store(true) }, 20 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(c *cluster) {
				c.start()
				leader := c.successor(nil, time.Second)
				for round := range 20 {
					c.start()
					time.Sleep(5*time.Second + time.Duration(round)*130*time.Millisecond)
					tc.end(leader)
					leader = c.successor(leader, tc.limit)
				}
			})
		})
	}
}

func TestLeaseIsKeptWhileTheLeaderDrains(t *testing.T) {
	simulate(t, func(c *cluster) {
		old := c.start(func(r *replica) {
			r.work = func(ctx context.Context, term *Term) error {
				<-ctx.Done()
				time.Sleep(time.Minute)
				return term.Confirm(term.Context())
			}
		})
		c.successor(nil, time.Second)
		c.start()
		old.stop()
		<-old.done
		if old.err != nil {
			c.Errorf("at the end of the drain: %v", old.err)
		}
		c.successor(old, handover)
	})
}

func TestErrorFromLeadIsReturnedAndFreesTheLease(t *testing.T) {
	simulate(t, func(c *cluster) {
		broken := errors.New("unreadable checkpoint")
		r := c.start(func(r *replica) { r.work = func(context.Context, *Term) error { return broken } })
		<-r.done
		if !errors.Is(r.err, broken) || c.holderOf(leaseName) != nil {
			c.Errorf("Run returned %v; Lease held: %t", r.err, c.holderOf(leaseName) != nil)
		}
	})
}

func TestLeaderStopsInAnOutageAndResumesAfterIt(t *testing.T) {
	simulate(t, func(c *cluster) {
		r := c.start()
		c.successor(nil, time.Second)
		term := r.term.Load()
		r.cutOff.Store(true)
		c.within(10*time.Second+100*time.Millisecond, "the term's end", func() bool { return term.Context().Err() != nil })
		time.Sleep(5 * time.Minute)
		r.cutOff.Store(false)
		c.successor(nil, 10*time.Second)
		if term.Valid() {
			c.Error("the old term came back to life")
		}
		if warnings := r.log.at("warn"); len(warnings) != 2 {
			c.Errorf("want one warning for the outage and one for the loss, got %q", warnings)
		}
	})
}

func TestOneRenewalThatHangsCostsNoTerm(t *testing.T) {
	simulate(t, func(c *cluster) {
		r := c.start()
		c.successor(nil, time.Second)
		r.cutOff.Store(true)
		time.Sleep(3 * time.Second)
		r.cutOff.Store(false)
		time.Sleep(time.Minute)
		if len(r.log.at("warn")) == 0 {
			c.Fatal("no renewal hung")
		}
		if r.terms.Load() != 1 {
			c.Errorf("%d terms, want 1", r.terms.Load())
		}
	})
}

func TestNextTermWaitsForLeadToReturn(t *testing.T) {
	simulate(t, func(c *cluster) {
		finish := make(chan struct{})
		r := c.start(func(r *replica) {
			r.work = func(context.Context, *Term) error { <-finish; return nil }
		})
		c.successor(nil, time.Second)
		c.assign(leaseName, "")
		time.Sleep(time.Minute)
		if r.terms.Load() != 1 || c.leader() != nil {
			c.Error("led again while the last term's work was still running")
		}
		close(finish)
		c.within(handover, "a second term", func() bool { return r.terms.Load() == 2 })
	})
}

func TestThawedLeaderIsInvalidBeforeAnyTimerFires(t *testing.T) {
	simulate(t, func(c *cluster) {
		term := (&candidate{Options: Options{RenewDeadline: 10 * time.Second}}).newTerm(c.Context(), time.Now())
		term.expiry.Stop()
		time.Sleep(11 * time.Second)
		term.extend(time.Now())
		if term.Valid() || !errors.Is(context.Cause(term.Context()), ErrDeposed) {
			c.Errorf("Valid is %t, cause %v", term.Valid(), context.Cause(term.Context()))
		}
	})
}

func TestConfirmTellsDeposedFromUnknown(t *testing.T) {
	simulate(t, func(c *cluster) {
		r := c.start()
		c.successor(nil, time.Second)
		term := r.term.Load()
		r.cutOff.Store(true)
		if err := term.Confirm(c.Context()); err == nil || errors.Is(err, ErrDeposed) {
			c.Errorf("without an answer: %v", err)
		}
		r.cutOff.Store(false)
		c.assign(leaseName, "usurper")
		if err := term.Confirm(c.Context()); !errors.Is(err, ErrDeposed) || term.Context().Err() == nil {
			c.Errorf("with another holder: %v; context: %v", err, term.Context().Err())
		}
	})
}

func TestRefusalIsLoggedOnceWithVerbAndResource(t *testing.T) {
	for _, verb := range []string{"get", "create", "update"} {
		t.Run(verb, func(t *testing.T) {
			simulate(t, func(c *cluster) {
				r := c.start(func(r *replica) {
					r.refuse.Store(new(func(v string) error {
						if v != verb {
							return nil
						}
						return apierrors.NewForbidden(leases, leaseName, errors.New("no"))
					}))
				})
				time.Sleep(5 * time.Minute)
				if lines := r.log.at("error"); len(lines) != 1 || !strings.Contains(lines[0], verb+" leases") {
					c.Errorf("errors logged: %q", lines)
				}
				r.refuse.Store(nil)
				c.successor(nil, 10*time.Second)
			})
		})
	}
}

func TestFailingServerIsRetriedGentlyAndIsNoContact(t *testing.T) {
	simulate(t, func(c *cluster) {
		r := c.start(func(r *replica) {
			r.refuse.Store(new(func(string) error { return errors.New("connection refused") }))
		})
		time.Sleep(30 * time.Second)
		if n := c.requests.Load(); n < 4 || n > 12 || r.contacts.Load() != 0 {
			c.Errorf("%d requests and %d contacts in 30s", n, r.contacts.Load())
		}
		r.refuse.Store(nil)
		c.successor(nil, 10*time.Second)
	})
}

func TestTimingsThatAllowTwoLeadersAreRefused(t *testing.T) {
	o := Options{Identity: "a", LeaseDuration: 10 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: time.Second}
	if err := Run(t.Context(), o, nil); err == nil || !strings.Contains(err.Error(), "renewDeadline") {
		t.Errorf("got %v", err)
	}
}

func TestIdentityNamesThePodAndDiffersEachTime(t *testing.T) {
	t.Setenv("POD_NAME", "exporter-0")
	if a, b := Identity(), Identity(); a == b || !strings.HasPrefix(a, "exporter-0_") {
		t.Errorf("got %q and %q", a, b)
	}
}
