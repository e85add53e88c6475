package retrywise

import (
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestARequestIsNotResentWhenAReusedConnectionBreaks(t *testing.T) {
	for name, req := range map[string]Request{
		"GET":             {},
		"idempotent POST": {Method: "POST", Header: http.Header{"Idempotency-Key": {"1"}}},
	} {
		t.Run(name, func(t *testing.T) {
			api := newAPI(t, reply(200, "page"), raw(""), reply(200, "bought twice"))
			client := api.client(t)
			req.URL = target
			_, err := client.Do(ctx, req)
			must(t, err)
			_, err = client.Do(ctx, req)

			equal(t, "uncertain credits", failed(t, err, MaybeCharged).Report.CreditsUncertain, 1)
			seen := api.requests()
			equal(t, "requests", len(seen), 2)
			equal(t, "connection", seen[1].RemoteAddr, seen[0].RemoteAddr)
		})
	}
}

func TestOnlyTheCallersHeadersGoOut(t *testing.T) {
	api := newAPI(t, reply(200, "page"))
	header, params := http.Header{"referer": {"r"}, "Accept-Encoding": {"br"}}, url.Values{}
	_, err := api.client(t).Do(ctx, Request{URL: target, Header: header, Params: params})
	must(t, err)

	seen := api.requests()[0]
	equal(t, "headers", seen.Header, http.Header{"Referer": {"r"}, "Accept-Encoding": {"gzip"}})
	equal(t, "transfer encoding", seen.TransferEncoding, nil)
	equal(t, "query", seen.URL.Query(),
		url.Values{"apikey": {key}, "url": {target}, "custom_headers": {"true"}})
	equal(t, "the caller's own maps", []int{len(header), len(params)}, []int{2, 0})
}

func TestATransportOfTheCallersMaySpeakHTTP2(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s %q", r.Proto, r.Method, body)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	client := newClient(t, WithBaseURL(server.URL), WithTransport(server.Client().Transport))
	resp, err := client.Fetch(ctx, target, nil)
	must(t, err)
	equal(t, "what the API saw", string(resp.Body), `HTTP/2.0 GET ""`)
}

func TestCancelingATryLeavesItUncertain(t *testing.T) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	api := newAPI(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	_, err := api.client(t).Fetch(ctx, target, url.Values{"js_render": {"true"}})

	equal(t, "uncertain credits", failed(t, err, MaybeCharged).Report.CreditsUncertain, 5)
	equal(t, "is context.Canceled", errors.Is(err, context.Canceled), true)
}

func TestADeadlineEndsAWaitAndCostsNothing(t *testing.T) {
	api := newAPI(t, reply(503, "", "Retry-After", "20"))
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	client := api.client(t)
	_, err := client.Fetch(ctx, target, nil)

	report := failed(t, err, Canceled).Report
	equal(t, "is context.DeadlineExceeded", errors.Is(err, context.DeadlineExceeded), true)
	equal(t, "wait", report.last().Wait, 20*time.Second)
	equal(t, "cost", report.Credits+report.CreditsUncertain, 0)

	_, err = client.Fetch(ctx, target, nil)
	equal(t, "tries after the deadline", len(failed(t, err, Canceled).Report.Tries), 0)
	equal(t, "requests", len(api.requests()), 1)
}

func TestTriesKeepWithinTheirSlots(t *testing.T) {
	var inFlight, over, served atomic.Int32
	api := newAPI(t, func(w http.ResponseWriter, _ *http.Request) {
		if inFlight.Add(1) > 5 {
			over.Add(1)
		}
		time.Sleep(2 * time.Millisecond)
		inFlight.Add(-1)
		if served.Add(1)%4 == 0 {
			w.WriteHeader(503)
		}
	})
	policy := quick()
	policy.Retries = 20
	client := api.client(t, WithPolicy(policy))
	var calls sync.WaitGroup
	for i := 0; i < 100; i++ {
		calls.Add(1)
		go func() {
			defer calls.Done()
			if _, err := client.Fetch(ctx, target, nil); err != nil {
				t.Error(err)
			}
		}()
	}
	calls.Wait()
	equal(t, "tries over the limit", over.Load(), 0)
	equal(t, "slots still held", len(client.slots.held), 0)
}

func TestARetryWaitsForASlotOnlyUntilItsTimeLimit(t *testing.T) {
	slots := newSlots(1)
	equal(t, "the first try has a slot", slots.acquire(ctx), true)
	equal(t, "the retry has one", slots.reacquire(ctx, time.Now().Add(time.Millisecond)), false)
}

func TestBrokenAnswersAreNotBoughtAgain(t *testing.T) {
	for _, c := range []struct {
		reply   http.HandlerFunc
		failure Failure
		reason  Reason
	}{
		{raw("not HTTP at all\r\n\r\n"), FailureMalformedAnswer, MaybeCharged},
		{reply(200, "this is not gzip", "Content-Encoding", "gzip"), FailureUndecodable, Permanent},
		{reply(200, "page", "Content-Encoding", "br"), FailureUndecodable, Permanent},
		{raw("HTTP/1.1 200 OK\r\nContent-Length: 999999999\r\n\r\n"), FailureTooLarge, Permanent},
	} {
		_, err := newAPI(t, c.reply).client(t).Fetch(ctx, target, nil)
		report := failed(t, err, c.reason).Report
		equal(t, "failure", report.last().Failure, c.failure)
		equal(t, "tries and uncertain credits", []int{len(report.Tries), report.CreditsUncertain}, []int{1, 1})
	}
}

func TestTheKeyStaysOutOfErrors(t *testing.T) {
	const token = "the-gateways-token"
	echo := func(r *http.Request) string { return r.URL.String() + " " + r.URL.Query().Get("apikey") }
	api := newAPI(t, func(w http.ResponseWriter, r *http.Request) {
		reply(401, echo(r), "X-Echo", echo(r))(w, r)
	}, func(w http.ResponseWriter, r *http.Request) {
		raw(url.QueryEscape(key)+"\r\n\r\n")(w, r)
	})
	base := WithBaseURL(strings.Replace(api.url, "/v1/", "/t/"+token+"/v1/", 1))
	leaky := WithTransport(roundTripFunc(func(r *http.Request) (*http.Response, error) {
		return nil, fmt.Errorf("wrapped: %w", errors.New(echo(r)))
	}))

	for _, client := range []*Client{newClient(t, base), newClient(t, base), newClient(t, base, leaky)} {
		_, err := client.Fetch(ctx, target, nil)
		shown := fmt.Sprintf("%+v %#v", client, client)
		if resp := err.(*Error).Response; resp != nil {
			shown += fmt.Sprint(resp.Header, string(resp.Body))
		}
		for ; err != nil; err = errors.Unwrap(err) {
			shown += fmt.Sprintf("%v %#v", err, err)
		}
		if !strings.Contains(shown, "***") || strings.Contains(shown, "secret") || strings.Contains(shown, token) {
			t.Errorf("the secrets are not blanked in %s", shown)
		}
	}
}

func TestAnErrorNamesItsReasonAndItsLastTry(t *testing.T) {
	_, err := newAPI(t, reply(503, `{"code":"RESP009"}`)).client(t).Fetch(ctx, target, nil)
	equal(t, "message", err.Error(), "retrywise: retries (no retries are left): try 3 got 503 RESP009")
	equal(t, "is another reason", errors.Is(err, Permanent), false)
}

func TestBadRequestsAreNotSent(t *testing.T) {
	api := newAPI(t, reply(200, "page"))
	requests := []Request{
		{URL: "shop.test"},
		{URL: target, Method: "DELETE"},
		{URL: target, Header: http.Header{"X": {"a\r\nb"}}},
		{URL: target, Header: http.Header{"X Y": {"a"}}},
	}
	for _, query := range []string{
		"apikey=other", "mode=auto&js_render=true", "outputs=links&response_type=markdown",
		"proxy_country=de", "response_type=pdf&mode=auto", "wait=1&js_render=false",
	} {
		params, _ := url.ParseQuery(query)
		requests = append(requests, Request{URL: target, Params: params})
	}
	for _, req := range requests {
		if _, err := api.client(t).Do(ctx, req); !errors.Is(err, ErrInvalid) {
			t.Errorf("%+v: got %v, want ErrInvalid", req, err)
		}
	}
	equal(t, "requests", len(api.requests()), 0)
}

func TestBadSettingsAreRefused(t *testing.T) {
	for apiKey, option := range map[string]Option{
		" \n":             WithPolicy(DefaultPolicy()),
		"negative":        WithPolicy(Policy{Retries: -1}),
		"without scheme":  WithBaseURL("127.0.0.1:8787"),
		"with a question": WithGateway("http://127.0.0.1/v1/?apikey=secret"),
	} {
		_, err := NewClient(apiKey, option)
		if !errors.Is(err, ErrInvalid) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want ErrInvalid", apiKey, err)
		}
	}
}

func TestDeflateNeedsNoChecksumButMayNotHaveAWrongOne(t *testing.T) {
	var packed strings.Builder
	writer := zlib.NewWriter(&packed)
	io.WriteString(writer, "page")
	must(t, writer.Close())
	whole := packed.String()
	unchecked := whole[:len(whole)-4]
	fetch := func(body string) (*Response, error) {
		return newAPI(t, reply(200, body, "Content-Encoding", "deflate")).client(t).Fetch(ctx, target, nil)
	}
	for _, body := range []string{whole, unchecked, unchecked[2:]} {
		page, err := fetch(body)
		must(t, err)
		equal(t, "page", string(page.Body), "page")
	}
	_, err := fetch(unchecked + "oops")
	equal(t, "failure", failed(t, err, Permanent).Report.last().Failure, FailureUndecodable)
}
