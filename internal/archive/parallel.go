package archive

import (
	"context"
	"iter"
	"sync"
)

// inOrder runs work for as many items at once as width says, and yields the results in the order of the items.
// An error among the items is yielded in its turn.
func inOrder[Item, Result any](
	ctx context.Context, width func() int, items iter.Seq2[Item, error], work func(context.Context, Item) (Result, error),
) iter.Seq2[Result, error] {
	type outcome struct {
		result Result
		err    error
	}
	return func(yield func(Result, error) bool) {
		var workers sync.WaitGroup
		defer workers.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var running []chan outcome
		yieldDownTo := func(rest int) bool {
			for len(running) > rest {
				next := <-running[0]
				running[0], running = nil, running[1:]
				if ctx.Err() != nil {
					next.err = context.Cause(ctx)
				}
				if !yield(next.result, next.err) {
					return false
				}
			}
			return true
		}
		for item, err := range items {
			done := make(chan outcome, 1)
			running = append(running, done)
			if err != nil {
				done <- outcome{err: err}
				break
			}
			workers.Go(func() {
				result, err := work(ctx, item)
				done <- outcome{result, err}
			})
			if !yieldDownTo(width() - 1) {
				return
			}
		}
		yieldDownTo(0)
	}
}

// listed yields items for [inOrder].
func listed[Item any](items []Item) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}
