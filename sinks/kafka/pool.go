package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/protocol"
)

// maxIdle is under the four minutes after which cloud load balancers forget a connection.
const maxIdle = 3 * time.Minute

// A pool keeps at most one idle connection to each broker. It runs nothing in the background.
type pool struct {
	*dialer

	mu   sync.Mutex
	idle map[string]*conn
}

// roundTrip sends one request to a broker under the timeout, and returns the answer, of type R.
func roundTrip[R protocol.Message](ctx context.Context, p *pool, address string, request protocol.Message) (answer R, err error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	c := p.take(address)
	if c == nil {
		c, err = p.dial(ctx, address)
		if err != nil {
			return answer, p.describeError(ctx, address, err)
		}
	}
	stop := context.AfterFunc(ctx, c.close)
	answer, err = exchange[R](c, request)
	if stop() && err == nil {
		p.put(c)
	} else {
		c.close()
	}
	if err == nil {
		return answer, nil
	}
	if hungUp(err) && p.login == nil && c.lastUsed.IsZero() {
		err = fmt.Errorf("it closed the connection (if it wants a login, set sasl or aws): %w", err)
	} else if hungUp(err) {
		err = fmt.Errorf("it closed the connection: %w", err)
	}
	return answer, p.describeError(ctx, address, err)
}

func (p *pool) describeError(ctx context.Context, address string, err error) error {
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return context.Canceled
	case ctx.Err() != nil:
		return fmt.Errorf("broker %s did not answer within %s", address, p.timeout)
	default:
		return fmt.Errorf("broker %s: %w", address, err)
	}
}

// take removes and returns the broker's idle connection, or nil. It also closes every connection that is too old.
func (p *pool) take(address string) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for _, c := range p.idle {
		if now.Sub(c.lastUsed) > maxIdle || (!c.expires.IsZero() && now.After(c.expires)) {
			c.close()
			delete(p.idle, c.address)
		}
	}
	c := p.idle[address]
	delete(p.idle, address)
	return c
}

func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if other := p.idle[c.address]; other != nil {
		other.close()
	}
	c.lastUsed = time.Now()
	p.idle[c.address] = c
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.close()
	}
	clear(p.idle)
}
