package retrywise

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

// maxBody is the most bytes in a request's body, which is held in memory for the retries.
const maxBody = 16 << 20

// Transport returns a round tripper that fetches each request's URL through c, with the given
// parameters, which may be nil. A request that is already addressed to the API keeps its own
// parameters on top of those. Leave apikey out of it: [net/http.Client] puts the URL in its errors.
//
// As with any round tripper, a status of 400 or more is a response, and [ReportOf] gives its
// report. Any other ending without the page is an [*Error], even a block page with status 200.
func (c *Client) Transport(params url.Values) http.RoundTripper {
	return &transport{c, parameters(params).clone()}
}

// ReportOf returns the report of a response that came from [Client.Transport], or else nil.
func ReportOf(resp *http.Response) *Report {
	if resp == nil || resp.Request == nil {
		return nil
	}
	report, _ := resp.Request.Context().Value(reportKey{}).(*Report)
	return report
}

type reportKey struct{}

type transport struct {
	client *Client
	params parameters
}

func (t *transport) RoundTrip(httpReq *http.Request) (*http.Response, error) {
	req, err := t.request(httpReq)
	if err != nil {
		return nil, err
	}
	ctx := httpReq.Context()
	end := t.client.call(ctx, req, new(Report))
	resp := end.response
	if _, err := end.result(); err != nil && (resp == nil || resp.StatusCode < 400 || end.err != nil) {
		return nil, err
	}
	if resp.Header.Get("Content-Length") != "" { // Blanking the key may have changed it.
		resp.Header.Set("Content-Length", strconv.Itoa(len(resp.Body)))
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", resp.StatusCode, http.StatusText(resp.StatusCode)),
		StatusCode:    resp.StatusCode,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        resp.Header,
		Body:          io.NopCloser(bytes.NewReader(resp.Body)),
		ContentLength: int64(len(resp.Body)),
		Request:       httpReq.WithContext(context.WithValue(ctx, reportKey{}, end.report)),
	}, nil
}

// request returns the prepared form of httpReq, and closes its body.
func (t *transport) request(httpReq *http.Request) (req Request, err error) {
	req = Request{
		Method: httpReq.Method,
		URL:    httpReq.URL.String(),
		Params: url.Values(t.params.clone()),
		Header: httpReq.Header,
	}
	if httpReq.Body != nil {
		defer httpReq.Body.Close()
		if req.Body, err = io.ReadAll(io.LimitReader(httpReq.Body, maxBody+1)); err != nil {
			return req, fmt.Errorf("retrywise: reading the request's body: %w", err)
		}
		if len(req.Body) > maxBody {
			return req, invalid("the request's body is over 16 MiB")
		}
	}

	own, isAPI, err := t.client.endpoint.paramsOf(httpReq.URL)
	if err != nil {
		return req, err
	}
	if !isAPI {
		return req.prepare()
	}
	req.URL = own.Get("url")
	own.Del("url")
	for name, values := range own {
		req.Params[name] = values
	}
	// Its author decided whether the headers, which may hold a login to the API, reach the target.
	forwards := req.Params.Has("custom_headers")
	if req, err = req.prepare(); !forwards {
		req.Params.Del("custom_headers")
	}
	return req, err
}
