package retrywise

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestWaitsFillTheirRange(t *testing.T) {
	policy := DefaultPolicy()
	for n, ceiling := range map[int]time.Duration{0: time.Second, 2: 4 * time.Second, 5: 30 * time.Second, 99: 30 * time.Second} {
		least, most := ceiling, time.Duration(0)
		for i := 0; i < 1000; i++ {
			wait := policy.wait(n, 0)
			if wait < least {
				least = wait
			}
			if wait > most {
				most = wait
			}
		}
		if least < policy.Floor || least > ceiling/2 || most < ceiling*3/4 || most > ceiling {
			t.Errorf("retry %d waits from %v to %v, want from %v to %v", n, least, most, policy.Floor, ceiling)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	const noon = "Sun, 06 Nov 1994 12:00:00 GMT"
	for value, want := range map[string]time.Duration{
		"7":                                7 * time.Second,
		"0.503":                            503 * time.Millisecond,
		"20, soon, 5":                      20 * time.Second,
		"5, Sun, 06 Nov 1994 12:00:10 GMT": 10 * time.Second,
		"Sunday, 06-Nov-94 12:00:10 GMT":   10 * time.Second,
		"Sun Nov  6 12:00:10 1994":         10 * time.Second,
		"Sun, 06 Nov 1994 11:00:00 GMT":    0,
		"-5, NaN, inf, 30s, 1e3":           0,
		strings.Repeat("9", 60):            1<<63 - 1,
	} {
		header := http.Header{"Retry-After": {value}, "Date": {noon}}
		equal(t, value, retryAfter(header, time.Now()), want)
	}
}
