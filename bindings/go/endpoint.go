package retrywise

import (
	"errors"
	"net/url"
	"strings"
)

// Blanking a shorter key, such as "key", would only garble the text.
const shortestSecret = 8

// An endpoint is the API's address with its key. Nothing else handles the key.
type endpoint struct {
	base    url.URL
	key     string
	secrets *strings.Replacer
}

func newEndpoint(baseURL, key string) (*endpoint, error) {
	base, err := url.Parse(baseURL) // Its error would repeat a gateway's token.
	if err != nil || !isHTTP(base.Scheme) || base.Host == "" || base.User != nil ||
		strings.ContainsAny(baseURL, "?#") {
		return nil, invalid("write the base URL like %s", DefaultBaseURL)
	}
	key = strings.TrimSpace(key) // One that was read from a file often ends in a line break.

	secrets := []string{key, url.QueryEscape(key)}
	if path := strings.Split(base.Path, "/"); len(path) > 2 && path[1] == "t" {
		secrets = append(secrets, path[2]) // A gateway's token.
	}
	var blanks []string
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			blanks = append(blanks, secret, "***")
		}
	}
	return &endpoint{*base, key, strings.NewReplacer(blanks...)}, nil
}

// url returns where the tries of req go. It holds the key, and must never be shown.
func (e *endpoint) url(req Request) *url.URL {
	query := parameters(req.Params).clone()
	query.set("url", req.URL)
	if e.key != "" {
		query.set("apikey", e.key)
	}
	u := e.base
	u.RawQuery = url.Values(query).Encode()
	return &u
}

// paramsOf returns the parameters of u, less our key, if u is addressed to the API itself.
func (e *endpoint) paramsOf(u *url.URL) (params url.Values, isAPI bool, err error) {
	address := func(u *url.URL) string {
		return strings.ToLower(u.Host) + strings.TrimSuffix(u.Path, "/")
	}
	if at := address(u); at != address(&e.base) && "https://"+at+"/" != DefaultBaseURL {
		return nil, false, nil
	}
	params, err = url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, true, invalid("the API's query is malformed; build it with url.Values")
	}
	if params.Get("apikey") == e.key {
		params.Del("apikey")
	}
	return params, true, nil
}

// redact blanks the secrets in an answer's headers, and in its body unless that is a page.
func (e *endpoint) redact(resp *Response) {
	for _, values := range resp.Header {
		for i, value := range values {
			values[i] = e.secrets.Replace(value)
		}
	}
	if !is2xx(resp.StatusCode) {
		resp.Body = []byte(e.secrets.Replace(string(resp.Body)))
	}
}

// redactError returns err, unless it shows a secret. Then only its blanked text is kept, since
// whatever it wraps would show the secret again.
func (e *endpoint) redactError(err error) error {
	if text := e.secrets.Replace(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}
