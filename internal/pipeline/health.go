package pipeline

import (
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"event-exporter/checkpoint"
	"event-exporter/event"
	"event-exporter/sinks"
)

const (
	keptErrorBytes = 500
	// An Event's names can be hundreds of kilobytes long.
	keptKindBytes, keptNameBytes = 63, 253

	holdCure = "grant it, or set onUnenriched to send or skip"
)

// health tells the operator how one destination is doing: in the log, the metrics and the checkpoint.
type health struct {
	// subject is "the sink" or "the dead letter". prefix starts each of its errors in the checkpoint.
	subject, prefix string
	errors          prometheus.Counter
	log             zerolog.Logger
	// The samplers keep trouble that comes by the record from flooding the log.
	troubles, holds, discards zerolog.Logger

	// logged is the trouble that the log last named, if it is not over.
	logged    string
	lastError *checkpoint.Failure
}

func newHealth(subject, prefix string, log zerolog.Logger, errors prometheus.Counter, stored *checkpoint.Failure) health {
	h := health{
		subject: subject, prefix: prefix, errors: errors, log: log, lastError: stored,
		troubles: sampled(log, 2), holds: sampled(log, 1), discards: sampled(log, 10),
	}
	// The cure may be why this process was started. A record that is held again says so anew.
	if stored != nil && strings.HasSuffix(stored.Message, holdCure) {
		h.recovered()
	}
	return h
}

func (h *health) ongoing() bool { return h.lastError != nil && h.lastError.Ongoing }

func (h *health) note(message string, ongoing bool) {
	h.lastError = &checkpoint.Failure{Time: time.Now().UTC().Truncate(time.Second), Message: h.prefix + message, Ongoing: ongoing}
}

// failed takes the item that failed last in an attempt, and whether it was the only one.
func (h *health) failed(it *item, alone bool) {
	h.errors.Inc()
	text, outage := errorText(it.err), it.verdict == sinks.Retry
	if outage || !alone {
		h.note(text, true)
	} else {
		h.note(fmt.Sprintf("set aside an Event about %s in namespace %s: %s", objectOf(it.record), it.record.Namespace, text), true)
	}
	// A batch that is being halved is logged once the record at fault is known.
	if text == h.logged || (!outage && !alone) {
		return
	}
	line := h.troubles.Warn()
	if !line.Enabled() {
		return
	}
	h.logged = text
	if outage {
		line.Err(it.err).Msg(h.subject + " is failing; its records are kept and retried")
	} else {
		naming(line, it.record).Err(it.err).Msg(h.subject + " refuses a record, which is set aside and retried; none is given up while it accepts nothing")
	}
}

func (h *health) recovered() {
	if !h.ongoing() {
		return
	}
	over := *h.lastError
	over.Ongoing, h.lastError = false, &over
	if h.logged != "" {
		h.log.Info().Msg(h.subject + " is no longer failing")
		h.logged = ""
	}
}

// gaveUp logs every record, since the log may be all that is left of it.
func (h *health) gaveUp(r *event.Record, target string, why *event.Rejection, toDeadLetter bool) {
	level, verb, message := zerolog.ErrorLevel, "rejected", h.subject+" rejected a record for good"
	if toDeadLetter {
		level, verb, message = zerolog.WarnLevel, "sent to the dead letter", "the sink gave a record up, which goes to the dead letter"
	}
	naming(h.log.WithLevel(level), r).Str("target", event.Cut(target, keptNameBytes)).Str("reason", why.Reason).Str("error", why.Error).Msg(message)
	h.note(fmt.Sprintf("%s: an Event about %s in namespace %s: %s", verb, objectOf(r), r.Namespace, why.Error), h.ongoing())
}

func (h *health) discarded(records int, err error) {
	h.note("rejected: "+errorText(err), h.ongoing())
	h.discards.Error().Err(err).Int("records", records).Str("reason", rejectionReasons[sinks.Invalid]).Msg(h.subject + " rejected records for good, and did not say which")
}

// held counts as an error of the sink's, since a missing permission can stop it as surely as an outage.
func (h *health) held(r *event.Record, why string) {
	kind := event.Cut(r.InvolvedObject.Kind, keptKindBytes)
	h.errors.Inc()
	h.note(fmt.Sprintf("%s, so an Event about a %q waits; %s", why, kind, holdCure), true)
	h.holds.Warn().Str("why", why).Str("kind", kind).Msg("records wait for a lookup; " + holdCure)
}

func naming(line *zerolog.Event, r *event.Record) *zerolog.Event {
	return line.Str("id", r.ID()).Str("namespace", r.Namespace).Str("object", objectOf(r)).Str("event", r.Namespace+"/"+event.Cut(r.Name, keptNameBytes))
}

func objectOf(r *event.Record) string {
	return event.Cut(r.InvolvedObject.Kind, keptKindBytes) + "/" + event.Cut(r.InvolvedObject.Name, keptNameBytes)
}

func errorText(err error) string { return event.Cut(err.Error(), keptErrorBytes) }
