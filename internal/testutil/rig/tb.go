package rig

import (
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Patience is how long the rig waits for a condition. It is generous so that
// tests pass on a loaded machine.
const Patience = 2 * time.Minute

// TB is the part of testing.TB that the rig uses.
type TB interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(f func())
}

// Main runs a plain program with a TB, cleans up, and exits: with 1 if the
// program failed or was interrupted.
func Main(run func(TB)) {
	p := new(program)
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupt
		p.interrupted.Store(true)
		p.exit(1)
	}()
	run(p)
	p.exit(0)
}

// program is the TB of a process that is not a test.
type program struct {
	failed      atomic.Bool
	interrupted atomic.Bool
	mu          sync.Mutex
	cleanups    []func()
}

func (p *program) Helper()      {}
func (p *program) Failed() bool { return p.failed.Load() }

func (p *program) Logf(format string, args ...any) {
	if !p.interrupted.Load() {
		fmt.Fprintf(os.Stderr, format+"\n", args...)
	}
}

func (p *program) Errorf(format string, args ...any) {
	p.failed.Store(true)
	p.Logf(format, args...)
}

func (p *program) Fatalf(format string, args ...any) {
	if p.interrupted.Load() {
		select {} // The failure comes from the cleanup under way, which will exit.
	}
	p.Errorf(format, args...)
	p.exit(1)
}

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

func (p *program) exit(code int) {
	for f := p.lastCleanup(); f != nil; f = p.lastCleanup() {
		f()
	}
	if p.Failed() {
		code = 1
	}
	os.Exit(code)
}

func (p *program) lastCleanup() func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.cleanups) == 0 {
		return nil
	}
	f := p.cleanups[len(p.cleanups)-1]
	p.cleanups = p.cleanups[:len(p.cleanups)-1]
	return f
}

// Eventually waits until cond holds, and fails after [Patience].
func Eventually(t TB, what string, cond func() bool) {
	t.Helper()
	Within(t, Patience, what, cond)
}

// Within waits until cond holds, and fails after limit.
func Within(t TB, limit time.Duration, what string, cond func() bool) {
	t.Helper()
	if !poll(limit, cond) {
		t.Fatalf("waited %s for %s", limit, what)
	}
}

// poll asks less often as the wait grows, to leave the CPU to the servers.
func poll(limit time.Duration, cond func() bool) bool {
	for start := time.Now(); !cond(); {
		waited := time.Since(start)
		if waited > limit {
			return false
		}
		time.Sleep(min(10*time.Millisecond+waited/4, 250*time.Millisecond))
	}
	return true
}

// TempDir makes a folder that is removed when t ends.
func TempDir(t TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "event-exporter-rig-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("rig: %v", err)
	}
}
