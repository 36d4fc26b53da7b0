package sim

// The model of losses: every version is delivered, filtered, given up and counted,
// or inside a reported gap. An outage or a flaky sink costs none.

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"event-exporter/event"
	"event-exporter/internal/telemetry"
)

// total sums a counter over every process, and every name that a receiver has had.
func (w *world) total(r *receiver, counter func(*telemetry.Sink) prometheus.Counter) (sum int) {
	for _, p := range w.processes {
		for name := r.host; len(name) <= len(r.name); name += "x" {
			sum += int(testutil.ToFloat64(counter(p.daemon.Metrics().Sink(name))))
		}
	}
	return sum
}

// judgeGivenUp checks that only records at fault were given up, each in the open, and returns them.
func (w *world) judgeGivenUp(r *receiver) map[*version]bool {
	byID := map[string]*version{}
	for _, v := range w.etcd.all {
		byID[string(v.event.UID)+":"+v.event.ResourceVersion] = v
	}
	givenUp := slices.Clone(r.deadLetters)
	rejections := w.logged(r, logLine.rejected)
	for _, l := range rejections {
		if v := byID[l.ID]; v != nil { // else it is a gap's record
			givenUp = append(givenUp, &delivery{version: v, time: l.time})
		}
		if r.hasDeadLetter || l.Object == "" || l.Target != "http://"+r.host {
			w.t.Errorf("honesty: %s, which has a dead letter: %t, logged %+v", r.host, r.hasDeadLetter, l)
		}
	}
	counted := w.total(r, func(m *telemetry.Sink) prometheus.Counter { return m.Rejected.WithLabelValues("refused") })
	if counted < len(rejections) || (counted > len(rejections) && !w.plan.kills && !w.fleet.on) {
		w.t.Errorf("honesty: %s counts %d records as rejected, and the log names %d", r.host, counted, len(rejections))
	}
	counted = w.total(r, func(m *telemetry.Sink) prometheus.Counter { return m.DeadLetters })
	if counted < len(r.deadLetters) && !w.plan.kills && !w.fleet.on {
		w.t.Errorf("honesty: %s counts %d dead letters of %d", r.host, counted, len(r.deadLetters))
	}

	found := map[*version]bool{}
	for _, d := range givenUp {
		found[d.version] = true
		w.fired["given up"]++
		if !d.version.poison && !r.targetWasDead(d) && !w.metTwoRefusals(r, d.version) {
			w.t.Errorf("loss: %s gave up %s at %s, which was not at fault", r.host, d.version, clock(d.time))
		}
	}
	return found
}

// judgeStillOwed checks that the stored position has not passed a version which is on its way to the dead letter.
func (w *world) judgeStillOwed(r *receiver, v *version) {
	arrived := slices.ContainsFunc(slices.Concat(r.deliveries, r.deadLetters), func(d *delivery) bool { return d.version == v })
	for _, p := range w.storedState().Sinks[r.name].Positions {
		record := event.New(v.event)
		// A standby that has taken over may have listed past it.
		if covered, _ := p.Covers(record); covered && p.Matches(record) && !arrived && !w.plan.standby {
			w.t.Errorf("loss: the position of %s has passed %s, which its dead letter does not have", r.host, v)
		}
	}
}

func (w *world) followsPoison(v *version) bool {
	return slices.ContainsFunc(w.etcd.all[:v.serial], func(earlier *version) bool { return earlier.poison && earlier.event.UID == v.event.UID })
}

// lookupsFailedTooLong reports whether the API server was out of reach while the version may have waited for about giveUpAfter.
func (w *world) lookupsFailedTooLong(v *version) bool {
	return slices.ContainsFunc(w.troubles, func(p *period) bool {
		return p.to.Add(recovery).After(v.written) && p.to.Sub(p.from) > w.tenants.patience()/2
	})
}

// metTwoRefusals reports whether the whole sink refused a version, accepted another, and refused the first again after giveUpAfter.
// No client can tell that from a bad record.
func (w *world) metTwoRefusals(r *receiver, v *version) bool {
	own := slices.DeleteFunc(slices.Clone(r.refusedAlone), func(d *delivery) bool { return d.version != v })
	if len(own) == 0 || (w.tenants.giveUpAfter == 0 && !r.hasDeadLetter) {
		return false
	}
	first, last := own[0].time, own[len(own)-1].time
	return last.Sub(v.written) >= w.tenants.patience() && slices.ContainsFunc(r.deliveries, func(d *delivery) bool { return d.time.After(first) && d.time.Before(last) })
}

