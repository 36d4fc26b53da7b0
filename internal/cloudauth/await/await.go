// Package await stops waiting for a call that may ignore its deadline.
//
// The call is left running, so the number of such calls is bounded.
package await

import "context"

// Workers run the calls. The channel's capacity bounds how many can be left hanging.
type Workers chan struct{}

// Call returns when f does, or when ctx ends.
func Call[T any](ctx context.Context, w Workers, f func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var none T
	select {
	case w <- struct{}{}:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	done := make(chan result, 1)
	go func() {
		value, err := f()
		<-w
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
