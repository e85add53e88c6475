// Package retrywise fetches pages through the ZenRows API. It retries only what another try can
// fix, and never what the API charged for, or may have.
//
// A [Client] follows retrywise's sdk policy, under which each call stands alone. For page checks,
// routes, the cache and spend caps, point it at "retrywise serve" with [WithGateway].
// [Client.Transport] puts the same client under any [net/http.Client].
//
// Every call has a [Report] of its tries and their cost. A call that ends without its page returns
// an [*Error], which [errors.Is] matches with its [Reason].
package retrywise

import (
	"context"
	"net/http"
	"net/url"
)

// DefaultBaseURL is the address of the ZenRows API.
const DefaultBaseURL = "https://api.zenrows.com/v1/"

// A Client fetches pages with one API key. It is safe for concurrent use. Make one for each key,
// since its calls share their slots and connections.
type Client struct {
	endpoint *endpoint // A pointer, so that printing a Client does not print the key.
	policy   Policy
	slots    *slots
	base     http.RoundTripper
}

// An Option changes what [NewClient] makes.
type Option func(*config)

type config struct {
	baseURL string
	gateway bool
	policy  Policy
	base    http.RoundTripper
}

// WithBaseURL replaces [DefaultBaseURL], for instance with the address of "retrywise sandbox".
func WithBaseURL(baseURL string) Option {
	return func(c *config) { c.baseURL, c.gateway = baseURL, false }
}

// WithGateway sends every call to the address that "retrywise serve" prints, and leaves the policy
// to it. The client sends each request once, and sets no limit on time or concurrency. The key may
// be empty if the gateway holds its own.
func WithGateway(baseURL string) Option {
	return func(c *config) { c.baseURL, c.gateway = baseURL, true }
}

// WithPolicy replaces [DefaultPolicy]. It has no effect together with [WithGateway].
func WithPolicy(policy Policy) Option {
	return func(c *config) { c.policy = policy }
}

// WithTransport sends each try through base, which sees the key, and must not retry. Unless base
// reports to [net/http/httptrace] as [net/http.Transport] does, each of its errors is taken for a
// try that may have been charged.
func WithTransport(base http.RoundTripper) Option {
	return func(c *config) { c.base = base }
}

// NewClient returns a client for the account that apiKey belongs to.
func NewClient(apiKey string, options ...Option) (*Client, error) {
	c := config{baseURL: DefaultBaseURL, policy: DefaultPolicy()}
	for _, option := range options {
		option(&c)
	}
	endpoint, err := newEndpoint(c.baseURL, apiKey)
	if err != nil {
		return nil, err
	}
	switch {
	case c.gateway:
		c.policy = Policy{}
	case endpoint.key == "":
		return nil, invalid("there is no API key")
	}
	if err := c.policy.validate(); err != nil {
		return nil, err
	}
	if c.base == nil {
		c.base = defaultTransport
	}
	return &Client{endpoint, c.policy, newSlots(c.policy.Concurrency), c.base}, nil
}

// A Response is a whole answer of the API.
type Response struct {
	StatusCode int
	Header     http.Header
	Body       []byte
	Report     *Report
}

// Fetch gets the page at target. The params are the API's own, such as js_render, and may be nil.
func (c *Client) Fetch(ctx context.Context, target string, params url.Values) (*Response, error) {
	return c.Do(ctx, Request{URL: target, Params: params})
}

// Do makes one call. It returns the page, or an [*Error], or [ErrInvalid] if the request could not
// be sent as it is.
//
// If ctx ends while a try is in flight, the API may still charge for it: the error is then both
// [MaybeCharged] and the context's own.
func (c *Client) Do(ctx context.Context, req Request) (*Response, error) {
	req, err := req.prepare()
	if err != nil {
		return nil, err
	}
	return c.call(ctx, req, new(Report)).result()
}

// Extract gets the page at target as structured data, in JSON. Unless params say otherwise, the
// API chooses the fields and the tier (extract=auto and mode=auto). Where Extract does not serve
// the domain, a second call asks Autoparse, and the report covers both.
func (c *Client) Extract(ctx context.Context, target string, params url.Values) (*Response, error) {
	p := parameters(params).clone()
	if !p.on("extract") {
		p.set("extract", "auto")
	}
	if !p.on("js_render", "premium_proxy", "mode") {
		p.set("mode", "auto")
	}
	req, err := Request{URL: target, Params: url.Values(p)}.prepare()
	if err != nil {
		return nil, err
	}

	report := new(Report)
	end := c.call(ctx, req, report)
	if report.Reason == Permanent && p.is("extract", "auto") && refusesExtract(report.last().Code) {
		req.Params.Del("extract")
		req.Params.Del("extract_fields")
		req.Params.Set("autoparse", "true")
		report.FellBack = true
		end = c.call(ctx, req, report)
	}
	return end.result()
}
