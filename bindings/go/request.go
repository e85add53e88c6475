package retrywise

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// A Request asks for one page.
type Request struct {
	Method string      // GET, POST or PUT. Empty means GET.
	URL    string      // The target.
	Params url.Values  // The API's parameters, without url and apikey.
	Header http.Header // Headers for the target. Any header turns custom_headers on.
	Body   []byte
}

var (
	headerName  = regexp.MustCompile("^[0-9A-Za-z!#$%&'*+.^_`|~-]+$")
	headerValue = regexp.MustCompile(`^[^\x00-\x08\x0a-\x1f\x7f]*$`)
)

// prepare returns a copy of r that is ready to send. It refuses what the API is known to refuse,
// since the API's refusals count towards a ban.
func (r Request) prepare() (Request, error) {
	switch r.Method {
	case "":
		r.Method = http.MethodGet
	case http.MethodGet, http.MethodPost, http.MethodPut:
	default:
		return r, invalid("the API takes GET, POST and PUT, not %q", r.Method)
	}
	// Only the start is checked: the API takes URLs that url.Parse does not, such as "…/100%".
	if scheme, rest, _ := strings.Cut(strings.ToLower(r.URL), "://"); !isHTTP(scheme) || rest == "" {
		return r, invalid("the target must be a whole URL, such as https://example.com/")
	}

	header := make(http.Header, len(r.Header))
	for name, values := range r.Header {
		for _, value := range values {
			if !headerName.MatchString(name) || !headerValue.MatchString(value) {
				return r, invalid("a header has a character that HTTP does not allow")
			}
			header.Add(name, value)
		}
	}
	// net/http decodes an answer only if it chose the encoding itself.
	header.Del("Accept-Encoding")

	p := parameters(r.Params).clone()
	if len(header) > 0 && !p.has("custom_headers") {
		p.set("custom_headers", "true")
	}
	r.Header, r.Params = header, url.Values(p)
	return r, p.validate()
}

func isHTTP(scheme string) bool { return scheme == "http" || scheme == "https" }

// parameters reads a query as the API does. There is no telling which of a repeated parameter's
// values counts, so any of them may.
type parameters url.Values

func (p parameters) has(name string) bool   { return len(p[name]) > 0 }
func (p parameters) set(name, value string) { p[name] = []string{value} }

// on reports whether any of the named parameters is switched on.
func (p parameters) on(names ...string) bool {
	for _, name := range names {
		for _, value := range p[name] {
			if value != "" && value != "0" && !strings.EqualFold(value, "false") {
				return true
			}
		}
	}
	return false
}

func (p parameters) is(name, wanted string) bool {
	for _, value := range p[name] {
		if strings.EqualFold(value, wanted) {
			return true
		}
	}
	return false
}

func (p parameters) clone() parameters {
	clone := make(parameters, len(p))
	for name, values := range p {
		clone[name] = append([]string(nil), values...)
	}
	return clone
}

func (p parameters) validate() error {
	auto, browser := p.is("mode", "auto"), p.on("js_render")
	switch {
	case p.has("url") || p.has("apikey"):
		return invalid("url and apikey are set by the client; leave them out of the parameters")
	case auto && p.on("js_render", "premium_proxy"):
		return invalid("mode=auto cannot go with js_render or premium_proxy")
	case p.on("outputs") && p.on("response_type"):
		return invalid("outputs cannot go with response_type")
	case p.on("proxy_country") && !p.on("premium_proxy") && !auto:
		return invalid("proxy_country needs premium_proxy or mode=auto")
	case p.is("response_type", "pdf") && !browser:
		return invalid("response_type=pdf needs js_render")
	}
	for _, name := range []string{"wait", "wait_for", "js_instructions", "json_response", "screenshot"} {
		if p.on(name) && !browser && !auto {
			return invalid("%s needs js_render or mode=auto", name)
		}
	}
	return nil
}

// price returns the least and the most credits that one charged try costs.
func (p parameters) price() (least, most int) {
	browser, premium := p.on("js_render"), p.on("premium_proxy")
	switch auto := p.is("mode", "auto"); {
	case auto && p.on("proxy_country"):
		return 10, 25
	case auto:
		return 1, 25
	case browser && premium:
		return 25, 25
	case premium:
		return 10, 10
	case browser:
		return 5, 5
	default:
		return 1, 1
	}
}
