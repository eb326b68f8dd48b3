// Package client does the work of the commands that talk to a server: apply, backup,
// job, tenant and token. It uses only the public API. See docs/deploy.md.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/secret"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

const maxReplyBytes = 256 << 20

// Options say which server to talk to, and as whom. Their tags are the commands' flags.
type Options struct {
	Server string `flag:"server" env:"SLUICE_SERVER" default:"http://127.0.0.1:8470" help:"the server's {URL}"`
	// TokenFile wins over Token. No flag takes a token, since other users can read a command line.
	Token     string `env:"SLUICE_TOKEN"`
	TokenFile string `flag:"token-file" help:"read the token from {FILE}, in place of $SLUICE_TOKEN"`
	// Tenant is by default that of the token.
	Tenant string `flag:"tenant" env:"SLUICE_TENANT" help:"act on the tenant {NAME}; a tenant's token implies it"`
	CA     string `flag:"ca" env:"SLUICE_CA" help:"trust only the authorities in the PEM {FILE}"`
	// TimeoutSeconds bounds the wait for each reply, and for each job. 0 stands for two minutes.
	TimeoutSeconds int `flag:"timeout-seconds" default:"120" min:"1" help:"wait at most {N} seconds for a reply, or for a job to start or stop"`
	// JSON prints the API's objects in place of tables and sentences.
	JSON bool `flag:"json" help:"print JSON, for programs"`
}

// Client runs commands against one server, and prints their results.
type Client struct {
	options Options
	base    string
	token   string
	timeout time.Duration
	web     *http.Client
	out     io.Writer
}

// New returns a client that prints to out. It makes no request.
func New(o Options, out io.Writer) (*Client, error) {
	settings.SetDefaults(&o)
	c := &Client{options: o, token: o.Token, out: out}
	c.timeout = time.Duration(min(o.TimeoutSeconds, 1<<24)) * time.Second
	address, err := url.Parse(o.Server)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" ||
		address.User != nil || address.RawQuery != "" || address.Fragment != "" {
		return nil, errors.New("--server takes a URL such as http://127.0.0.1:8470, with no user, query or fragment")
	}
	c.base = strings.TrimRight(address.String(), "/")
	if o.TokenFile != "" {
		if c.token, err = secret.ReadFile(o.TokenFile); err != nil {
			return nil, fmt.Errorf("cannot read the token file: %w", err)
		}
	}
	c.token = strings.TrimSpace(c.token)
	switch {
	case c.token == "":
		return nil, errors.New("no token: set $SLUICE_TOKEN or give --token-file; a new server writes the admin's to the file admin-token in its data folder")
	case strings.ContainsFunc(c.token, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return nil, errors.New("the token must be one line of text")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = c.timeout
	if o.CA != "" {
		pem, err := readFile(o.CA, secret.MaxBytes)
		if err != nil {
			return nil, fmt.Errorf("cannot read --ca: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca %s holds no certificate in PEM form", o.CA)
		}
	}
	// A redirect could turn a change into a GET, which would then pass for success.
	c.web = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return c, nil
}

// Close ends the client's idle connections.
func (c *Client) Close() { c.web.CloseIdleConnections() }

// Push adds NDJSON events to a tenant's HTTP stream. It is safe for concurrent use.
func (c *Client) Push(ctx context.Context, tenant, stream string, events []byte) error {
	return c.call(ctx, http.MethodPost, tenantAt(tenant).to("streams", stream, "events"), bytes.NewReader(events), nil)
}

// route is the path of an object, part by part, with a query.
type route struct {
	parts []string
	query string
}

func root(parts ...string) route { return route{parts: parts} }

func tenantAt(name string) route { return root("tenants", name) }

func (r route) to(parts ...string) route { return route{parts: slices.Concat(r.parts, parts)} }

func (r route) file(name string) route { return r.to("files").to(strings.Split(name, "/")...) }

func (r route) last() string { return r.parts[len(r.parts)-1] }

func (r route) with(key, value string) route {
	r.query += "&" + key + "=" + url.QueryEscape(value)
	return r
}

func (r route) path() (string, error) {
	path := "/v1"
	for _, part := range r.parts {
		if part == "" || part == "." || part == ".." {
			return "", fmt.Errorf("%q is not a name", part)
		}
		path += "/" + url.PathEscape(part)
	}
	return path + strings.Replace(r.query, "&", "?", 1), nil
}

// open returns the body of a successful reply. A body to send is a reader, or else goes as JSON.
func (c *Client) open(ctx context.Context, method string, at route, body any) (io.ReadCloser, error) {
	path, err := at.path()
	if err != nil {
		return nil, err
	}
	content, raw := body.(io.Reader)
	if !raw && body != nil {
		text, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		content = bytes.NewReader(text)
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	if !raw && body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	reply, err := c.web.Do(request)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), c.unreachable(err))
	}
	if reply.StatusCode/100 == 2 {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	return nil, c.refusal(reply)
}

func (c *Client) unreachable(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("cannot trust the server at %s: %w; give its authority with --ca", c.base, err)
	}
	return fmt.Errorf("no answer from the server at %s: %w; check that sluice serve runs, and --server or $SLUICE_SERVER", c.base, err)
}

