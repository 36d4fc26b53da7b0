package observe

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/kube"
	"event-exporter/internal/observe/podtemplate"
	"event-exporter/internal/story"
)

// These bound what is held of a workload's newest revisions while two are compared. Kubernetes keeps ten by default.
const maxRevisions, maxTemplateBytes = 32, 256 << 10

// A revision is one number under which a template was rolled out. A rollback gives an old template a new number.
type revision struct {
	number   int64
	at       time.Time
	template json.RawMessage
	// isRollback says that the template had an earlier number. former is that number, or 0 if it is not known.
	isRollback bool
	former     int64
	created    time.Time
}

// revisions are sorted by number.
type revisions []revision

// A history holds the fields of a ReplicaSet or a ControllerRevision that are decoded.
type history struct {
	Metadata struct {
		metadata
		OwnerReferences []metav1.OwnerReference
	}
	Spec     templateHolder
	Revision int64
	Data     struct{ Spec templateHolder }
}

type templateHolder struct{ Template json.RawMessage }

func (h templateHolder) template() json.RawMessage {
	if len(h.Template) > maxTemplateBytes {
		return nil
	}
	return h.Template
}

// revisions returns each number that the object shows. A ReplicaSet also lists its former numbers.
func (h *history) revisions() (all revisions) {
	m := &h.Metadata
	r := revision{number: h.Revision, at: m.CreationTimestamp.Time, created: m.CreationTimestamp.Time, template: h.Data.Spec.template()}
	if h.Revision != 0 {
		r.at = m.written(false)
		return revisions{r}
	}
	r.template = h.Spec.template()
	for text := range strings.SplitSeq(m.Annotations.History+","+m.Annotations.Revision, ",") {
		if number, err := strconv.ParseInt(text, 10, 64); err == nil {
			r.number, r.former, r.isRollback = number, r.number, len(all) > 0
			all = append(all, r)
		}
	}
	if len(all) > 1 {
		all[len(all)-1].at = m.written(false)
	}
	return all
}

func byNumber(a, b revision) int { return cmp.Compare(a.number, b.number) }

// readRevisions lists the objects in which the cluster keeps a workload's templates.
func (o *Observer) readRevisions(ctx context.Context, p *phase) (all revisions, err error) {
	namespace, kind, _ := story.Parts(p.name)
	r := resourceOf("ControllerRevision")
	if kind == story.Deployment {
		r = resourceOf("ReplicaSet")
	}
	_, err = list(ctx, o, r, namespace, metav1.ListOptions{LabelSelector: p.selector}, func(h *history) {
		if slices.ContainsFunc(h.Metadata.OwnerReferences, func(owner metav1.OwnerReference) bool { return string(owner.UID) == p.uid }) {
			all = append(all, h.revisions()...)
			slices.SortFunc(all, byNumber)
			all = slices.Delete(all, 0, max(len(all)-maxRevisions, 0))
		}
	})
	if err != nil {
		return nil, kube.Explain(err, "list", r.name, namespace)
	}
	if kind != story.Deployment {
		return all.withFormerNumbers(), nil
	}
	// With revisionHistoryLimit: 0, a ReplicaSet can be gone before its turn.
	if !slices.ContainsFunc(all, func(r revision) bool { return r.number == p.revision }) && p.revision > 0 {
		all = append(all, revision{number: p.revision, at: time.Unix(p.since, 0)})
		slices.SortFunc(all, byNumber)
	}
	return all, nil
}

// withFormerNumbers finds the rollbacks among ControllerRevisions, which forget their former numbers.
// Such an object was changed after its creation, and had the number before that of the next one to be created, if that number is free.
func (all revisions) withFormerNumbers() revisions {
	isReused := func(r revision) bool { return r.at.After(r.created) }
	for i, r := range slices.Clone(all) {
		next := slices.IndexFunc(all[:i], func(other revision) bool { return !other.created.Before(r.created) })
		if next < 0 || !isReused(r) {
			continue
		}
		all[i].isRollback = true
		former := all[next].number - 1
		if former > 0 && !isReused(all[next]) && !slices.ContainsFunc(all, func(other revision) bool { return other.number == former }) {
			all[i].former = former
			all = append(all, revision{number: former, at: r.created, created: r.created, template: r.template})
		}
	}
	slices.SortFunc(all, byNumber)
	return all
}

// currentAt returns the newest revision that existed at a time, or zero.
func (all revisions) currentAt(at time.Time) (current revision) {
	for _, r := range all {
		if !r.at.After(at) {
			current = r
		}
	}
	return current
}

// describe is, for example, "Revision 43, a rollback to 41: image of app 1.9.0 -> 1.8.2".
func (all revisions) describe(i int) string {
	r := all[i]
	text := fmt.Sprintf("Revision %d", r.number)
	if r.isRollback {
		text += ", a rollback"
	}
	if r.former > 0 {
		text += fmt.Sprintf(" to %d", r.former)
	}
	switch {
	case r.template == nil:
		return text + ", whose template is gone or too large to compare"
	case r.number == 1:
		return text + ", the first: " + podtemplate.Images(r.template)
	case i == 0 || all[i-1].template == nil:
		return text + ", with no earlier template to compare: " + podtemplate.Images(r.template)
	case all[i-1].number != r.number-1:
		text += fmt.Sprintf(", compared with %d", all[i-1].number)
	}
	return text + ": " + podtemplate.Diff(all[i-1].template, r.template)
}
