package retrywise

import (
	"net/http"
	"time"
)

// A Report says what a call did, what that cost, and why it ended.
type Report struct {
	Reason Reason

	// Missing says that the site has no such page: it answered 404 or 410, or a gateway found so.
	Missing bool

	// Tries are the requests that this client sent. A gateway counts its own in Gateway.
	Tries []Try

	Credits          int           // What was charged.
	CreditsUncertain int           // What may have been, besides.
	FellBack         bool          // Autoparse was asked in place of Extract.
	RetryAfter       time.Duration // How long a failed call's last answer said to stay away.

	// Gateway is nil unless a gateway answered.
	Gateway *GatewayReport
}

// A Try is one request on the wire.
type Try struct {
	StatusCode       int     // Zero if no answer began.
	Code             string  // The answer's error code, such as RESP001.
	Failure          Failure // Empty if a whole answer came.
	Credits          int
	CreditsUncertain int
	Took             time.Duration
	Wait             time.Duration // The wait before the retry that was to follow.
}

// A GatewayReport is what "retrywise serve" did for a call.
type GatewayReport struct {
	Tries  int    // The tries that it sent.
	Route  string // The last one's route, such as "js", if it has routes or a price.
	Cost   string // All of them in money, as an exact decimal, if it has a price.
	Cached bool   // The page came from its cache.
	Kept   bool   // The page was bought for an earlier caller, who left.
}

// A Failure is how a try ended without a whole answer.
type Failure string

// The failures before a request is sent. They cost nothing.
const (
	FailureDNS            Failure = "dns"
	FailureRefused        Failure = "refused"
	FailureConnectTimeout Failure = "connect-timeout"
	FailureHandshake      Failure = "handshake"
	FailureCertificate    Failure = "certificate"
	FailureTLS            Failure = "tls"
)

// The failures after which a request may have been charged.
const (
	FailureReadTimeout     Failure = "read-timeout"
	FailureReset           Failure = "reset"
	FailureCutBody         Failure = "cut-body"
	FailureTooLarge        Failure = "too-large"
	FailureUndecodable     Failure = "undecodable"
	FailureMalformedAnswer Failure = "malformed-answer"
	FailureCanceled        Failure = "cancelled"
)

func (r *Report) add(try Try) {
	r.Tries = append(r.Tries, try)
	r.Credits += try.Credits
	r.CreditsUncertain += try.CreditsUncertain
}

// last returns the last try, or an empty one.
func (r *Report) last() *Try {
	if len(r.Tries) == 0 {
		return new(Try)
	}
	return &r.Tries[len(r.Tries)-1]
}

// readGateway reports whether a gateway wrote header. If so it has applied a policy already, and
// its word on the reason and on the cost of try replaces ours.
func (r *Report) readGateway(header http.Header, try *Try) (Reason, bool) {
	reason := Reason(header.Get("Retrywise-Reason"))
	if reason == "" {
		return "", false
	}
	tries, _ := number(header.Get("Retrywise-Tries"))
	if credits, ok := number(header.Get("Retrywise-Credits")); ok || tries == 0 {
		try.Credits = credits
		try.CreditsUncertain, _ = number(header.Get("Retrywise-Credits-Uncertain"))
	}
	r.Missing = header.Get("Retrywise-Missing") == "true"
	if r.Gateway != nil { // This is a fallback.
		tries += r.Gateway.Tries
	}
	r.Gateway = &GatewayReport{
		Tries:  tries,
		Route:  header.Get("Retrywise-Route"),
		Cost:   header.Get("Retrywise-Cost"),
		Cached: header.Get("Retrywise-Cached") == "true",
		Kept:   header.Get("Retrywise-Kept") == "true",
	}
	return reason, true
}
