//go:build integration

package retrywise

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
)

// start runs one of the repository's programs until the test ends, and returns its first line.
func start(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command("../../target/debug/"+program, args...)
	cmd.Env = append([]string{}, env...)
	_, err := cmd.StdinPipe() // The conformance server stops when this closes.
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		cmd.Process.Kill()
		cmd.Wait()
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	return strings.TrimSpace(line)
}

func getJSON(t *testing.T, address string, into any) {
	t.Helper()
	resp, err := (&http.Client{Transport: defaultTransport}).Get(address)
	must(t, err)
	defer resp.Body.Close()
	must(t, json.NewDecoder(resp.Body).Decode(into))
}

// reportOf returns the report of a call, however it ended.
func reportOf(t *testing.T, resp *Response, err error) *Report {
	t.Helper()
	var callErr *Error
	if errors.As(err, &callErr) {
		return callErr.Report
	}
	must(t, err)
	return resp.Report
}

// See conformance/README.md.
type conformanceCase struct {
	Name    string
	APIKey  string `json:"api_key"`
	BaseURL string `json:"base_url"`
	SeenURL string `json:"seen_url"`
	Policy  map[string]string
	Calls   int
	Request struct {
		Method, URL, Body, Extract string
		Params, Headers            map[string]string
	}
	Expect struct {
		result
		LeastSeconds float64 `json:"least_seconds"`
	}
}

type result struct {
	Reason           Reason
	Tries            []any
	Credits          int
	CreditsUncertain int `json:"credits_uncertain"`
	Missing          bool
	FellBack         bool `json:"fell_back"`
	Body             string
	Seen             []string
}

func TestConformance(t *testing.T) {
	for name, call := range map[string]caller{"Client": withClient, "Transport": withTransport} {
		var cases []conformanceCase
		must(t, json.Unmarshal([]byte(start(t, nil, "conformance")), &cases))
		ran := 0
		for _, c := range cases {
			// The fallback is the client's alone, and Go has no cache.
			if c.Policy["preset"] == "sdk" && c.Policy["cache.dir"] == "" && (name == "Client" || c.Request.Extract == "") {
				t.Run(name+"/"+c.Name, func(t *testing.T) { c.check(t, call) })
				ran++
			}
		}
		if ran == 0 {
			t.Error("no case names the sdk preset")
		}
	}
}

type caller func(*testing.T, *Client, Request) (*Report, []byte)

func withClient(t *testing.T, client *Client, req Request) (*Report, []byte) {
	var resp *Response
	var err error
	if req.Params.Has("extract") {
		resp, err = client.Extract(ctx, req.URL, req.Params)
	} else {
		resp, err = client.Do(ctx, req)
	}
	if err != nil {
		return reportOf(t, nil, err), nil
	}
	return resp.Report, resp.Body
}

