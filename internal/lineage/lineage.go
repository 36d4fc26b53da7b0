// Package lineage tells the workload behind an object's name, for records whose lookups are missing or came too late.
//
// It knows how each built-in controller makes and shortens names. The price is that a name can fit by chance, so
// what a lookup has found always comes first.
package lineage

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
)

// An Object is a kind and a name, within one namespace.
type Object = event.Workload

const (
	// The API server adds suffixBytes to a generateName, which it first cuts to maxBaseBytes.
	suffixBytes, maxBaseBytes = 5, 58
	// KeptBytes is how much of a workload's name is in the names of all that it owns. An indexed Job's pods keep the least.
	KeptBytes = 40

	randomLetters = "bcdfghjklmnpqrstvwxz2456789"
)

// A birth says how a controller names what it makes: its own name, a dash and a mark. A generated name has no mark, and a random suffix.
type birth struct {
	owner, child string
	// mark fits the whole mark, and start what is left of one that was cut.
	mark, start *regexp.Regexp
}

func marked(owner, child, mark, start string) birth {
	return birth{owner, child, regexp.MustCompile(`^(` + mark + `)$`), regexp.MustCompile(`^(` + start + `)$`)}
}

var births = []birth{
	// Before Kubernetes 1.8, a template's hash was a number.
	marked("Deployment", "ReplicaSet", `[`+randomLetters+`]{5,10}|\d{8,10}`, `[`+randomLetters+`]{0,10}|\d{0,10}`),
	marked("CronJob", "Job", `\d{8,10}`, `\d{0,10}`),
	marked("StatefulSet", "Pod", `0|[1-9]\d*`, ``),
}

// generators make pods with generated names.
var generators = []string{"ReplicaSet", "DaemonSet", "Job", "ReplicationController"}

// Kinds are those that name what they own after themselves.
var Kinds = append([]string{"Deployment", "CronJob", "StatefulSet"}, generators...)

// MayOwn reports whether owner's controller, or the controller of something that it makes, would give child its name.
func MayOwn(owner, child Object) bool {
	base, isGenerated := baseOf(child)
	for _, b := range births {
		if b.owner != owner.Kind {
			continue
		}
		if mark, ok := strings.CutPrefix(child.Name, owner.Name+"-"); b.child == child.Kind {
			return ok && b.mark.MatchString(mark)
		}
		return isGenerated && b.child != "Pod" && b.gives(owner.Name, base)
	}
	if !isGenerated || !slices.Contains(generators, owner.Kind) {
		return false
	}
	return base == event.Cut(owner.Name+"-", maxBaseBytes) || (owner.Kind == "Job" && isIndexed(owner.Name, base))
}

// baseOf returns the generateName of a pod whose name may be generated.
func baseOf(child Object) (string, bool) {
	end := len(child.Name) - suffixBytes
	if child.Kind != "Pod" || end < 1 || end > maxBaseBytes || strings.Trim(child.Name[end:], randomLetters) != "" {
		return "", false
	}
	return child.Name[:end], child.Name[end-1] == '-' || end == maxBaseBytes
}

// gives reports whether the pods of what an owner makes can have a generateName.
func (b birth) gives(owner, base string) bool {
	rest, ok := strings.CutPrefix(base, owner+"-")
	mark, isWhole := strings.CutSuffix(rest, "-")
	switch {
	case !ok:
		return len(base) == maxBaseBytes && strings.HasPrefix(owner, base)
	case isWhole:
		minute, _, _ := strings.Cut(mark, "-")
		isMinute := b.mark.MatchString(minute) || (len(base) == maxBaseBytes && b.start.MatchString(minute))
		return b.mark.MatchString(mark) || (b.child == "Job" && isMinute && isIndexed(owner+"-"+minute, base))
	}
	return len(base) == maxBaseBytes && b.start.MatchString(mark)
}

var index = regexp.MustCompile(`-\d+-$`)

// isIndexed reports whether a generateName is that of an indexed Job's pod. The Job's name gives way to the index.
func isIndexed(job, base string) bool {
	suffix := index.FindString(base)
	return suffix != "" && base == event.Cut(job, maxBaseBytes-len(suffix))+suffix
}

// Parent returns the owner whose kind and name a name shows by itself. A DaemonSet's or a Job's pod does not, nor does a name that was cut.
func Parent(child Object) (Object, bool) {
	name := child.Name
	base, isGenerated := baseOf(child)
	if isGenerated {
		name = strings.TrimSuffix(base, "-")
	}
	dash := strings.LastIndexByte(name, '-')
	if dash <= 0 || (isGenerated && name == base) {
		return Object{}, false
	}
	// A CronJob's minute would pass for an old Deployment's hash, so the CronJob comes first.
	for _, b := range []birth{births[1], births[0], births[2]} {
		isOwn := (isGenerated && b.child != "Pod") || (!isGenerated && b.child == child.Kind)
		// A short word without vowels, such as "https", is more often part of a DaemonSet's name than a hash.
		const leastHashBytes = 7
		if mark := name[dash+1:]; isOwn && b.mark.MatchString(mark) && (b.child == "Pod" || len(mark) >= leastHashBytes) {
			return Object{Kind: b.owner, Name: name[:dash]}, true
		}
	}
	return Object{}, false
}

// Known returns the topmost object that a record is sure of. Unless isTop is set, that object may have an owner which no lookup has found.
func Known(r *event.Record) (known Object, isTop bool) {
	found := r.Context()
	known = Object{Kind: r.InvolvedObject.Kind, Name: r.InvolvedObject.Name}
	switch {
	case r.IsForeign():
		return known, true
	case found.Workload.Name != "":
		// The lookups end at a ReplicaSet or a Job that was gone.
		return found.Workload, found.Workload == known && !found.Deleted && !found.ObjectFailed
	case len(found.OwnerReferences) > 0:
		if owner, ok := Owner(r); ok {
			return owner, false
		}
		return known, true
	}
	return known, r.Enrichment != nil && !found.Deleted && !found.ObjectFailed
}

// Owner returns the direct owner that a lookup found for a record's object. A node owns its static pods, but is no workload.
func Owner(r *event.Record) (Object, bool) {
	owners := r.Context().OwnerReferences
	if len(owners) == 0 {
		return Object{}, false
	}
	owner := cmp.Or(metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: owners}), &owners[0])
	return Object{Kind: owner.Kind, Name: owner.Name}, owner.Kind != "Node"
}

// WorkloadOf returns the workload of a record's object, or else the object. It needs no other record, so it gives the same answer in any search.
func WorkloadOf(r *event.Record) (workload Object, byName bool) {
	known, isTop := Known(r)
	if isTop {
		return known, false
	}
	if parent, ok := Parent(known); ok {
		return parent, true
	}
	return known, false
}

// IsUnder reports whether a record's object is an owner's, as far as lookups or else names tell.
func IsUnder(r *event.Record, owner Object) bool {
	known, isTop := Known(r)
	return known == owner || (!isTop && MayOwn(owner, known))
}
