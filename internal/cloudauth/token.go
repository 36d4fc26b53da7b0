// Package cloudauth keeps a cloud's access token, and reports a failed lookup of credentials without showing a secret.
//
// It links no cloud's library. Nothing is looked up until the first use, so a mistake shows only then.
package cloudauth

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"event-exporter/internal/cloudauth/await"
)

// renewBefore keeps a token from expiring between its use and its check.
const renewBefore = time.Minute

// A Token is a bearer token.
type Token struct {
	Value   string
	Expires time.Time
}

// A LookUp asks for a new token, over the given client.
type LookUp func(context.Context, *http.Client) (Token, error)

// A TokenCache keeps a token until it expires or is discarded.
type TokenCache struct {
	lookUp LookUp
	cure   string

	lookups await.Workers
	current atomic.Pointer[Token]
}

// NewTokenCache returns an empty cache. The cure is the advice when there is no token.
func NewTokenCache(lookUp LookUp, cure string) *TokenCache {
	return &TokenCache{lookUp: lookUp, cure: cure, lookups: make(await.Workers, 1)}
}

// Get returns a token, or an [*Error]. The context must have a deadline.
func (c *TokenCache) Get(ctx context.Context) (*Token, error) {
	t, err := await.Call(ctx, c.lookups, func() (*Token, error) { return c.renewIfDue(ctx) })
	if err != nil {
		return nil, &Error{Cure: c.cure, Err: err}
	}
	return t, nil
}

// Discard forgets a token that was refused, so that the next attempt gets another.
func (c *TokenCache) Discard(t *Token) { c.current.CompareAndSwap(t, nil) }

func (c *TokenCache) renewIfDue(ctx context.Context) (*Token, error) {
	if t := c.current.Load(); t != nil && time.Until(t.Expires) > renewBefore {
		return t, nil
	}
	// Google's library does not pass the context on to every request.
	deadline, _ := ctx.Deadline()
	t, err := c.lookUp(ctx, &http.Client{
		Timeout:       max(time.Until(deadline), time.Millisecond),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	if err != nil {
		return nil, err
	}
	c.current.Store(&t)
	return &t, nil
}
