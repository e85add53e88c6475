package retrywise

import (
	"bytes"
	"encoding/json"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// This file restates the core's table for ZenRows. The conformance cases, and a test that plays
// thousands of answers to both, hold the two together.

// again is the reason of a try that gives the call no reason to end.
const again Reason = ""

type charge int

const (
	free charge = iota
	maybeCharged
	charged
)

// A longer body is a page, not an error document.
const maxErrorBody = 64 << 10

var (
	plainCode = regexp.MustCompile(`^[\w.:-]{1,64}$`)
	// A target has error codes too, so only these are taken for the API's.
	apiCode = regexp.MustCompile(
		`^((AUTH|REQS|RESP)\d{3}|(BLK|CTX|ERR)\d{4}|no_data_extracted|blocked_document)$`)
	responseCode = regexp.MustCompile(`^RESP\d{3}$`)
)

// judge says what a try cost, and why the call ends with it, if it does.
func judge(out outcome, p parameters) (Try, Reason) {
	try := Try{Failure: out.failure}
	var (
		reason   Reason
		expected charge
		reported bill
	)
	if out.response != nil {
		a := readAnswer(out.response)
		try.StatusCode, try.Code, reported = a.status, a.code, a.bill
		reason, expected = a.meaning(p)
	} else {
		if out.sent {
			expected = maybeCharged
		}
		if oneOf(out.failure, FailureCertificate, FailureTLS, FailureTooLarge, FailureUndecodable) {
			reason = Permanent
		}
		// A broken answer can show that it was charged, but not that it was free.
		if out.head != nil {
			try.StatusCode, reported = out.head.StatusCode, readBill(out.head.Header)
			reported.free = false
		}
	}

	// A cost that the API reports overrides what is expected.
	least, most := p.price()
	switch {
	case reported.free:
	case reported.credits > 0:
		try.Credits = reported.credits
	case reported.charged || expected == charged:
		try.Credits, try.CreditsUncertain = least, most-least
	case expected == maybeCharged:
		try.CreditsUncertain = most
	}

	// Never pay twice.
	switch {
	case reason != again:
	case try.Credits > 0 && out.response != nil:
		reason = Permanent
	case try.Credits > 0 || try.CreditsUncertain > 0:
		reason = MaybeCharged
	}
	return try, reason
}

// A bill is what an answer's headers say that it cost. The zero value says nothing.
type bill struct {
	free, charged bool
	credits       int // Zero if only money is named.
}

func readBill(header http.Header) bill {
	if credits, ok := number(header.Get("X-Request-Credits")); ok {
		return bill{free: credits == 0, charged: credits > 0, credits: credits}
	}
	money, ok := number(header.Get("X-Request-Cost"))
	return bill{free: ok && money == 0, charged: money > 0}
}

// number rounds up, so that a fraction of a cent is not taken for nothing.
func number(text string) (int, bool) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) || n < 0 {
		return 0, false
	}
	return int(math.Min(math.Ceil(n), math.MaxInt32)), true
}

type answer struct {
	status   int
	document []byte // The body, unless it is a page.
	code     string
	bill     bill
}

func readAnswer(resp *Response) answer {
	a := answer{status: resp.StatusCode, bill: readBill(resp.Header)}
	if !is2xx(a.status) && len(resp.Body) <= maxErrorBody {
		a.document, a.code = resp.Body, errorCode(resp.Body)
	}
	return a
}

// errorCode returns the code of a JSON error. It is shown, so only a plain word is taken.
func errorCode(body []byte) string {
	var document map[string]any
	if json.Unmarshal(body, &document) != nil {
		return ""
	}
	code, ok := document["code"].(string)
	if !ok {
		inner, _ := document["error"].(map[string]any)
		code, _ = inner["code"].(string)
	}
	return plainCode.FindString(code)
}

func (a answer) meaning(p parameters) (Reason, charge) {
	if is2xx(a.status) {
		return Success, charged
	}
	// RESP001 only relays what the target said. Its status is 422 if nothing was passed through.
	isAPIs := apiCode.MatchString(a.code) && (a.code != "RESP001" || a.status == 422)
	if wanted := wantsStatus(p, a.status); (wanted || p.on("original_status")) && !isAPIs {
		return a.targetsMeaning(wanted)
	}
	return a.apisMeaning(p.on("extract"))
}

func (a answer) apisMeaning(extracting bool) (Reason, charge) {
	switch {
	case extracting && refusesExtract(a.code): // Here AUTH010 is about the domain, not the plan.
		return Permanent, free
	case oneOf(a.code, "AUTH004", "AUTH005", "AUTH009", "AUTH014", "BLK0001", "insufficient_quota"),
		oneOf(a.status, 401, 402), a.isNoSuchRoute():
		return Account, free
	case a.status == 429:
		return again, free
	case oneOf(a.code, "REQS001", "REQS002", "RESP008"):
		return Permanent, free
	case a.code == "RESP007":
		return Permanent, maybeCharged
	case oneOf(a.status, 404, 410):
		return Permanent, charged
	case a.code == "no_data_extracted", oneOf(a.status, 400, 403, 405, 422, 424, 500), a.status/100 == 3:
		return Permanent, free
	case oneOf(a.status, 502, 503, 504):
		return again, free
	default:
		return Permanent, maybeCharged
	}
}

// targetsMeaning reads a status that the API passed through.
func (a answer) targetsMeaning(wanted bool) (Reason, charge) {
	transient := oneOf(a.status, 408, 502, 503, 504) || a.status == 429 && a.code != "insufficient_quota"
	switch {
	case wanted && !(transient && a.bill.free):
		return Success, charged
	case a.status < 400:
		return Success, maybeCharged
	case transient:
		return again, maybeCharged
	default:
		return Permanent, maybeCharged
	}
}

// isNoSuchRoute tells a wrong base URL, which fails every request, from a missing page.
func (a answer) isNoSuchRoute() bool {
	return a.status == 404 && bytes.Contains(a.document, []byte(`"status":404`)) &&
		!a.bill.charged && !responseCode.MatchString(a.code)
}

func wantsStatus(p parameters, status int) bool {
	for _, wanted := range strings.Split(strings.Join(p["allowed_status_codes"], ","), ",") {
		if strings.TrimSpace(wanted) == strconv.Itoa(status) {
			return true
		}
	}
	return false
}

func refusesExtract(code string) bool { return oneOf(code, "REQS007", "AUTH010") }

func is2xx(status int) bool { return status/100 == 2 }

func oneOf[T comparable](value T, choices ...T) bool {
	for _, choice := range choices {
		if value == choice {
			return true
		}
	}
	return false
}