func (c *Client) refusal(reply *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(reply.Body, 4<<20))
	refusal := new(apierror.Error)
	if json.Unmarshal(text, refusal) != nil || refusal.Code == "" {
		start, _, _ := strings.Cut(string(text[:min(len(text), 200)]), "\n")
		return fmt.Errorf("%s answers %s, and not as a Sluice server does: %q", c.base, reply.Status, start)
	}
	if refusal.Code == apierror.Unauthorized {
		refusal.Message = "the server does not know the token, which may have been revoked; check $SLUICE_TOKEN or --token-file"
	}
	for _, problem := range refusal.Problems {
		if !strings.Contains(refusal.Message, problem) {
			refusal.Message += "\n" + problem
		}
	}
	return refusal
}

// call makes a request, and decodes the reply into result unless that is nil.
func (c *Client) call(ctx context.Context, method string, at route, body, result any) error {
	reply, err := c.open(ctx, method, at, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	text, err := io.ReadAll(io.LimitReader(reply, maxReplyBytes))
	if err == nil && result != nil {
		err = json.Unmarshal(text, result)
	}
	if err != nil {
		return fmt.Errorf("cannot read the reply of %s: %w", c.base, err)
	}
	return nil
}

func get[T any](ctx context.Context, c *Client, at route) (result T, err error) {
	err = c.call(ctx, http.MethodGet, at, nil, &result)
	return result, err
}

// list reads a list, which the API wraps in an object with one key.
func list[T any](ctx context.Context, c *Client, at route, key string) ([]T, error) {
	wrapped, err := get[map[string][]T](ctx, c, at)
	return append([]T{}, wrapped[key]...), err
}

func refused(err error, codes ...apierror.Code) bool {
	refusal, ok := errors.AsType[*apierror.Error](err)
	return ok && slices.Contains(codes, refusal.Code)
}

// ownTenant returns the tenant that was named, else that of the token, which is "" for the admin.
func (c *Client) ownTenant(ctx context.Context) (string, error) {
	token, err := get[spec.Token](ctx, c, root("whoami"))
	if name := c.options.Tenant; name != "" && token.Tenant != "" && name != token.Tenant {
		return "", fmt.Errorf("the token belongs to the tenant %s, not to %s", token.Tenant, name)
	}
	return cmp.Or(c.options.Tenant, token.Tenant), err
}

// tenant returns name, or if that is empty the client's own tenant.
func (c *Client) tenant(ctx context.Context, name string) (_ string, err error) {
	if name == "" {
		name, err = c.ownTenant(ctx)
		if name == "" && err == nil {
			err = errors.New("the admin's token implies no tenant: give --tenant, or set $SLUICE_TENANT")
		}
	}
	return name, err
}

// readFile reads a file of at most limit bytes.
func readFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, limit>>20)
	}
	return data, err
}
