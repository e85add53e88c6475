package retrywise

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
)

func (a *api) httpClient(t *testing.T, params url.Values) *http.Client {
	return &http.Client{Transport: a.client(t).Transport(params), Timeout: time.Minute}
}

func TestTransportFetchesATargetThroughTheAPI(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) { io.Copy(w, r.Body) }
	api := newAPI(t, reply(503, ""), echo)
	once := io.MultiReader(strings.NewReader("order"))
	resp, err := api.httpClient(t, url.Values{"js_render": {"true"}}).Post(target, "text/plain", once)
	must(t, err)
	defer resp.Body.Close()

	body, err := io.ReadAll(resp.Body)
	must(t, err)
	equal(t, "body", string(body), "order")
	equal(t, "the response's URL", resp.Request.URL.String(), target)
	equal(t, "tries and credits", []int{len(ReportOf(resp).Tries), ReportOf(resp).Credits}, []int{2, 5})
	equal(t, "query", api.requests()[1].URL.Query(), url.Values{
		"apikey": {key}, "url": {target}, "js_render": {"true"}, "custom_headers": {"true"},
	})
}

func TestTransportDoesNotWrapARequestToTheAPI(t *testing.T) {
	api := newAPI(t, reply(200, "page"))
	query := url.Values{"apikey": {key}, "url": {target}, "premium_proxy": {"true"}}
	req, err := http.NewRequest("GET", api.url+"?"+query.Encode(), nil)
	must(t, err)
	req.Header.Set("X-Api-Key", key)
	resp, err := api.httpClient(t, nil).Do(req)
	must(t, err)
	resp.Body.Close()

	equal(t, "query", api.requests()[0].URL.Query(), query)
	equal(t, "credits", ReportOf(resp).Credits, 10)
}

func TestTransportGivesAnErrorStatusAsAResponse(t *testing.T) {
	resp, err := newAPI(t, reply(422, `{"code":"RESP001"}`)).httpClient(t, nil).Get(target)
	must(t, err)
	resp.Body.Close()
	equal(t, "status", resp.StatusCode, 422)
	equal(t, "reason", ReportOf(resp).Reason, Permanent)
}

func TestTransportGivesOtherEndingsAsErrors(t *testing.T) {
	for reason, reply := range map[Reason]http.HandlerFunc{
		MaybeCharged: raw(""),
		Permanent:    reply(307, "", "Location", "/elsewhere"),
		BadPage:      reply(200, "CAPTCHA", "Retrywise-Reason", "bad_page", "Retrywise-Tries", "1"),
	} {
		api := newAPI(t, reply)
		_, err := api.httpClient(t, nil).Get(target)
		failed(t, err, reason)
		equal(t, "requests", len(api.requests()), 1)
		equal(t, "the error has the key", strings.Contains(err.Error(), "secret"), false)
	}
}
