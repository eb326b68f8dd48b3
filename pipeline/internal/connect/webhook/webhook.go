// Package webhook posts batches of lines to a URL that the admin has granted.
package webhook

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

const (
	maxPathBytes  = 1024
	maxBatchBytes = 64 << 20
)

var (
	headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	// A level of a path has nothing that a server could decode or take for a separator.
	pathLevel  = regexp.MustCompile(`^\.*[A-Za-z0-9_~:@=,+-][A-Za-z0-9_~:@=,+.-]*$`)
	ownHeaders = []string{"Host", "Content-Length", "Transfer-Encoding", "Connection"}
)

// Connector declares the type webhook.
var Connector = &connect.Connector{
	Type: connect.Webhook, Doc: "A URL, to which lines are posted. A sink's path lies below its connection's address.",
	CheckConnection: CheckConnection, Descriptors: 1, SinkKeys: []string{"path", "body", "content_type"}, NewOutput: NewOutput,
}

type output struct {
	// name stands for the URL in errors, since any part of that may be a secret.
	name              string
	url               *url.URL
	header            http.Header
	tls               *tls.Config
	timeout, retryFor time.Duration
	batchBytes        int

	// address is the connection's, and prefix the grant's.
	address url.URL
	prefix  string
	// templated says that each part is a request's body, and varies that its label is its path.
	templated, varies bool
}

// CheckConnection checks the admin's definition of a webhook.
func CheckConnection(c connect.Connection) error {
	_, err := configure(c)
	return err
}

// NewOutput returns the destination of a webhook sink.
func NewOutput(env connect.Env, sink connect.SinkDefinition) (connect.Output, error) {
	o, err := configure(env.Connection)
	if err != nil {
		return nil, err
	}
	o.address, o.prefix = *o.url, env.Prefix
	if sink.Body != "" {
		o.header.Set("Content-Type", sink.BodyType())
		o.templated, o.batchBytes = true, 0
	}
	o.url, err = o.urlOf(sink.Path)
	return o, err
}

// urlOf checks a sink's path, and adds it to the connection's address.
func (o *output) urlOf(written string) (*url.URL, error) {
	if len(written) > maxPathBytes {
		return nil, apierror.Errorf(apierror.Invalid, "a path may have at most %d bytes", maxPathBytes)
	}
	u, path := o.address, strings.TrimPrefix(written, "/")
	if path != "" {
		for level := range strings.SplitSeq(strings.TrimSuffix(path, "/"), "/") {
			if !pathLevel.MatchString(level) {
				return nil, apierror.Errorf(apierror.Invalid, "path %q: each level must be letters, digits and _~:@=,+.- and more than dots", written)
			}
		}
		u.RawPath = strings.TrimSuffix(u.EscapedPath(), "/") + "/" + path
		u.Path = strings.TrimSuffix(u.Path, "/") + "/" + path
	}
	if prefix := strings.Trim(o.prefix, "/"); prefix != "" && !strings.HasPrefix(path+"/", prefix+"/") {
		return nil, apierror.Errorf(apierror.Forbidden, "path %q must start with the grant's prefix %q", written, prefix+"/")
	}
	return &u, nil
}

func configure(c connect.Connection) (*output, error) {
	u, err := url.Parse(c.Address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Fragment != "" {
		return nil, apierror.Errorf(apierror.Invalid, "connection %q: the address must be an http or https URL with a host and no fragment", c.Name)
	}
	o := &output{
		name: c.Name, url: u, tls: &tls.Config{MinVersion: tls.VersionTLS12},
		header:  http.Header{"Content-Type": {"application/x-ndjson"}, "User-Agent": {"sluice"}},
		timeout: 30 * time.Second, retryFor: 2 * time.Minute, batchBytes: 1 << 20,
	}
	settings := c.Properties()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := o.set(name, settings[name]); err != nil {
			return nil, apierror.Errorf(apierror.Invalid, "connection %q: setting %q %v", c.Name, name, err)
		}
	}
	return o, nil
}

// set never quotes the value.
func (o *output) set(name, value string) (err error) {
	header, isHeader := strings.CutPrefix(name, "header.")
	switch {
	case isHeader && (!headerName.MatchString(header) || slices.Contains(ownHeaders, http.CanonicalHeaderKey(header))):
		return errors.New("names no header that can be set")
	case isHeader && strings.ContainsFunc(value, unicode.IsControl):
		return errors.New("holds a line break or another control character")
	case isHeader:
		o.header.Set(header, value)
	case name == "ca":
		o.tls.RootCAs = x509.NewCertPool()
		if !o.tls.RootCAs.AppendCertsFromPEM([]byte(value)) {
			return errors.New("must hold certificates as PEM text")
		}
		if o.url.Scheme != "https" {
			return errors.New("needs an https address")
		}
	case name == "timeout":
		o.timeout, err = duration(value)
	case name == "retry_for":
		o.retryFor, err = duration(value)
	case name == "batch_bytes":
		o.batchBytes, err = strconv.Atoi(value)
		if err != nil || o.batchBytes < 1 || o.batchBytes > maxBatchBytes {
			return errors.New("must be a number from 1 to " + strconv.Itoa(maxBatchBytes))
		}
	default:
		return errors.New("is unknown; a webhook has header.NAME, ca, timeout, retry_for and batch_bytes")
	}
	return err
}

func duration(value string) (time.Duration, error) {
	d, err := time.ParseDuration(value)
	if err != nil || d <= 0 || d > 24*time.Hour {
		return 0, errors.New("must be a time such as 30s, above 0 and at most 24h")
	}
	return d, nil
}
