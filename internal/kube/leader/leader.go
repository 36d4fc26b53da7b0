// Package leader lets one replica at a time do the work, by way of a Lease.
//
// A leader that cannot renew stops before another replica may start, provided that clocks run at about the same rate.
// But a Lease does not fence: a request that is already on its way may arrive late, so important writes must be conditional.
package leader

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"event-exporter/internal/kube"

	"github.com/rs/zerolog"
	coordinationv1 "k8s.io/api/coordination/v1"
)

// Options configures Run.
type Options struct {
	Leases                    Leases
	Namespace, Name, Identity string
	// The leader renews every RetryPeriod, and stops after RenewDeadline without a renewal. Others take over after LeaseDuration.
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
	// Deputies is how many standbys poll the Lease. Zero means all of them.
	Deputies int
	Log      zerolog.Logger
	// Clock gives the times in the Lease, which only people read. It may be nil.
	Clock *kube.Clock
	// Contact, if set, is called whenever the API server answers a request about a Lease with a success or a conflict.
	Contact func()
	// IsDeputy, if set, is told when the process waits for a deputy's slot, and when it has one.
	IsDeputy func(bool)
	// BeforeCampaign, if set, is called when the Lease is free. It may wait, to let a better replica win.
	BeforeCampaign func(context.Context)
}

// Identity returns a name for this process. Its random part keeps a restarted
// container from mistaking its predecessor's Lease for its own.
func Identity() string {
	host, _ := os.Hostname() // the random part is enough without it
	return cmp.Or(os.Getenv("POD_NAME"), host, "exporter") + "_" + strings.ToLower(rand.Text()[:8])
}

// Run campaigns for the Lease and calls lead each time it wins.
//
// When the Lease is lost, the term's context ends; Run waits for lead to
// return and campaigns again. When ctx ends, Run goes on renewing until lead
// returns, so that lead can finish its work. Unless the Lease was lost, Run
// then releases it and returns what lead returned. After a loss it returns
// only errors other than ErrDeposed and context.Canceled.
func Run(ctx context.Context, o Options, lead func(*Term) error) error {
	if o.RetryPeriod < time.Millisecond || o.LeaseDuration <= o.RenewDeadline || o.RenewDeadline <= o.RetryPeriod*12/10 {
		return fmt.Errorf("leaderElection: want leaseDuration (%s) > renewDeadline (%s) > 1.2 × retryPeriod (%s) > 0",
			o.LeaseDuration, o.RenewDeadline, o.RetryPeriod)
	}
	o.Log = o.Log.With().Str("lease", o.Namespace+"/"+o.Name).Logger()
	c := &candidate{Options: o, api: &client{Options: o, timeout: o.RenewDeadline / 3, forbidden: map[string]bool{}}}
	acquire := c.acquire
	if o.Deputies > 0 {
		acquire = c.acquireAsDeputy
	}

	for ctx.Err() == nil {
		since, won := acquire(ctx)
		if !won {
			continue
		}
		if lost, err := c.runTerm(ctx, since, lead); !lost || err != nil {
			return err
		}
	}
	return nil
}

// A candidate is one process's part in the election.
type candidate struct {
	Options
	api *client
	// held is the leader's Lease as this process last wrote it.
	held *coordinationv1.Lease
}

// runTerm calls lead, and renews the Lease until lead returns.
func (c *candidate) runTerm(ctx context.Context, since time.Time, lead func(*Term) error) (lost bool, err error) {
	term := c.newTerm(ctx, since)
	var renewing sync.WaitGroup
	renewing.Go(func() { c.renew(term) })

	if ctx.Err() == nil {
		c.Log.Info().Str("identity", c.Identity).Msg("became the leader")
		err = lead(term)
	}
	lost = !term.Valid()
	term.end(context.Canceled)
	renewing.Wait()

	if !lost {
		c.api.release(ctx, c.Name)
		return false, err
	}
	if errors.Is(err, ErrDeposed) || errors.Is(err, context.Canceled) {
		err = nil
	}
	return true, err
}
