package retrywise

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"sync"
	"testing"
	"time"
)

const (
	key    = "0123456789abcdef+secret"
	target = "https://shop.test/item?a=1&b=2" // Only ever named to a stand-in for the API.
)

var ctx = context.Background()

// TestMain gives the default transport a resolver that knows no name.
func TestMain(m *testing.M) {
	dial := defaultTransport.DialContext
	defaultTransport.Proxy = nil
	defaultTransport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if host, _, _ := net.SplitHostPort(address); host != "127.0.0.1" {
			return nil, &net.OpError{Op: "dial", Err: &net.DNSError{Name: host, IsNotFound: true}}
		}
		return dial(ctx, network, address)
	}
	os.Exit(m.Run())
}

// An api plays its replies in turn, and the last one from then on.
type api struct {
	url  string
	mu   sync.Mutex
	seen []*http.Request
}

func newAPI(t *testing.T, replies ...http.HandlerFunc) *api {
	a := new(api)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		reply := replies[0]
		if len(replies) > 1 {
			replies = replies[1:]
		}
		a.seen = append(a.seen, r)
		a.mu.Unlock()
		reply(w, r)
	}))
	t.Cleanup(server.Close)
	a.url = server.URL + "/v1/"
	return a
}

func (a *api) requests() []*http.Request {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.seen
}

func (a *api) client(t *testing.T, options ...Option) *Client {
	return newClient(t, append([]Option{WithBaseURL(a.url), WithPolicy(quick())}, options...)...)
}

func newClient(t *testing.T, options ...Option) *Client {
	t.Helper()
	client, err := NewClient(key, options...)
	must(t, err)
	return client
}

func quick() Policy {
	policy := DefaultPolicy()
	policy.Base, policy.Floor = time.Millisecond, 0
	return policy
}

// reply answers with a status, a body, and headers as names and values in turn.
func reply(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		io.WriteString(w, body)
	}
}

// raw writes text as the whole answer, and closes the connection.
func raw(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := w.(http.Hijacker).Hijack(); err == nil {
			io.WriteString(conn, text)
			conn.Close()
		}
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// failed checks that err ended a call for this reason.
func failed(t *testing.T, err error, reason Reason) *Error {
	t.Helper()
	var callErr *Error
	if !errors.As(err, &callErr) || !errors.Is(err, reason) {
		t.Fatalf("got %v, want a call that ended with %s", err, reason)
	}
	return callErr
}
