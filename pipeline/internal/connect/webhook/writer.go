package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const (
	firstPause = 100 * time.Millisecond
	maxPause   = 10 * time.Second
	// maxReplyBytes bounds a reply's headers, and what is read of its body.
	maxReplyBytes = 64 << 10
)

// Open connects and hangs up, since any request might mean something to the receiver.
func (o *output) Open(ctx context.Context) (connect.Writer, error) {
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	dial, port := new(net.Dialer).DialContext, "80"
	if o.url.Scheme == "https" {
		dial, port = (&tls.Dialer{Config: o.tls}).DialContext, "443"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(o.url.Hostname(), cmp.Or(o.url.Port(), port)))
	if err != nil {
		return nil, fmt.Errorf("webhook %q cannot be reached: %s", o.name, describe(err).text)
	}
	_ = conn.Close()
	return &writer{output: o, client: &http.Client{
		Transport: &http.Transport{
			TLSClientConfig: o.tls.Clone(), TLSHandshakeTimeout: o.timeout, IdleConnTimeout: time.Minute,
			MaxResponseHeaderBytes: maxReplyBytes, DisableCompression: true,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       o.timeout,
	}}, nil
}

// writer has one request in flight, and fails every write after one that failed, so
// that no batch overtakes another.
type writer struct {
	*output
	client *http.Client
	failed error
}

func (w *writer) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	err, first, size := w.failed, 0, 0
	for i := range out.Parts {
		size += len(out.PartData(i))
		if err == nil && (i == len(out.Parts)-1 || size+len(out.PartData(i+1)) > w.batchBytes) {
			err = w.deliverParts(ctx, out, first, i+1)
			first, size = i+1, 0
		}
	}
	if ctx.Err() == nil {
		w.failed = err
	}
	confirm(err)
}

// deliverParts posts the parts from first up to end. If the receiver refuses their content,
// it posts each half in turn, until the lines that are refused stand alone.
func (w *writer) deliverParts(ctx context.Context, out *pipeline.Output, first, end int) error {
	start := out.Parts[first].End - len(out.PartData(first))
	// The transport may still read a body after its reply, when out is reused.
	body := bytes.Clone(out.Data[start:out.Parts[end-1].End])
	if w.templated {
		body = bytes.TrimSuffix(body, []byte("\n"))
	}
	err := w.deliver(ctx, body)
	if f, ok := errors.AsType[*fault](err); !ok || !f.ofContent {
		return err
	}
	if end-first == 1 {
		out.Refused = append(out.Refused, pipeline.Refusal{Part: first, Reason: err.Error()})
		return nil
	}
	middle := (first + end) / 2
	if err := w.deliverParts(ctx, out, first, middle); err != nil {
		return err
	}
	return w.deliverParts(ctx, out, middle, end)
}

func (w *writer) Close() error {
	w.client.CloseIdleConnections()
	return nil
}

// fault is a failed attempt, in words that hold nothing of the URL or the reply's text.
type fault struct {
	text    string
	passing bool
	// ofContent says that the receiver would take other lines than these.
	ofContent bool
	// after is how long the receiver asked to be left alone.
	after time.Duration
}

func (f *fault) Error() string { return f.text }

func (w *writer) deliver(ctx context.Context, body []byte) error {
	deadline := time.Now().Add(w.retryFor)
	backoff := sleep.Backoff{Least: firstPause, Most: maxPause, Jitter: true}
	for {
		f := w.post(ctx, body)
		switch {
		case f == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !f.passing:
			return fmt.Errorf("webhook %q: %w", w.name, f)
		}
		left := time.Until(deadline)
		if err := sleep.For(ctx, min(max(backoff.Next(), f.after), left)); err != nil {
			return err
		}
		if f.after >= left {
			return fmt.Errorf("webhook %q still fails after %v: %s", w.name, w.retryFor, f.text)
		}
	}
}

func (w *writer) post(ctx context.Context, body []byte) *fault {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url.String(), bytes.NewReader(body))
	if err != nil {
		return &fault{text: "its address is not valid"}
	}
	request.Header = w.header.Clone()
	reply, err := w.client.Do(request)
	if err != nil {
		return describe(err)
	}
	_, _ = io.CopyN(io.Discard, reply.Body, maxReplyBytes) // so that the connection can be used again
	_ = reply.Body.Close()
	status := reply.StatusCode
	if status/100 == 2 {
		return nil
	}
	f := &fault{
		text:      fmt.Sprintf("it answered %d %s", status, http.StatusText(status)),
		passing:   status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status/100 == 5,
		ofContent: status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge || status == http.StatusUnprocessableEntity,
	}
	if w.varies && (status == http.StatusNotFound || status == http.StatusGone || status == http.StatusRequestURITooLong) {
		f.ofContent = true // One event's path must not hold up the others.
	}
	if status/100 == 3 {
		f.text += ", and redirects are not followed"
	}
	after := reply.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		f.after = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		f.after = max(0, time.Until(at))
	}
	return f
}

func describe(err error) *fault {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &fault{text: "its certificate is not trusted, has expired or is for another name"}
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		return &fault{text: "it does not speak TLS"}
	}
	f := &fault{text: "the connection broke, or the reply was not HTTP", passing: true}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		f.text = "its host name cannot be resolved"
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		f.text = errno.Error()
	} else if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		f.text = "it did not answer in time"
	}
	return f
}
