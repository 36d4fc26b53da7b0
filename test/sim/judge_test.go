package sim

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"event-exporter/checkpoint"
)

// An excuse lets the versions past from go missing, if they were replaced by the revision that was listed.
type excuse struct {
	namespace    string
	from, listed int
}

func inScope(watched []string, selector string, v *version) bool {
	return (len(watched) == 0 || slices.Contains(watched, v.event.Namespace)) && (selector == "" || v.event.Type == "Warning")
}

func (w *world) storedState() (state checkpoint.State) {
	_ = json.Unmarshal([]byte(w.checkpoint), &state) // empty before the first write
	return state
}

// stamped reports whether the checkpoint knows the sinks of the current config.
func (w *world) stamped() bool {
	state := w.storedState()
	return !slices.ContainsFunc(w.receivers, func(r *receiver) bool { return state.Sinks[r.name].Positions == nil || state.Sinks[r.name].Idle })
}

func (w *world) noteList(namespace string, revision int) {
	w.lastListed = revision
	w.excuse(namespace, revision)
}

// noteRefusal allows for a list that the spool made earlier, which a sink reads after a 410 in place of its own.
func (w *world) noteRefusal(namespace string) {
	w.refusals = append(w.refusals, time.Now())
	if w.spoolDir != "" {
		w.excuse(namespace, w.lastListed)
	}
}

// mayBeStuck reports whether watches have failed in a way that the exporter ends with a list.
func (w *world) mayBeStuck() bool { return w.silences >= 3 || w.fired["stall"] > 0 }

// excuse is for the sinks whose stored position could not have served a watch.
func (w *world) excuse(namespace string, revision int) {
	state := w.storedState()
	for _, r := range w.receivers {
		for _, p := range state.Sinks[r.name].Positions {
			from, _ := strconv.Atoi(p.Version)
			if p.Namespace == namespace && (from == 0 || from < max(w.etcd.compacted, w.stuckBelow) || w.mayBeStuck()) {
				r.excuses = append(r.excuses, excuse{namespace, from, revision})
			}
		}
	}
}

func (w *world) allTroubles() []*period {
	all := slices.Clone(w.troubles)
	for _, r := range w.receivers {
		all = slices.Concat(all, r.troubles, r.partTroubles)
	}
	return all
}

// troubledSince goes back from t through the periods that follow each other too closely to recover in between.
func troubledSince(t time.Time, periods []*period) time.Time {
	for {
		i := slices.IndexFunc(periods, func(p *period) bool { return p.from.Before(t) && (p.to.IsZero() || t.Sub(p.to) < recovery) })
		if i < 0 {
			return t
		}
		t = periods[i].from
	}
}

// allowRepeats marks what a stop at t may repeat: nothing, unless it is a crash or the checkpoint could not be written.
func (w *world) allowRepeats(t time.Time, crash bool) {
	since := troubledSince(t, slices.DeleteFunc(slices.Clone(w.troubles), func(p *period) bool { return p == w.lasting }))
	if !crash && since.Equal(t) {
		return
	}
	for _, r := range w.receivers {
		for _, d := range r.deliveries {
			d.mayRepeat = d.mayRepeat || since.Sub(d.time) < checkpointInterval+time.Second
		}
	}
}

// judgeLive checks what only a running exporter can tell.
func (w *world) judgeLive() {
	for _, r := range w.receivers {
		if sink := w.storedState().Sinks[r.name]; !sink.Waiting.IsZero() || sink.Parked != nil {
			w.t.Errorf("%s: long after the last fault, a record has been waiting since %s; the last error is %+v; parked: %+v", r.host, clock(sink.Waiting), sink.LastError, sink.Parked)
		}
	}
	if n := w.fired["410"]; n > 0 && w.calm() && w.keepsHistory() && len(w.allTroubles()) == 0 {
		w.t.Errorf("a watch got 410 %d times, though nothing was amiss", n)
	}
	if perSecond := float64(w.requests) / time.Since(epoch).Seconds(); perSecond > 10 {
		w.t.Errorf("the API server got %.1f requests a second", perSecond)
	}
}

// began is when the sink began to be owed a version's scope.
func (w *world) began(r *receiver, v *version) time.Time {
	if w.narrow != nil && !w.narrow(v) && w.widened.After(r.added) {
		return w.widened
	}
	return r.added
}

func (w *world) wanted(r *receiver, v *version) bool {
	return inScope(w.watched, w.selector, v) && (!r.warningsOnly || v.event.Type == "Warning")
}

