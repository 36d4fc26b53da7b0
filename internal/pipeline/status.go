package pipeline

// This file tells the operator how a lane is doing: in the log, the metrics and the checkpoint.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/checkpoint"
	"event-exporter/event"
	"event-exporter/internal/telemetry"
	"event-exporter/sinks"
)

const (
	maxGaps       = 5
	maxErrorBytes = 500
	// An Event's names can be hundreds of kilobytes long.
	maxKindBytes, maxNameBytes = 63, 253
)

// A laneStatus reports the records that a lane has missed or skipped.
type laneStatus struct {
	log, undecidedLog zerolog.Logger
	metrics           *telemetry.Sink

	// The checkpoint may still refer to these values, so they are replaced and never changed.
	gaps      []event.Gap
	undecided *checkpoint.Undecided
}

func newLaneStatus(log zerolog.Logger, metrics *telemetry.Sink, stored checkpoint.Sink) laneStatus {
	return laneStatus{
		log: log, undecidedLog: rateLimited(log, 1),
		metrics: metrics, gaps: stored.Gaps, undecided: stored.Undecided,
	}
}

func (s *laneStatus) gap(g event.Gap) {
	s.metrics.Gaps.WithLabelValues(string(g.Cause)).Inc()
	level := zerolog.ErrorLevel
	if g.Cause == event.Compacted {
		level = zerolog.WarnLevel
	}
	s.log.WithLevel(level).Time("from", g.From).Time("to", g.To).Str("reason", string(g.Cause)).Msg("gap: " + g.String())
	newest := s.gaps[max(len(s.gaps)-maxGaps+1, 0):]
	s.gaps = append(slices.Clone(newest), g)
}

// judgedWithoutLookup counts a record whose rules had to do without a lookup that they needed.
func (s *laneStatus) judgedWithoutLookup(r *event.Record) {
	s.metrics.Undecided.Inc()
	next := &checkpoint.Undecided{Records: 1, Time: time.Now().UTC().Truncate(time.Second), Kind: kindOf(r)}
	if s.undecided != nil {
		next.Records += s.undecided.Records
	}
	s.undecided = next
	withRecord(s.undecidedLog.Warn(), r).Msg("a record was judged without a lookup that a rule needed; see onUnenriched")
}

func (s *laneStatus) discarded(records int) {
	s.metrics.Rejected.WithLabelValues("discarded").Add(float64(records))
	s.log.Warn().Int("records", records).Msg("the parked records were discarded, as an operator asked")
}

// A senderStatus reports the failures of one destination.
type senderStatus struct {
	// subject is "the sink" or "the dead letter". prefix starts each error in the checkpoint.
	subject, prefix                        string
	log, failureLog, lookupLog, discardLog zerolog.Logger
	metrics                                *telemetry.Sink

	// loggedError is the error that was logged last. It is empty once the destination has recovered.
	loggedError string
	lastError   *checkpoint.Failure
	// lookups describes the last lookup that failed.
	lookups target
}

func newSenderStatus(subject, prefix string, log zerolog.Logger, metrics *telemetry.Sink, stored *checkpoint.Failure) senderStatus {
	return senderStatus{
		subject: subject, prefix: prefix, metrics: metrics, lastError: stored,
		log: log, failureLog: rateLimited(log, 2), lookupLog: rateLimited(log, 1), discardLog: rateLimited(log, 10),
	}
}

func (s *senderStatus) setError(message string) {
	s.lastError = &checkpoint.Failure{Time: time.Now().UTC().Truncate(time.Second), Message: s.prefix + message}
}

