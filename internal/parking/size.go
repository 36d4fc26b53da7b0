package parking

// Sizes has the size of a batch in each turn.
type Sizes [NotYet]batchSize

// NewSizes returns the sizes for a place that takes batches of up to maxRecords.
func NewSizes(maxRecords int) Sizes {
	return Sizes{Fresh: newBatchSize(maxRecords, maxRecords), Retry: newBatchSize(1, maxRecords), Trial: newBatchSize(1, 1)}
}

// Of returns the most records for an attempt.
func (s *Sizes) Of(turn Turn) int { return s[turn].records }

// A batchSize learns how many records a sink takes at once. Halving also finds the record that spoils a batch.
type batchSize struct {
	records, most int
	// The size doubles after need full batches in a row. Need grows while doubling fails.
	need, streak int
	justDoubled  bool
}

func newBatchSize(records, most int) batchSize {
	return batchSize{records: records, most: most, need: 1}
}

func (b *batchSize) accepted(records int) {
	if records < b.records {
		return
	}
	if b.streak++; b.justDoubled {
		b.need = 1
	}
	if b.justDoubled = b.streak >= b.need && b.records < b.most; b.justDoubled {
		b.records, b.streak = min(2*b.records, b.most), 0
	}
}

func (b *batchSize) failed(records int) {
	const maxNeed = 256
	if records == 1 {
		*b = newBatchSize(b.records, b.most) // the size was not at fault
		return
	}
	if b.justDoubled {
		b.need = min(4*b.need, maxNeed)
	}
	b.records, b.streak, b.justDoubled = min(b.records, (records+1)/2), 0, false
}
