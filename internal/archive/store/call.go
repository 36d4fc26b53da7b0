package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"event-exporter/internal/cloudauth"
)

var (
	errName   = errors.New("want a name without //, . or .. in it")
	errExists = errors.New("an object of this name exists already, and is not replaced")
)

// A caller gives the calls of one store their deadline, and names the store in their errors.
type caller struct {
	place   string
	timeout time.Duration
}

// call runs f, which does something with the object or the folder of that name. The name may be empty.
func (c caller) call(ctx context.Context, verb, name string, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var err error
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case name != "" && !isName(strings.TrimSuffix(name, "/")):
		err = errName
	default:
		err = f(ctx)
	}
	_, inLookup := errors.AsType[*cloudauth.Error](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.Canceled):
		err = ctx.Err()
	case ctx.Err() != nil && inLookup:
		err = fmt.Errorf("%w: %w", err, ctx.Err())
	case ctx.Err() != nil:
		err = fmt.Errorf("no answer within %s (check that the store is up, or raise timeout): %w", c.timeout, ctx.Err())
	}
	return c.describe(verb, name, err)
}

func (c caller) describe(verb, name string, err error) error {
	return fmt.Errorf("%s %s/%s: %w", verb, strings.TrimSuffix(c.place, "/"), name, err)
}
