package enrich

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"

	"event-exporter/internal/backoff"
)

const (
	acceptJSON         = "application/json"
	acceptMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

const (
	maxResponseBytes = 32 << 20
	maxInFlight      = 32
	burst            = 2

	leastRetryWait, mostRetryWait = 200 * time.Millisecond, 3 * time.Second
)

// A client makes GET requests within a rate. It does without client-go's REST
// client, which reads responses of any size and retries for as long as it is told to.
type client struct {
	transport http.RoundTripper
	server    string
	timeout   time.Duration
	rate      *rate.Limiter
	// turn lets one request at a time wait for the rate. The limiter gives back only
	// the newest reservation, so requests that are given up would otherwise use it up.
	turn semaphore
	// Requests that wait out the whole timeout have slots of their own, so that they cannot take all of a feed's.
	inFlight, inFlightPatient semaphore
	// queued counts the requests that wait for their turn.
	queued atomic.Int32
	// answers counts responses of any status.
	answers atomic.Int64
}

func newClient(api *rest.Config, c Config) (*client, error) {
	server, _, err := rest.DefaultServerUrlFor(api)
	if err != nil {
		return nil, fmt.Errorf("enrich: the API server's address: %w", err)
	}
	transport, err := rest.TransportFor(api)
	if err != nil {
		return nil, fmt.Errorf("enrich: the API server's credentials: %w", err)
	}
	return &client{
		transport: transport, server: strings.TrimSuffix(server.String(), "/"), timeout: c.Timeout,
		rate: rate.NewLimiter(rate.Limit(c.QPS), burst), turn: make(semaphore, 1),
		inFlight: make(semaphore, maxInFlight), inFlightPatient: make(semaphore, maxInFlight),
	}, nil
}

type request struct {
	path, accept string
	// skip, if given, is asked when the request's turn has come. Its error ends the request.
	skip func() error
	// patience, if given, is how long the server may take to begin its answer. Past that, the error is errSlow.
	patience time.Duration
	// ended, if given, is told how each try went.
	ended func(took time.Duration, err error)
	// isPage lets the request keep to the rate without queueing. Many lookups wait for a list, whose pages come one by one.
	isPage bool
}

var (
	errNeedless = errors.New("the request is no longer needed")
	errRefused  = errors.New("the same request was forbidden a moment ago")
	errSilent   = errors.New("the API server went silent")
)

type statusError struct {
	code       int
	retryAfter time.Duration
}

func (e statusError) Error() string {
	return fmt.Sprintf("the API server answered %d %s", e.code, http.StatusText(e.code))
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[statusError](err)
	return ok && status.code == code
}

// settled reports whether the error is an answer about the request, and no trouble of the server's.
func settled(err error) bool {
	status, answered := errors.AsType[statusError](err)
	return answered && status.code != http.StatusTooManyRequests && status.code < http.StatusInternalServerError
}

// finalErrors are not worth a second try.
var finalErrors = []error{errNeedless, errRefused, errSlow, errResting, errNoList, context.DeadlineExceeded}

// get decodes a response. It tries a second time after a fault that may pass at once.
func (c *client) get(ctx context.Context, r request, decode decoder) error {
	err := c.try(ctx, r, decode)
	status, _ := errors.AsType[statusError](err)
	final := slices.ContainsFunc(finalErrors, func(final error) bool { return errors.Is(err, final) })
	if err == nil || settled(err) || final || status.retryAfter > mostRetryWait {
		return err
	}
	if backoff.Sleep(ctx, max(status.retryAfter, leastRetryWait)) != nil {
		return err
	}
	return c.try(ctx, r, decode)
}

func (c *client) try(ctx context.Context, r request, decode decoder) error {
	if r.isPage {
		if err := c.awaitRate(ctx); err != nil {
			return err
		}
		return c.read(ctx, r, decode)
	}
	slots := c.inFlight
	if r.patience == 0 {
		slots = c.inFlightPatient
	}
	c.queued.Add(1)
	err := slots.acquire(ctx)
	if err == nil {
		defer slots.release()
		err = c.awaitTurn(ctx, r)
	}
	if c.queued.Add(-1); err != nil {
		return err
	}
	began := time.Now()
	err = c.read(ctx, r, decode)
	if r.ended != nil {
		r.ended(time.Since(began), err)
	}
	return err
}

func (c *client) read(ctx context.Context, r request, decode decoder) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	tooSlow := time.AfterFunc(cmp.Or(r.patience, math.MaxInt64), cancel)
	body, err := c.openOrHangUp(ctx, r)
	if err == nil {
		defer body.Close()
	}
	if !tooSlow.Stop() {
		return errSlow
	}
	if err != nil {
		return err
	}
	return decode(io.LimitReader(body, maxResponseBytes))
}

type decoder func(body io.Reader) error

func into(value any) decoder {
	return func(body io.Reader) error {
		data, err := io.ReadAll(body)
		if err != nil {
			return err
		}
		// A server that cannot cut an object down to its metadata sends a spec of any shape.
		err = json.Unmarshal(data, value)
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && strings.HasPrefix(mismatch.Field, "spec") {
			return nil
		}
		return err
	}
}

// busy reports whether a new request would wait for half a second or more.
func (c *client) busy() bool { return rate.Limit(c.queued.Load()) >= c.rate.Limit()/2 }

func (c *client) awaitTurn(ctx context.Context, r request) error {
	if err := c.turn.acquire(ctx); err != nil {
		return err
	}
	defer c.turn.release()
	if r.skip != nil {
		if err := r.skip(); err != nil {
			return err
		}
	}
	return c.awaitRate(ctx)
}

func (c *client) awaitRate(ctx context.Context) error {
	reserved := c.rate.Reserve()
	if backoff.Sleep(ctx, reserved.Delay()) != nil {
		reserved.Cancel()
	}
	return ctx.Err()
}

// openOrHangUp closes a connection on which nothing was answered for a whole timeout. HTTP/2
// would send every lookup down it until its own ping fails, which takes 45 s.
func (c *client) openOrHangUp(ctx context.Context, r request) (io.ReadCloser, error) {
	var used atomic.Pointer[httptrace.GotConnInfo]
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { used.Store(&info) }}
	before := c.answers.Load()
	body, err := c.open(httptrace.WithClientTrace(ctx, trace), r)
	if info := used.Load(); errors.Is(err, context.DeadlineExceeded) && info != nil && info.Reused && c.answers.Load() == before {
		_ = info.Conn.Close() // it is of no more use either way
		return nil, errSilent
	}
	return body, err
}

// open follows no redirect, which would take the credentials along.
func (c *client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.server+r.path, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", r.accept)
	response, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if c.answers.Add(1); response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	// Reading a short answer to its end keeps the connection.
	_, _ = io.CopyN(io.Discard, response.Body, 4096)
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	return nil, statusError{response.StatusCode, time.Duration(seconds) * time.Second}
}

// A semaphore lets callers through in the order they came.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s semaphore) release() { <-s }