func withTransport(t *testing.T, client *Client, req Request) (*Report, []byte) {
	httpReq, err := http.NewRequest(req.Method, req.URL, strings.NewReader(string(req.Body)))
	must(t, err)
	httpReq.Header = req.Header
	resp, err := (&http.Client{Transport: client.Transport(req.Params)}).Do(httpReq)
	if err != nil {
		return reportOf(t, nil, err), nil
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return ReportOf(resp), body
}

func (c conformanceCase) check(t *testing.T, call caller) {
	client, err := NewClient(c.APIKey, WithBaseURL(c.BaseURL), WithPolicy(c.policy(t)))
	must(t, err)
	for i := 1; i < c.Calls; i++ {
		call(t, client, c.request())
	}
	began := time.Now()
	report, body := call(t, client, c.request())
	if took := time.Since(began); took.Seconds() < c.Expect.LeastSeconds {
		t.Errorf("it took only %v", took)
	}

	got := result{
		Reason:           report.Reason,
		Credits:          report.Credits,
		CreditsUncertain: report.CreditsUncertain,
		Missing:          report.Missing,
		FellBack:         report.FellBack,
	}
	for _, try := range report.Tries {
		if try.Failure != "" {
			got.Tries = append(got.Tries, string(try.Failure))
		} else {
			got.Tries = append(got.Tries, float64(try.StatusCode))
		}
	}
	if report.Reason == Success {
		got.Body = string(body)
	}
	getJSON(t, c.SeenURL, &got.Seen)
	equal(t, "result", fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", c.Expect.result))
}

func (c conformanceCase) policy(t *testing.T) Policy {
	p := DefaultPolicy()
	durations := map[string]*time.Duration{
		"base": &p.Base, "floor": &p.Floor, "max_wait": &p.MaxWait, "time_limit": &p.TimeLimit, "timeout": &p.Timeout,
	}
	for name, value := range c.Policy {
		var err error
		switch {
		case durations[name] != nil:
			*durations[name], err = time.ParseDuration(value)
		case name == "retries":
			p.Retries, err = strconv.Atoi(value)
		case name != "preset":
			t.Fatalf("Go has no setting %s", name)
		}
		must(t, err)
	}
	return p
}

func (c conformanceCase) request() Request {
	r := c.Request
	req := Request{Method: r.Method, URL: r.URL, Params: url.Values{}, Header: http.Header{}, Body: []byte(r.Body)}
	for name, value := range r.Params {
		req.Params.Set(name, value)
	}
	for name, value := range r.Headers {
		req.Header.Set(name, value)
	}
	if r.Extract != "" {
		req.Params.Set("extract", r.Extract)
	}
	return req
}

// The cases sample the table. This plays every mix of these answers to Go, and to the core in a gateway.
func TestEveryAnswerIsJudgedAsTheCoreJudgesIt(t *testing.T) {
	api := newAPI(t, func(w http.ResponseWriter, r *http.Request) {
		q := r.URL.Query()
		status, _ := strconv.Atoi(q.Get("status"))
		body := fmt.Sprintf(`{"code":%q,"status":%d}`, q.Get("code"), status)
		reply(status, body, strings.Fields(q.Get("bill"))...)(w, r)
	})
	policy := DefaultPolicy()
	policy.MaxWait = 0
	direct := api.client(t, WithPolicy(policy))
	gateway := serve(t, api.url, "--preset", "sdk", "--max-wait", "0s", "--log", "error")

	mixes := []string{""}
	for _, choices := range []string{
		"status=200 status=302 status=400 status=401 status=402 status=403 status=404 status=408 status=410 " +
			"status=413 status=418 status=422 status=429 status=500 status=502 status=503 status=504",
		"code= code=AUTH004 code=AUTH010 code=REQS001 code=REQS007 code=RESP001 code=RESP007 code=insufficient_quota code=no_data_extracted",
		"bill= bill=X-Request-Credits+0 bill=X-Request-Credits+7 bill=X-Request-Cost+1e-3",
		"js_render=true extract=auto&mode=auto original_status=true&premium_proxy=true allowed_status_codes=404,429,503",
	} {
		var longer []string
		for _, mix := range mixes {
			for _, choice := range strings.Fields(choices) {
				longer = append(longer, mix+"&"+choice)
			}
		}
		mixes = longer
	}

	for i, mix := range mixes {
		params, err := url.ParseQuery(mix)
		must(t, err)
		// A key of its own, so that the gateway remembers nothing of the answers before.
		through, err := NewClient(key+strconv.Itoa(i), WithGateway(gateway))
		must(t, err)
		resp, err := direct.Fetch(ctx, target, params)
		got := reportOf(t, resp, err)
		resp, err = through.Fetch(ctx, target, params)
		want := reportOf(t, resp, err)
		equal(t, mix,
			[]any{got.Reason, len(got.Tries), got.Credits, got.CreditsUncertain},
			[]any{want.Reason, want.Gateway.Tries, want.Credits, want.CreditsUncertain})
	}
}
