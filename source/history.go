package source

// When etcd is wiped or restored, the API server raises no error: a watch from the old position
// stays open and skips whatever lies below it. This file looks for the signs, as best it can.

import (
	"context"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"event-exporter/dedupe"
	"event-exporter/event"
)

var errWrittenLater = replacedError{"an Event at or below the position was written after it"}

// verify returns a replacedError on any sign that the position belongs to another history.
// As a rule it costs one or two lists of a single Event.
func (r *reader) verify(ctx context.Context) error {
	if r.verified {
		return nil
	}
	// Frames of a new history may have replaced the witness. The anchor is from before them.
	if anchor := r.at.Anchor; anchor != nil && anchor.Witness != r.at.Witness && anchor.Witness.Usable() {
		if err := r.examine(ctx, anchor.Witness); err != nil {
			return err
		}
	}
	if err := r.examine(ctx, r.at.Witness); err != nil {
		return err
	}
	r.at.Anchor, r.verified = &dedupe.Anchor{Witness: r.at.Witness, CaughtUp: r.at.CaughtUp}, true
	return nil
}

// examine asks for the witness as it is now and, if that is not as it was seen, as it was then.
// The second answer tells an update or an expiry from a history in which it never was.
func (r *reader) examine(ctx context.Context, w dedupe.Witness) error {
	if !w.Usable() {
		return r.glance(ctx)
	}
	var found dedupe.Witness
	note := func(record *event.Record) error {
		if record.Name == w.Name {
			found = dedupe.WitnessOf(record)
		}
		return nil
	}
	query := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", w.Name).String(), Limit: 1}
	if _, err := r.page(ctx, w.Namespace, query, r.checkNotBehind, note); err != nil || w.Matches(found) {
		return err
	}
	if found.UID == w.UID && dedupe.Compare(found.Version, w.Version) < 0 {
		return replacedError{fmt.Sprintf("Event %s/%s went back from version %s to %s", w.Namespace, w.Name, w.Version, found.Version)}
	}

	found = dedupe.Witness{}
	query.ResourceVersion, query.ResourceVersionMatch = w.Version, metav1.ResourceVersionMatchExact
	_, err := r.page(ctx, w.Namespace, query, nil, note)
	if err == nil && found == (dedupe.Witness{}) {
		// Asked for one name at a compacted revision, old versions of kine answer with nothing in place of 410.
		query.FieldSelector = ""
		_, err = r.page(ctx, w.Namespace, query, nil, note)
	}
	switch {
	case expired(err), statusOf(err).Code == http.StatusBadRequest:
		return nil // there is no telling
	case err == nil && !w.Matches(found):
		return replacedError{fmt.Sprintf("Event %s/%s was seen at version %s, where the server has no such Event", w.Namespace, w.Name, w.Version)}
	default:
		return err
	}
}

// glance stands in for a witness, in a scope that has had no Event.
func (r *reader) glance(ctx context.Context) error {
	query := metav1.ListOptions{FieldSelector: r.scope.FieldSelector, Limit: 1}
	_, err := r.page(ctx, r.scope.Namespace, query, r.checkNotBehind, func(record *event.Record) error {
		if _, suspect := r.at.Covers(record); suspect {
			return errWrittenLater
		}
		return nil
	})
	return err
}

func (r *reader) checkNotBehind(serverVersion string) error {
	if highest := r.at.Highest(); dedupe.Compare(serverVersion, highest) < 0 {
		return replacedError{fmt.Sprintf("the server is at version %s, behind the position %s", serverVersion, highest)}
	}
	return nil
}
