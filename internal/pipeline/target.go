package pipeline

import (
	"hash/maphash"

	"k8s.io/utils/lru"

	"event-exporter/sinks"
)

const (
	// failingRecords is how many records in a row must fail before the fault is taken for their target's.
	failingRecords = 3
	maxTargets     = 4096
	// noTarget stands for a record whose place no template chose.
	noTarget = 1
)

var targetSeed = maphash.MakeSeed()

// targets remembers the places that a template chose and that have failed since they last accepted a record.
type targets struct {
	// sink is nil if it has no targets.
	sink     sinks.Targeter
	troubled *lru.Cache
}

type targetTrouble struct {
	trouble
	// records counts the different records that have failed.
	records int
}

func newTargets(sink sinks.Sink) targets {
	targeter, _ := sink.(sinks.Targeter)
	return targets{targeter, lru.New(maxTargets)}
}

func (ts targets) key(it *item) uint64 {
	if it.target == 0 {
		it.target = noTarget
		if target := ts.sink.Target(it.record); target != "" {
			it.target = maphash.String(targetSeed, target)
		}
	}
	return it.target
}

// find renders no template while every target works.
func (ts targets) find(it *item) *targetTrouble {
	if ts.sink == nil || ts.troubled.Len() == 0 {
		return nil
	}
	value, _ := ts.troubled.Get(ts.key(it))
	found, _ := value.(*targetTrouble)
	return found
}

// failing returns the trouble of the item's target if that keeps failing or asks for a wait, and otherwise nil.
func (ts targets) failing(it *item) *trouble {
	if target := ts.find(it); target != nil && (target.records >= failingRecords || !target.notBefore.IsZero()) {
		return &target.trouble
	}
	return nil
}

// blame returns the trouble of a failed item's target, and counts the item against it if it failed alone.
func (ts targets) blame(it *item, alone bool) *trouble {
	if ts.sink == nil || ts.key(it) == noTarget {
		return new(trouble)
	}
	target := ts.find(it)
	if target == nil {
		target = new(targetTrouble)
		ts.troubled.Add(it.target, target)
	}
	if alone && !it.aside {
		target.records++
		if target.records == failingRecords {
			target.strikes = 0 // until now, a few bad records may have been all that failed
		}
	}
	return &target.trouble
}

// accepted clears the item's target.
func (ts targets) accepted(it *item) {
	if ts.find(it) != nil {
		ts.troubled.Remove(it.target)
	}
}
