//go:build integration

package retrywise

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func serve(t *testing.T, api string, flags ...string) string {
	return start(t, nil, "retrywise", append([]string{"serve", "--listen", "127.0.0.1:0", "--base-url", api}, flags...)...)
}

func sandbox(t *testing.T, scenario string) string {
	return start(t, nil, "retrywise", "sandbox", scenario, "--listen", "127.0.0.1:0", "--latency", "0")
}

type sandboxBill struct{ Tries, Credits int }

func billOf(t *testing.T, sandbox string) (bill sandboxBill) {
	getJSON(t, strings.TrimSuffix(sandbox, "v1/")+"bill", &bill)
	return bill
}

func TestNoRetriesAreAddedToAGateways(t *testing.T) {
	// A gateway is also known by its headers, in case it is given as a plain base URL.
	for _, with := range []func(string) Option{WithGateway, WithBaseURL} {
		api := sandbox(t, "outage")
		_, err := newClient(t, with(serve(t, api, "--preset", "sdk", "--max-wait", "1ms"))).Fetch(ctx, target, nil)

		report := failed(t, err, Retries).Report
		equal(t, "our tries and the gateway's", []int{len(report.Tries), report.Gateway.Tries}, []int{1, 3})
		equal(t, "bill", billOf(t, api), sandboxBill{Tries: 3})
	}
}

func TestAGatewayChecksPages(t *testing.T) {
	_, err := newClient(t, WithGateway(serve(t, sandbox(t, "tiers")))).Fetch(ctx, "https://captcha.test/", nil)
	failure := failed(t, err, BadPage)
	equal(t, "status and credits", []int{failure.Response.StatusCode, failure.Report.Credits}, []int{200, 1})
}

func TestAGatewayClimbsTiersAndThenServesFromItsCache(t *testing.T) {
	api := sandbox(t, "tiers")
	client := newClient(t, WithGateway(serve(t, api,
		"--escalate", "--expect-text", "stand-in", "--price-per-1000", "0.28", "--cache", t.TempDir())))

	bought, err := client.Fetch(ctx, "https://app.test/", nil)
	must(t, err)
	equal(t, "report", *bought.Report.Gateway, GatewayReport{Tries: 2, Route: "js", Cost: "0.00168"})
	equal(t, "credits", bought.Report.Credits, 6)

	cached, err := client.Fetch(ctx, "https://app.test/", nil)
	must(t, err)
	equal(t, "report", *cached.Report.Gateway, GatewayReport{Cached: true})
	equal(t, "credits", cached.Report.Credits, 0)
	equal(t, "page", string(cached.Body), string(bought.Body))
	equal(t, "bill", billOf(t, api), sandboxBill{Tries: 2, Credits: 6})
}

func TestAGatewaysOwnAnswers(t *testing.T) {
	client := newClient(t, WithGateway(serve(t, newAPI(t, raw("")).url, "--max-credits", "9", "--ledger", filepath.Join(t.TempDir(), "ledger"))))
	params := url.Values{"js_render": {"true"}}

	_, err := client.Fetch(ctx, target, params)
	equal(t, "uncertain credits", failed(t, err, MaybeCharged).Report.CreditsUncertain, 5)
	_, err = client.Fetch(ctx, target, params)
	report := failed(t, err, SpendCap).Report
	equal(t, "code", report.last().Code, "retrywise_spend_cap")
	equal(t, "cost", report.Credits+report.CreditsUncertain, 0)
}

func TestExtractFallsBackThroughAGateway(t *testing.T) {
	api := newAPI(t, reply(402, `{"code":"AUTH010"}`), reply(200, "{}", "X-Request-Credits", "5"))
	resp, err := newClient(t, WithGateway(serve(t, api.url))).Extract(ctx, target, nil)
	must(t, err)
	report := resp.Report
	equal(t, "report", []any{report.FellBack, report.Gateway.Tries, report.Credits}, []any{true, 2, 5})
}

func TestAGatewayWithAccountsNeedsOnlyItsToken(t *testing.T) {
	const token = "0123456789abcdef-token"
	const account = "[accounts.%s]\nprovider = \"zenrows\"\nbase_url = %q\n"
	policy := filepath.Join(t.TempDir(), "policy.toml")
	accounts := fmt.Sprintf(account, "main", sandbox(t, "outage")) + fmt.Sprintf(account, "spare", sandbox(t, "healthy"))
	must(t, os.WriteFile(policy, []byte("max_wait = \"1ms\"\n"+accounts), 0o600))
	gateway := start(t, []string{"RETRYWISE_TOKEN=" + token, "ZENROWS_API_KEY=" + key},
		"retrywise", "serve", "--listen", "127.0.0.1:0", "--policy", policy)

	client, err := NewClient("", WithGateway(gateway))
	must(t, err)
	_, err = client.Fetch(ctx, target, nil)
	equal(t, "code", failed(t, err, Refused).Report.last().Code, "retrywise_bad_token")

	client, err = NewClient("", WithGateway(strings.Replace(gateway, "/v1/", "/t/"+token+"/v1/", 1)))
	must(t, err)
	resp, err := client.Fetch(ctx, target, nil)
	must(t, err)
	equal(t, "route", resp.Report.Gateway.Route, "spare")
}