func (w *world) owed(r *receiver, v *version) bool {
	if !w.wanted(r, v) || v.dropped {
		return false
	}
	// A sink exists from the first checkpoint that names it, which an outage or a crash can put off.
	began := w.began(r, v)
	for _, p := range slices.Concat(w.troubles, w.downtimes) {
		if p != w.lasting && troubledSince(p.from, slices.Concat(w.troubles, w.downtimes)).Sub(began) < 20*time.Second && p.to.After(began) {
			if r.fromNow || v.replacedAt != 0 {
				began = p.to.Add(recovery)
			}
		}
	}
	if r.fromNow {
		return v.written.Sub(began) > time.Second+time.Duration(count(w.plan.elect && began.After(epoch.Add(2*time.Second))))*20*time.Second
	}
	return v.replacedAt == 0 || (v.written.After(began) && v.written.After(w.nextTerm(w.began(r, v))))
}

func (w *world) judge() {
	for _, r := range w.receivers {
		first, givenUp, gaps := w.judgeDeliveries(r), w.judgeGivenUp(r), w.gapsOf(r)
		for _, v := range w.etcd.all {
			switch d := first[v]; {
			case !w.owed(r, v) || givenUp[v]:
			case d == nil:
				w.judgeMissing(r, v, gaps)
			default:
				w.judgeDelay(r, d)
			}
		}
		w.judgeGaps(r, gaps)
		w.judgePace(r)
	}
}

// judgeDelay holds a healthy record for a healthy sink to a few seconds, whatever other sinks and other records suffer.
func (w *world) judgeDelay(r *receiver, d *delivery) {
	v, limit := d.version, 5*time.Second
	if r != w.receivers[0] || !w.calm() || r.faulted || !v.written.After(r.added) {
		return
	}
	if w.lasting != nil || len(r.partTroubles) > 0 {
		inTrouble := v.poison || w.followsPoison(v) || w.cannotBeLookedUp(v) || (r.targetStatus != 0 && v.event.Namespace == deadNamespace)
		// Each halving takes a paced sink a turn.
		if inTrouble || r.paced {
			return
		}
		limit = 15 * time.Second
	}
	if late := d.time.Sub(v.written); late > limit {
		w.t.Errorf("isolation: %s, which is healthy, waited %s for %s", r.host, late, v)
	}
}

// nearOddKey reports whether a stop in a list may repeat the version, because a key that shares its start cannot be stored.
func (w *world) nearOddKey(v *version) bool {
	return !w.calm() && slices.ContainsFunc(w.etcd.all, func(odd *version) bool {
		stem := strings.TrimRight(strings.ToValidUTF8(odd.key(), ""), "x")
		return stem != odd.key() && strings.HasPrefix(v.key(), stem)
	})
}

// judgeDeliveries checks repeats and order, and returns each version's first delivery.
func (w *world) judgeDeliveries(r *receiver) map[*version]*delivery {
	first, last := map[*version]*delivery{}, map[*version]*delivery{}
	newest := map[string]*delivery{}
	for _, d := range r.deliveries {
		v, uid := d.version, string(d.version.event.UID)
		// Downtime can put off the list that sends a new history, but then it repeats only what came before that history.
		afterReplacement := func(earlier *delivery) bool {
			return !w.replaced.IsZero() && d.time.After(w.replaced) && (d.time.Sub(w.replaced) < recovery || !earlier.time.After(w.replaced))
		}
		if before := last[v]; before != nil && !before.mayRepeat && !afterReplacement(before) && !w.nearOddKey(v) {
			w.t.Errorf("repeat: %s got %s at %s and again at %s", r.host, v, clock(before.time), clock(d.time))
		}
		// A restart offers the sink a record again if the dead letter has yet to take it.
		passed := v.poison && r.hasDeadLetter && !w.calm()
		if ahead := newest[uid]; ahead != nil && ahead.version.serial > v.serial && !ahead.mayRepeat && !afterReplacement(ahead) && !passed {
			w.t.Errorf("order: %s got %s after %s", r.host, v, ahead.version)
		}
		if !w.wanted(r, v) || (r.fromNow && v.written.Before(r.added) && w.replaced.IsZero() && !v.postdated) {
			w.t.Errorf("%s got %s, which it does not want", r.host, v)
		}
		if last[v], newest[uid] = d, d; first[v] == nil {
			first[v] = d
		}
	}
	return first
}