// failed reports the first failure of an attempt. wholeSink says that the sink takes nothing.
func (s *senderStatus) failed(f failure, wholeSink bool) {
	text := errorText(f.err)
	if wholeSink || !f.named {
		s.setError(text)
	} else {
		s.setError(fmt.Sprintf("parked %s: %s", describe(f.record), text))
	}
	// A batch that is being halved is logged only once the record at fault is known.
	logged := fmt.Sprint(wholeSink, text)
	if logged == s.loggedError || (!wholeSink && !f.named) {
		return
	}
	line := s.failureLog.Warn()
	if !line.Enabled() {
		return
	}
	if s.loggedError = logged; wholeSink {
		line.Err(f.err).Msg(s.subject + " is failing; its records are kept and retried")
	} else {
		withRecord(line, f.record).Err(f.err).Msg(s.subject + " did not take a record, which is parked and retried")
	}
}

func (s *senderStatus) cannotReport(err error) {
	s.metrics.Errors.Inc()
	s.setError(errorText(err))
	s.failureLog.Warn().Err(err).Msg(s.subject + " is failing; retrying")
	s.loggedError = errorText(err)
}

func (s *senderStatus) recovered() {
	if s.loggedError != "" {
		s.log.Info().Msg(s.subject + " is no longer failing")
		s.loggedError = ""
	}
}

// gaveUp logs without a rate limit, because the log may be the only trace of the record.
func (s *senderStatus) gaveUp(r *event.Record, target string, why *event.Rejection, toDeadLetter bool) {
	details := func(line *zerolog.Event) {
		withRecord(line, r).Str("target", target).Str("reason", why.Reason).Str("error", why.Error)
	}
	if toDeadLetter {
		s.log.Warn().Func(details).Msg("the sink gave a record up, which goes to the dead letter")
		s.setError(fmt.Sprintf("sent to the dead letter: %s: %s", describe(r), why.Error))
	} else {
		s.log.Error().Func(details).Msg(s.subject + " gave a record up for good")
		s.setError(fmt.Sprintf("gave up %s: %s", describe(r), why.Error))
	}
}

// discardedBySink reports records that the destination dropped without saying which. They cannot go to a dead letter.
func (s *senderStatus) discardedBySink(records int, err error) {
	reason := givenUpReasons[sinks.Invalid]
	s.metrics.Rejected.WithLabelValues(reason).Add(float64(records))
	s.setError("rejected: " + errorText(err))
	s.discardLog.Error().Err(err).Int("records", records).Str("reason", reason).
		Msg(s.subject + " rejected records for good, and did not say which")
}

// lookupFailed counts as the sink's error, because a missing permission can stop a sink just as an outage does.
func (s *senderStatus) lookupFailed(r *event.Record, why string) {
	const advice = "grant it, or set onUnenriched to send or skip"
	s.metrics.Errors.Inc()
	s.setError(fmt.Sprintf("%s, so an Event about a %q waits; %s", why, kindOf(r), advice))
	s.lookups = target{problem: s.lastError.Message, namespace: strings.Clone(r.Namespace)}
	s.lookupLog.Warn().Str("why", why).Str("kind", kindOf(r)).Msg("records wait for a lookup; " + advice)
}

// rateLimited keeps a flapping sink, or trouble with many records, from flooding the log.
func rateLimited(log zerolog.Logger, lines uint32) zerolog.Logger {
	return log.Sample(&zerolog.BurstSampler{Burst: lines, Period: 30 * time.Second})
}

func withRecord(line *zerolog.Event, r *event.Record) *zerolog.Event {
	return line.Str("id", r.ID()).Str("namespace", r.Namespace).Str("object", objectOf(r)).
		Str("event", r.Namespace+"/"+event.Cut(r.Name, maxNameBytes))
}

func describe(r *event.Record) string {
	return "an Event about " + objectOf(r) + " in namespace " + r.Namespace
}
func objectOf(r *event.Record) string {
	return kindOf(r) + "/" + event.Cut(r.InvolvedObject.Name, maxNameBytes)
}
func kindOf(r *event.Record) string { return event.Cut(r.InvolvedObject.Kind, maxKindBytes) }
func errorText(err error) string    { return event.Cut(err.Error(), maxErrorBytes) }
