// Package schemaregistry is a client for the HTTP API of Confluent's Schema Registry,
// which Apicurio, Karapace and Redpanda also serve.
package schemaregistry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net/url"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
)

const (
	defaultPatience = 30 * time.Second
	// missingFor is how long an unknown id stays unknown without a new request.
	missingFor = 5 * time.Second

	idPath, guidPath = "/schemas/ids/", "/schemas/guids/"
	// maxID is the largest id. A registry answers a larger one as it does a wrong URL.
	maxID = math.MaxInt32

	// The limits of one schema with all that it refers to.
	maxSchemaBytes    = 16 << 20
	maxReferences     = 1000
	maxReferenceDepth = 100

	// The cache starts over at either of these limits.
	maxCached      = 10_000
	maxCachedBytes = 128 << 20
)

// Options says where a registry is and how to talk to it.
type Options struct {
	// URL is the root of the API. It may have a path and user:password@.
	URL string
	// User and Password are for basic authentication, and replace the URL's.
	User, Password string
	// Token is a bearer token. It cannot be combined with a user.
	Token string
	// PasswordFile and TokenFile are read for each request, and replace the texts.
	PasswordFile, TokenFile string
	// CAFile is a PEM file of the authorities to trust in place of the system's.
	CAFile string
	// CertFile and KeyFile are a client certificate and its key, in PEM. One
	// file that holds both needs no KeyFile.
	CertFile, KeyFile string
	// Patience is how long to retry an outage: 30 seconds if zero, and until the
	// context ends if negative.
	Patience time.Duration
	// Logger is warned of each retry. Nil discards the warnings.
	Logger *slog.Logger
}

// Client fetches schemas and remembers them. It is safe for concurrent use.
type Client struct {
	api *api
	now func() time.Time

	// fetches has one at a time for each id.
	fetches singleflight.Group

	mu          sync.Mutex
	outcomes    map[confluent.ID]outcome
	cachedBytes int
}

var _ confluent.Registry = (*Client)(nil)

// outcome is the schema of an id, or the error that says until expires that it has none.
type outcome struct {
	schema  *confluent.Schema
	err     error
	expires time.Time
}

// New checks the options and returns a client. It makes no request.
func New(opts Options) (*Client, error) {
	api, err := newAPI(opts)
	if err != nil {
		return nil, fmt.Errorf("schema registry: %w", err)
	}
	return &Client{api: api, now: time.Now, outcomes: map[confluent.ID]outcome{}}, nil
}

// Schema returns the schema of an id with all that it refers to, which callers
// share and must not change. Concurrent calls for an id make one fetch.
func (c *Client) Schema(ctx context.Context, id confluent.ID) (*confluent.Schema, error) {
	if id.Number > maxID {
		return nil, fmt.Errorf("%w: no id is above %d", confluent.ErrNoSchema, maxID)
	}
	for ctx.Err() == nil {
		select {
		case result := <-c.fetches.DoChan(fmt.Sprintf("%#v", id), func() (any, error) { return c.find(ctx, id), ctx.Err() }):
			// An error says that the caller who was fetching gave up, so another must.
			if a := result.Val.(outcome); result.Err == nil {
				return a.schema, a.err
			}
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// find fetches the outcome for an id, unless it is remembered.
func (c *Client) find(ctx context.Context, id confluent.ID) outcome {
	c.mu.Lock()
	a, known := c.outcomes[id]
	c.mu.Unlock()
	if known && (a.err == nil || c.now().Before(a.expires)) {
		return a
	}
	w := walk{api: c.api, seen: map[version]*confluent.Schema{}}
	a = outcome{}
	err := guard.In("fetching a schema", func() (err error) {
		a.schema, err = w.root(ctx, id)
		return err
	})
	if err != nil {
		a.err, a.expires = fmt.Errorf("from %s: %w", c.api.root, err), c.now().Add(missingFor)
	}
	if err == nil || errors.Is(err, confluent.ErrNoSchema) {
		c.remember(id, a, w.bytes)
	}
	return a
}

func (c *Client) remember(id confluent.ID, a outcome, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Unknown ids go first, so that a flood of them costs no schema its place.
	if len(c.outcomes) >= maxCached {
		maps.DeleteFunc(c.outcomes, func(_ confluent.ID, a outcome) bool { return a.err != nil })
	}
	if len(c.outcomes) >= maxCached || c.cachedBytes > maxCachedBytes {
		clear(c.outcomes)
		c.cachedBytes = 0
	}
	c.outcomes[id], c.cachedBytes = a, c.cachedBytes+bytes
}

// version names a schema as a reference does.
type version struct {
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// walk fetches one schema and its references.
type walk struct {
	api *api
	// seen holds nil for a reference that is still being followed.
	seen  map[version]*confluent.Schema
	bytes int
}

// root fetches the schema of an id. Each context of a registry numbers its own
// schemas, and the registry finds the context by the subject of the topic's values.
func (w *walk) root(ctx context.Context, id confluent.ID) (*confluent.Schema, error) {
	if id.ByGUID {
		return w.schema(ctx, guidPath+id.String(), "", 0)
	}
	if id.Topic != "" {
		schema, err := w.schema(ctx, idPath+id.String()+"?subject="+url.QueryEscape(id.Topic+"-value"), "", 0)
		// Confluent's registry turns to the default context by itself, and others do not.
		if !errors.Is(err, confluent.ErrNoSchema) {
			return schema, err
		}
	}
	return w.schema(ctx, idPath+id.String(), "", 0)
}

// schema fetches the schema at a path, which is under subject if that is known.
func (w *walk) schema(ctx context.Context, path, subject string, depth int) (*confluent.Schema, error) {
	doc, err := w.api.get(ctx, path)
	if err != nil {
		return nil, err
	}
	w.bytes += len(doc.Schema)
	if w.bytes > maxSchemaBytes {
		return nil, errTooLarge
	}
	schema := &confluent.Schema{Type: cmp.Or(doc.Type, "AVRO"), Text: doc.Schema, Encryption: doc.encryption()}
	for _, ref := range doc.References {
		ref.Subject = qualify(ref.Subject, cmp.Or(doc.Subject, subject))
		target, err := w.reference(ctx, ref.version, depth+1)
		if err != nil {
			return nil, err
		}
		schema.References = append(schema.References, confluent.Reference{Name: ref.Name, Schema: target})
	}
	return schema, nil
}

func (w *walk) reference(ctx context.Context, v version, depth int) (*confluent.Schema, error) {
	switch schema, seen := w.seen[v]; {
	case schema != nil:
		return schema, nil
	case seen:
		return nil, fmt.Errorf("its references form a cycle through subject %q, version %d", v.Subject, v.Version)
	case depth > maxReferenceDepth || len(w.seen) == maxReferences:
		return nil, fmt.Errorf("its references pass the limit of %d, or of %d deep", maxReferences, maxReferenceDepth)
	}
	w.seen[v] = nil
	number := strconv.Itoa(v.Version)
	if v.Version == -1 {
		number = "latest"
	}
	// Old messages outlive the soft deletion of what their schemas refer to.
	schema, err := w.schema(ctx, "/subjects/"+url.PathEscape(v.Subject)+"/versions/"+number+"?deleted=true", v.Subject, depth)
	if errors.Is(err, confluent.ErrNoSchema) {
		// The id exists, so the fault is the registry's and not the message's.
		return nil, fmt.Errorf("it refers to subject %q, version %d, which the registry does not have", v.Subject, v.Version)
	}
	w.seen[v] = schema
	return schema, err
}
