package lineage

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Compare orders objects as [Nearest] needs them.
func Compare(a, b Object) int {
	return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name))
}

// Nearest returns the one of a namespace's workloads that [MayOwn] a child, and whose name explains the most of the child's.
// It returns none if two fit equally well. The workloads must be distinct, and sorted by [Compare]: it tries only a few of them.
func Nearest(workloads []Object, child Object) (Object, bool) {
	if len(child.Name) > validation.DNS1123SubdomainMaxLength {
		return Object{}, false
	}
	for end := len(child.Name); end > 0; {
		end = max(strings.LastIndexByte(child.Name[:end], '-'), 0)
		isWhole := func(name string) bool { return len(name) == end }
		if owners := ownersStartingWith(workloads, child, child.Name[:end], isWhole); len(owners) == 1 {
			return owners[0], true
		} else if len(owners) > 1 {
			break
		}
	}
	// A name that was cut holds only the start of its owner's.
	if base, isGenerated := baseOf(child); isGenerated && len(base) == maxBaseBytes {
		owners := ownersStartingWith(workloads, child, strings.TrimSuffix(base, index.FindString(base)), func(string) bool { return true })
		// A Deployment and its ReplicaSets are no rivals.
		for _, top := range owners {
			if !slices.ContainsFunc(owners, func(other Object) bool { return other != top && !MayOwn(top, other) }) {
				return top, true
			}
		}
	}
	return Object{}, false
}

// ownersStartingWith returns the possible owners whose names have a start and pass a test. Two of a kind are enough to show a doubt.
func ownersStartingWith(workloads []Object, child Object, start string, passes func(name string) bool) (owners []Object) {
	for _, kind := range Kinds {
		first, _ := slices.BinarySearchFunc(workloads, Object{Kind: kind, Name: start}, Compare)
		for _, w := range workloads[first:min(first+2, len(workloads))] {
			if w.Kind == kind && strings.HasPrefix(w.Name, start) && passes(w.Name) && MayOwn(w, child) {
				owners = append(owners, w)
			}
		}
	}
	return owners
}
