package schemaregistry

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const (
	requestTimeout = 15 * time.Second
	firstPause     = 100 * time.Millisecond
	longestPause   = 5 * time.Second
	maxRetryAfter  = time.Minute
	maxRedirects   = 5
)

// The values of error_code that say that something does not exist.
const (
	codeNoSubject = 40401
	codeNoVersion = 40402
	codeNoSchema  = 40403
)

var errTooLarge = fmt.Errorf("with its references it is larger than the limit of %d MiB", maxSchemaBytes>>20)

// api makes requests. No error of its own quotes a response, which may echo the
// credentials.
type api struct {
	// root has no credentials, and so may be printed.
	root        string
	credentials *credentials
	client      *http.Client
	patience    time.Duration
	logger      *slog.Logger
	// proven says that root has answered as a registry does. From then on, any
	// other kind of answer is a proxy's and means an outage, not a wrong URL.
	proven atomic.Bool
}

// outage is a failure that may pass.
type outage struct {
	error
	retryAfter time.Duration
}

func newAPI(opts Options) (*api, error) {
	// The parser's error quotes the URL, password and all. An @ in the path is
	// the rest of a password that holds a slash.
	u, err := url.Parse(opts.URL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || strings.Contains(u.Path, "@") || strings.ContainsAny(opts.URL, "?#") {
		return nil, errors.New("the URL must have the form http[s]://[user:password@]host[:port][/path], with any of / ? # @ % in a password percent-encoded")
	}
	a := &api{patience: cmp.Or(opts.Patience, defaultPatience), logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))}
	if a.credentials, err = newCredentials(opts, u.User); err != nil {
		return nil, err
	}
	u.User = nil
	a.root = strings.TrimRight(u.String(), "/")
	if u.Scheme == "http" && opts.CAFile+opts.CertFile+opts.KeyFile != "" {
		return nil, fmt.Errorf("certificates need an https URL, not %s", a.root)
	}
	config, err := tlsConfig(opts)
	if err != nil {
		return nil, err
	}
	a.client = &http.Client{
		Timeout:   requestTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, IdleConnTimeout: 30 * time.Second},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if next.URL.Scheme != u.Scheme || next.URL.Host != u.Host || len(via) > maxRedirects {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	return a, nil
}

func tlsConfig(opts Options) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if opts.CAFile != "" {
		pem, err := os.ReadFile(opts.CAFile)
		if err != nil {
			return nil, fmt.Errorf("reading the CA file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", opts.CAFile)
		}
	}
	if opts.CertFile == "" {
		if opts.KeyFile != "" {
			return nil, errors.New("a client key needs its certificate")
		}
		return config, nil
	}
	load := func() (tls.Certificate, error) {
		return tls.LoadX509KeyPair(opts.CertFile, cmp.Or(opts.KeyFile, opts.CertFile))
	}
	first, err := load()
	if err != nil {
		return nil, fmt.Errorf("loading the client certificate %s: %w", opts.CertFile, err)
	}
	// Each connection takes the files as they are then, in case they were renewed.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if renewed, err := load(); err == nil {
			return &renewed, nil
		}
		return &first, nil
	}
	return config, nil
}

// get fetches a schema, and waits out an outage as long as patience lasts.
func (a *api) get(ctx context.Context, path string) (*document, error) {
	start := time.Now()
	backoff := sleep.Backoff{Least: firstPause, Most: longestPause, Jitter: true}
	for {
		doc, err := a.try(ctx, path)
		down, passing := errors.AsType[outage](err)
		if !passing {
			return doc, err
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		wait := max(backoff.Next(), down.retryAfter)
		if a.patience > 0 {
			wait = min(wait, a.patience-time.Since(start))
			if wait <= 0 {
				return nil, fmt.Errorf("the registry is still unavailable after %v: %w", a.patience, down.error)
			}
		}
		a.logger.WarnContext(ctx, "the schema registry is unavailable", "url", a.root+path, "error", down.error, "retry_in", wait.Round(time.Millisecond))
		if err := sleep.For(ctx, wait); err != nil {
			return nil, err
		}
	}
}

func (a *api) try(ctx context.Context, path string) (*document, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.root+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	authorization, err := a.credentials.authorization()
	if err != nil {
		return nil, err
	}
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	response, err := a.client.Do(request)
	if err != nil {
		return nil, transportError(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxSchemaBytes+1))
	if err != nil {
		return nil, transportError(err)
	}
	if len(body) > maxSchemaBytes {
		return nil, errTooLarge
	}
	doc, err := a.interpret(response, body)
	if response.StatusCode == http.StatusNotFound && strings.HasPrefix(path, guidPath) && !errors.Is(err, confluent.ErrNoSchema) && a.answers(ctx) {
		return nil, fmt.Errorf("%w: it does not look up GUIDs", confluent.ErrNoSchema)
	}
	return doc, err
}

// answers reports whether the registry is up, which tells a route that it lacks
// from the 404 of a proxy in front of it.
func (a *api) answers(ctx context.Context) bool {
	_, err := a.try(ctx, idPath+strconv.Itoa(maxID))
	return err == nil || errors.Is(err, confluent.ErrNoSchema)
}

// transportError tells a wrong TLS setting, which no wait will mend, from an outage.
func transportError(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w; check the host name and the CA file", err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" && strings.Contains(op.Err.Error(), "certificate") {
		return fmt.Errorf("%w; check the client certificate", err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return err
	}
	return outage{error: err}
}

func (a *api) interpret(response *http.Response, body []byte) (*document, error) {
	var doc document
	if json.Unmarshal(body, &doc) != nil {
		doc = document{}
	}
	code := response.StatusCode
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code)))
	if doc.ErrorCode != 0 {
		status += fmt.Sprintf(", error_code %d", doc.ErrorCode)
	}
	switch {
	case code == http.StatusOK && doc.Schema != "":
		a.proven.Store(true)
		return &doc, nil
	case code == http.StatusNotFound && (doc.ErrorCode == codeNoSchema || doc.ErrorCode == codeNoSubject || doc.ErrorCode == codeNoVersion):
		a.proven.Store(true)
		return nil, confluent.ErrNoSchema
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		if response.Request.Header.Get("Authorization") == "" {
			return nil, fmt.Errorf("the registry wants credentials (%s); give a user and password, or a token", status)
		}
		return nil, fmt.Errorf("the registry refused the credentials (%s); check them, and that they may read schemas", status)
	case code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || a.proven.Load():
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 31)
		return nil, outage{errors.New(status), min(time.Duration(seconds)*time.Second, maxRetryAfter)}
	case code/100 == 3:
		return nil, fmt.Errorf("the URL redirects to another server or in a circle (%s); give the final address", status)
	}
	return nil, fmt.Errorf("the answer (%s) is not a schema registry's; check the URL, whose path for Apicurio is like /apis/ccompat/v6", status)
}
