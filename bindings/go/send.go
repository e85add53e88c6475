package retrywise

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"hash/adler32"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"
)

// maxAnswer is the most bytes in an answer's body, decoded.
const maxAnswer = 128 << 20

var (
	errTooLarge = errors.New("the answer is over 128 MiB")
	errEncoding = errors.New("the answer has an encoding that was not asked for")
)

// defaultTransport speaks HTTP/1.1, so that a lost connection leaves one try uncertain, not all.
var defaultTransport = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
	TLSHandshakeTimeout: 10 * time.Second,
	TLSNextProto:        map[string]func(string, *tls.Conn) http.RoundTripper{},
	MaxIdleConnsPerHost: 256,
	// Well before a server would close it, which a try could not tell from a reset.
	IdleConnTimeout: 15 * time.Second,
}

// An outcome is what one try met: a response, or else a failure.
type outcome struct {
	response *Response
	failure  Failure
	err      error
	sent     bool           // The failed request may have reached the API.
	head     *http.Response // The start of an answer that then failed.
}

// send makes one try, and releases the slot that its caller acquired.
func (c *Client) send(ctx context.Context, req Request) outcome {
	defer c.slots.release()
	if err := ctx.Err(); err != nil {
		return outcome{failure: FailureCanceled, err: err}
	}
	var progress progress
	tryCtx := httptrace.WithClientTrace(ctx, progress.trace())
	if c.policy.Timeout > 0 {
		var cancel context.CancelFunc
		tryCtx, cancel = context.WithTimeout(tryCtx, c.policy.Timeout)
		defer cancel()
	}

	head, err := c.base.RoundTrip(c.outgoing(req).WithContext(tryCtx))
	if err == nil {
		var body []byte
		if body, err = readBody(head); err == nil {
			response := &Response{StatusCode: head.StatusCode, Header: head.Header, Body: body}
			c.endpoint.redact(response)
			return outcome{response: response}
		}
	}

	out := outcome{head: head, sent: head != nil || progress.maybeSent()}
	switch {
	case ctx.Err() != nil:
		out.failure, err = FailureCanceled, ctx.Err()
	case out.sent:
		out.failure = failureAfterSending(err, head != nil, progress.answering.Load())
	default:
		out.failure = failureBeforeSending(err, progress.handshaking.Load())
	}
	out.err = c.endpoint.redactError(err)
	return out
}

func (c *Client) outgoing(req Request) *http.Request {
	header := req.Header.Clone()
	if header.Get("User-Agent") == "" {
		header.Set("User-Agent", "") // With custom_headers, Go's own would reach the target.
	}
	return &http.Request{
		Method: req.Method,
		URL:    c.endpoint.url(req),
		Header: header,
		// When a reused connection breaks, net/http silently resends a GET, which would pay twice,
		// unless it has a Body and no GetBody. An empty Body adds nothing to a GET on the wire.
		Body:          io.NopCloser(struct{ io.Reader }{bytes.NewReader(req.Body)}),
		ContentLength: int64(len(req.Body)),
	}
}

func readBody(resp *http.Response) ([]byte, error) {
	defer resp.Body.Close()
	if resp.ContentLength > maxAnswer {
		return nil, errTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer+1))
	encoding := resp.Header.Get("Content-Encoding")
	switch {
	case err != nil:
		return nil, err
	case len(body) > maxAnswer:
		return nil, errTooLarge
	case len(body) > 0 && strings.EqualFold(encoding, "deflate"):
		return inflate(resp, body)
	case len(body) > 0 && isCompression(encoding):
		return nil, errEncoding
	}
	return body, nil
}

// inflate decodes a body labelled deflate: zlib, with or without its checksum, or the bare stream.
func inflate(resp *http.Response, body []byte) ([]byte, error) {
	const zlibHeader = 2
	isZlib := len(body) >= zlibHeader && body[0]&0x8f == 8 && binary.BigEndian.Uint16(body)%31 == 0
	if isZlib {
		body = body[zlibHeader:]
	}
	rest := bytes.NewBuffer(body)
	page, err := io.ReadAll(io.LimitReader(flate.NewReader(rest), maxAnswer+1))
	checksum := binary.BigEndian.AppendUint32(nil, adler32.Checksum(page))
	switch {
	case err != nil:
		return nil, err
	case len(page) > maxAnswer:
		return nil, errTooLarge
	case isZlib && !bytes.HasPrefix(checksum, rest.Next(adler32.Size)):
		return nil, zlib.ErrChecksum
	}
	resp.Header.Del("Content-Encoding")
	resp.Header.Del("Content-Length")
	return page, nil
}

// isCompression is false for the nonsense, such as "utf-8", that some servers name as an encoding.
func isCompression(encoding string) bool {
	return oneOf(strings.ToLower(encoding), "br", "compress", "deflate", "gzip", "zstd")
}

// progress is how far a try got. net/http reports it from several goroutines.
type progress struct {
	connecting, handshaking, connected, answering atomic.Bool
}

func (p *progress) trace() *httptrace.ClientTrace {
	return &httptrace.ClientTrace{
		GetConn:              func(string) { p.connecting.Store(true) },
		TLSHandshakeStart:    func() { p.handshaking.Store(true) },
		GotConn:              func(httptrace.GotConnInfo) { p.connected.Store(true) },
		GotFirstResponseByte: func() { p.answering.Store(true) },
	}
}

// maybeSent is false only if the transport is known to have sought a connection in vain.
func (p *progress) maybeSent() bool { return p.connected.Load() || !p.connecting.Load() }

func failureBeforeSending(err error, handshaking bool) Failure {
	var dns *net.DNSError
	var op *net.OpError
	isOp := errors.As(err, &op)
	switch {
	case errors.As(err, &dns):
		return FailureDNS
	case isTimeout(err):
		return FailureConnectTimeout
	case !handshaking:
		return FailureRefused
	case isEOF(err), isOp && oneOf(op.Op, "read", "write"):
		return FailureHandshake
	case isBadCertificate(err):
		return FailureCertificate
	default:
		return FailureTLS
	}
}

// isBadCertificate goes by the text, since crypto/x509 has no one type for its errors.
func isBadCertificate(err error) bool { return strings.Contains(err.Error(), "x509: ") }

func failureAfterSending(err error, hasHead, answering bool) Failure {
	var corrupt flate.CorruptInputError
	switch {
	case isTimeout(err):
		return FailureReadTimeout
	case errors.Is(err, errTooLarge):
		return FailureTooLarge
	case errors.Is(err, errEncoding), errors.Is(err, gzip.ErrHeader),
		errors.Is(err, gzip.ErrChecksum), errors.Is(err, zlib.ErrChecksum), errors.As(err, &corrupt):
		return FailureUndecodable
	case hasHead:
		return FailureCutBody
	case answering && !isEOF(err):
		return FailureMalformedAnswer
	default:
		return FailureReset
	}
}

func isTimeout(err error) bool {
	var netErr net.Error
	return errors.As(err, &netErr) && netErr.Timeout()
}

func isEOF(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }
