package retrywise

import (
	"crypto/rand"
	"math/big"
	"net/http"
	"regexp"
	"strings"
	"time"
)

// A Policy holds the settings of the sdk preset. Start from [DefaultPolicy].
type Policy struct {
	// Retries is the number of tries after the first.
	Retries int

	// The wait before retry n, from 0, is drawn between Floor and Base×2ⁿ, unless Retry-After names
	// one. No wait is over MaxWait.
	Base, Floor, MaxWait time.Duration

	// TimeLimit is how long after the first try a retry may start. It cuts off no try.
	// Zero means no limit.
	TimeLimit time.Duration

	// Timeout ends a try, which may then have been charged. Zero means no limit.
	Timeout time.Duration

	// Concurrency is the most tries in flight. Keep it within the plan's. Zero means no limit.
	Concurrency int
}

// DefaultPolicy returns the sdk preset.
func DefaultPolicy() Policy {
	return Policy{
		Retries:     2,
		Base:        time.Second,
		Floor:       250 * time.Millisecond,
		MaxWait:     30 * time.Second,
		TimeLimit:   90 * time.Second,
		Timeout:     200 * time.Second,
		Concurrency: 5,
	}
}

func (p Policy) validate() error {
	if p.Retries < 0 || p.Concurrency < 0 ||
		p.Base < 0 || p.Floor < 0 || p.MaxWait < 0 || p.TimeLimit < 0 || p.Timeout < 0 {
		return invalid("a policy's settings cannot be negative")
	}
	return nil
}

// wait returns the wait before retry n, from 0, given the one that the server asked for, if any.
func (p Policy) wait(n int, asked time.Duration) time.Duration {
	if asked > 0 {
		return p.bound(asked)
	}
	// Capping before the draw keeps waits from piling up at the cap.
	ceiling := p.MaxWait
	if p.Base <= p.MaxWait>>n {
		ceiling = p.Base << n
	}
	return uniform(p.bound(0), p.bound(ceiling))
}

func (p Policy) bound(wait time.Duration) time.Duration {
	if wait < p.Floor {
		wait = p.Floor
	}
	if wait > p.MaxWait {
		wait = p.MaxWait
	}
	return wait
}

// uniform avoids math/rand, which before Go 1.20 gives every process the same waits.
func uniform(low, high time.Duration) time.Duration {
	if low >= high {
		return high
	}
	n, err := rand.Int(rand.Reader, big.NewInt(int64(high-low)))
	if err != nil {
		return high
	}
	return low + time.Duration(n.Int64())
}

var decimal = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)$`)

// retryAfter returns the longest wait that the headers ask for, or zero.
func retryAfter(header http.Header, now time.Time) (longest time.Duration) {
	// The server's own clock, where it gives it, makes a skewed one harmless.
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		now = sent
	}
	consider := func(text string) {
		var wait time.Duration
		if text = strings.TrimSpace(text); decimal.MatchString(text) {
			var err error
			if wait, err = time.ParseDuration(text + "s"); err != nil {
				wait = 1<<63 - 1 // It overflowed.
			}
		} else if date, err := http.ParseTime(text); err == nil {
			wait = date.Sub(now)
		}
		if wait > longest {
			longest = wait
		}
	}
	// Proxies join repeated headers with commas, and a date has a comma of its own.
	pieces := strings.Split(strings.Join(header.Values("Retry-After"), ","), ",")
	for i, piece := range pieces {
		consider(piece)
		if i > 0 {
			consider(pieces[i-1] + "," + piece)
		}
	}
	return longest
}
