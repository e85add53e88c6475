package retrywise

import (
	"context"
	"time"
)

// slots bounds the tries in flight. A nil *slots bounds nothing.
type slots struct {
	held chan struct{}
	// First tries pass through here one at a time. So a retry has at most one of them ahead of it,
	// and its time limit does not run out behind a backlog.
	first chan struct{}
}

func newSlots(n int) *slots {
	if n == 0 {
		return nil
	}
	return &slots{held: make(chan struct{}, n), first: make(chan struct{}, 1)}
}

// acquire takes a slot for a first try, and reports whether it did so before ctx ended.
func (s *slots) acquire(ctx context.Context) bool {
	if s == nil {
		return true
	}
	select {
	case s.first <- struct{}{}:
		defer func() { <-s.first }()
		return s.reacquire(ctx, time.Time{})
	case <-ctx.Done():
		return false
	}
}

// reacquire takes a slot for a retry, unless ctx ends or the deadline, if there is one, passes.
func (s *slots) reacquire(ctx context.Context, deadline time.Time) bool {
	if s == nil {
		return true
	}
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	select {
	case s.held <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *slots) release() {
	if s != nil {
		<-s.held
	}
}