// targetWasDead reports whether the record's target had died, and had accepted nothing since.
func (r *receiver) targetWasDead(givenUp *delivery) bool {
	return givenUp.version.event.Namespace == deadNamespace && slices.ContainsFunc(r.targetDeaths, func(death time.Time) bool {
		// A dead letter can arrive long after its record was given up.
		until := givenUp.time
		if r.hasDeadLetter {
			until = givenUp.version.written
		}
		return death.Before(givenUp.time) && (r.refusedAtTarget[givenUp.version] ||
			!slices.ContainsFunc(r.deliveries, func(d *delivery) bool {
				return d.version.event.Namespace == deadNamespace && d.time.Sub(death) > time.Second && d.time.Before(until)
			}))
	})
}

// gapsOf returns the gaps that a receiver got. One whose rules or target can drop a gap's record has the log.
func (w *world) gapsOf(r *receiver) []gap {
	gaps := slices.Clone(r.gaps)
	for _, l := range w.logged(r, logLine.isGap) {
		if r.templated || (l.Reason == string(event.Compacted) && (r.warningsOnly || r.byLabel)) {
			gaps = append(gaps, gap{l.From, l.To, l.time, event.GapCause(l.Reason)})
		}
	}
	return gaps
}

func (w *world) judgeMissing(r *receiver, v *version, gaps []gap) {
	excused := v.replacedAt != 0 && slices.ContainsFunc(r.excuses, func(e excuse) bool {
		return (e.namespace == "" || e.namespace == v.event.Namespace) && e.from < v.revision && v.replacedAt <= e.listed
	})
	// Until a new history is noticed, its revisions are passed over.
	unnoticed := v.history > 0 && v.replacedAt != 0 && v.written.Sub(w.replaced) < 2*watchTimeout
	reported := slices.ContainsFunc(gaps, func(g gap) bool { return !v.stamped.Before(g.from) && v.stamped.Before(g.to) })
	undecided := w.total(r, func(m *telemetry.Sink) prometheus.Counter { return m.Undecided })
	switch {
	case unnoticed:
	case r.byLabel && undecided > 0 && (w.cannotBeLookedUp(v) || w.lookupsFailedTooLong(v)):
		w.fired["undecided"]++
	case !excused:
		w.t.Errorf("loss: %s never got %s", r.host, v)
	case !reported:
		w.t.Errorf("honesty: %s never got %s, and no gap says so: %v", r.host, v, gaps)
	case w.spoolKeepsAll() && v.written.Sub(r.added) > time.Second:
		w.t.Errorf("loss: %s never got %s, which the spool should have kept", r.host, v)
	}
}

func (w *world) spoolKeepsAll() bool {
	return w.fleet.careful || (w.spoolDir != "" && w.calm() && w.keepsHistory() && !w.plan.spoolFaults)
}

// judgeGaps checks that no gap is a false alarm.
func (w *world) judgeGaps(r *receiver, gaps []gap) {
	if !w.replaced.IsZero() {
		if len(gaps) == 0 {
			w.t.Errorf("honesty: %s was not told that the history was replaced", r.host)
		}
		return
	}
	for _, g := range gaps {
		w.fired["gap "+string(g.cause)]++
		refused := len(w.refusals) > 0 && !w.refusals[0].After(g.told)
		// A first list that no checkpoint has noted is made again, at a later version.
		stoppedEarly := slices.ContainsFunc(slices.Concat(w.downtimes, w.troubles), func(p *period) bool {
			return slices.ContainsFunc([]time.Time{r.added, w.widened}, func(began time.Time) bool {
				return !began.IsZero() && troubledSince(p.from, slices.Concat(w.downtimes, w.troubles)).Sub(began) < 20*time.Second
			})
		})
		if w.spoolKeepsAll() || (!refused && !w.mayBeStuck() && !stoppedEarly) {
			w.t.Errorf("honesty: %s was told of a gap (%s) from %s, though it could have had every version", r.host, g.cause, g)
		}
		if g.cause == event.Compacted && g.to.Sub(g.from) > eventTTL || g.cause == event.HistoryReplaced {
			w.t.Errorf("honesty: %s was told of a gap from %s with the cause %s", r.host, g, g.cause)
		}
	}
}
