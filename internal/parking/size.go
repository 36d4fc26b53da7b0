package parking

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
