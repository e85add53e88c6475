package retrywise

import (
	"errors"
	"fmt"
	"strings"
)

// ErrInvalid is wrapped by the error for a setting or a request that cannot be used. Nothing was sent.
var ErrInvalid = errors.New("retrywise: invalid argument")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// A Reason says why a call ended. Like [syscall.Errno], it is also a target for [errors.Is].
type Reason string

// The reasons of any call.
const (
	Success      Reason = "success"
	Permanent    Reason = "permanent"     // Another try would not help, or this one was charged.
	MaybeCharged Reason = "maybe_charged" // Another try could pay twice.
	Account      Reason = "account"       // The key, the credit or the plan is the problem.
	Retries      Reason = "retries"       // None are left.
	TimeLimit    Reason = "time_limit"    // The next retry would start too late.
	Canceled     Reason = "cancelled"     // The context ended, with no try in flight.
)

// The reasons that only a gateway gives. A later one may add more.
const (
	BadPage      Reason = "bad_page" // A block page, or one that fails a page check.
	Budget       Reason = "budget"
	Parked       Reason = "parked"
	SpendCap     Reason = "spend_cap"
	QueueTimeout Reason = "queue_timeout"
	Offline      Reason = "offline"
	Draining     Reason = "draining"
	Refused      Reason = "refused" // It did not take the request. The try's Code says why.
)

var meanings = map[Reason]string{
	Permanent:    "the policy does not retry this",
	MaybeCharged: "another try could pay for it twice",
	Account:      "no try can succeed until the key, the credit or the base URL is put right",
	Retries:      "no retries are left",
	TimeLimit:    "the next retry would start after the time limit",
	Canceled:     "the call was canceled",
	BadPage:      "the answer is a block page, or fails a page check",
	Budget:       "the gateway's retry budget is spent",
	Parked:       "the gateway has parked the host or the provider after repeated failures",
	SpendCap:     "the gateway's spend cap allows no further try",
	QueueTimeout: "the gateway could not start a try in time",
	Offline:      "the gateway is offline, and its cache lacks the page",
	Draining:     "the gateway is stopping",
	Refused:      "the gateway refused the request",
}

// Error returns the reason's name, as every retrywise front end spells it.
func (r Reason) Error() string { return string(r) }

// An Error is a call that ended without its page. Neither it nor anything in it holds the key.
type Error struct {
	Report   *Report
	Response *Response // The last try's answer, if a whole one came.
	Err      error     // What the network or the context said, if anything.
}

func (e *Error) Error() string {
	parts := []string{"retrywise", string(e.Report.Reason)}
	if meaning, ok := meanings[e.Report.Reason]; ok {
		parts[1] += " (" + meaning + ")"
	}
	if last, n := e.Report.last(), len(e.Report.Tries); last.Failure != "" {
		parts = append(parts, fmt.Sprintf("try %d ended in %s", n, last.Failure))
	} else if n > 0 {
		parts = append(parts, strings.TrimSpace(fmt.Sprintf("try %d got %d %s", n, last.StatusCode, last.Code)))
	}
	if e.Err != nil {
		parts = append(parts, e.Err.Error())
	}
	return strings.Join(parts, ": ")
}

// Is reports whether target is the call's [Reason].
func (e *Error) Is(target error) bool { return target == e.Report.Reason }

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// Timeout reports whether Err is a timeout. That does not make the call safe to repeat.
func (e *Error) Timeout() bool { return isTimeout(e.Err) }
