package retrywise

import (
	"context"
	"time"
)

// An ending is a call's report, with the answer or the error that it ended on.
type ending struct {
	report   *Report
	response *Response
	err      error
}

func (e ending) result() (*Response, error) {
	if e.response != nil {
		e.response.Report = e.report
	}
	if e.report.Reason != Success {
		return nil, &Error{Report: e.report, Response: e.response, Err: e.err}
	}
	return e.response, nil
}

// call tries a prepared request until the policy says to stop, and adds what it did to report.
func (c *Client) call(ctx context.Context, req Request, report *Report) ending {
	end := ending{report: report}
	stop := func(reason Reason) ending {
		report.Reason = reason
		return end
	}
	canceled := func() ending {
		end.err = ctx.Err()
		return stop(Canceled)
	}

	if ctx.Err() != nil || !c.slots.acquire(ctx) {
		return canceled()
	}
	var deadline time.Time
	if c.policy.TimeLimit > 0 {
		deadline = time.Now().Add(c.policy.TimeLimit)
	}
	for retries := 0; ; retries++ {
		began := time.Now()
		out := c.send(ctx, req)
		try, reason := judge(out, parameters(req.Params))
		try.Took = time.Since(began)
		end.response, end.err = out.response, out.err

		report.RetryAfter = 0
		if out.response != nil {
			if reason != Success {
				report.RetryAfter = retryAfter(out.response.Header, time.Now())
			}
			if gatewayReason, ok := report.readGateway(out.response.Header, &try); ok {
				report.add(try)
				return stop(gatewayReason)
			}
		}
		report.add(try)
		report.Missing = reason == Permanent && oneOf(try.StatusCode, 404, 410)
		switch {
		case reason != again:
			return stop(reason)
		case ctx.Err() != nil:
			return canceled()
		case retries >= c.policy.Retries:
			return stop(Retries)
		}

		wait := c.policy.wait(retries, report.RetryAfter)
		if !deadline.IsZero() && wait > time.Until(deadline) {
			return stop(TimeLimit)
		}
		report.last().Wait = wait
		if !sleep(ctx, wait) || !c.slots.reacquire(ctx, deadline) {
			if ctx.Err() != nil {
				return canceled()
			}
			return stop(TimeLimit)
		}
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
