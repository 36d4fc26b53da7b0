package history

import (
	"strings"

	"event-exporter/event"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/lineage"
	"event-exporter/internal/story"
)

// A subject is the object, workload or node that a line of an answer is about.
type subject struct {
	cluster, namespace string
	lineage.Object
}

func objectOf(r *event.Record) subject {
	return subject{r.ClusterName, r.ObjectNamespace(), lineage.Object{Kind: r.InvolvedObject.Kind, Name: r.InvolvedObject.Name}}
}

// subjectOf is what a digest would name, or else the workload behind the object's name.
func subjectOf(r *event.Record) subject {
	namespace, kind, name := story.Parts(story.SubjectOf(r))
	s := subject{r.ClusterName, namespace, lineage.Object{Kind: kind, Name: name}}
	if workload, _ := lineage.WorkloadOf(r); !story.CanRecover(story.SubjectOf(r)) {
		s.Object = workload
	}
	return s
}

// owned returns a copy that keeps no record's buffer alive, and whose size is bounded.
func (s subject) owned() subject {
	for _, text := range []*string{&s.cluster, &s.namespace, &s.Kind, &s.Name} {
		*text = strings.Clone(event.Cut(*text, 3*maxWordBytes))
	}
	return s
}

// nameOf names a subject as the command line takes it.
func (q *inquiry) nameOf(s subject) string {
	text := word(output.ObjectName(s.Kind, s.Name))
	if s.namespace != "" {
		text += " in " + word(s.namespace)
	}
	if s.cluster != "" && q.Cluster == "" && len(q.clusters) > 1 {
		text += " of " + word(s.cluster)
	}
	return text
}
