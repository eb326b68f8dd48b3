package api

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/audit"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// A route needs one of these, or one of spec's roles.
const (
	open     = "open"
	anyToken = "any"
)

func (c *call) authenticate() error {
	scheme, secret, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	secret = strings.TrimSpace(secret)
	if secret == "" || !strings.EqualFold(scheme, "Bearer") {
		return apierror.Errorf(apierror.Unauthorized, "this needs a token, in the header Authorization: Bearer TOKEN")
	}
	token, ok := c.Control.Authenticate(secret)
	if !ok {
		return apierror.Errorf(apierror.Unauthorized, "the token is unknown or has been revoked")
	}
	token.Secret = ""
	c.token = token
	return nil
}

// authorize looks nothing up, so its answer cannot depend on what exists.
func (c *call) authorize() error {
	has, needs := c.token.Role, c.route.role
	switch tenant := c.r.PathValue("tenant"); {
	case has == spec.Admin:
		return nil
	case tenant != "" && tenant != c.token.Tenant:
		return apierror.Errorf(apierror.Forbidden, "this token is only for the tenant %q", c.token.Tenant)
	case needs == anyToken, needs == has, has == spec.Deploy && (needs == spec.Read || needs == spec.Ingest):
		return nil
	}
	return apierror.Errorf(apierror.Forbidden, "this needs the role %s, and the token has the role %s", needs, has)
}

// by names the caller in a revision.
func (c *call) by() string { return cmp.Or(c.token.Name, c.token.ID) }

// record comes before the reply, so that a change that was acknowledged is in the audit log.
func (c *call) record(status int) {
	refused := status >= http.StatusBadRequest
	if !refused && (!c.route.audited() || c.flag("dry_run")) {
		return
	}
	entry := audit.Entry{
		Time: time.Now(), TokenID: c.token.ID, TokenName: c.token.Name,
		Tenant: cmp.Or(c.token.Tenant, c.withoutTokens(c.r.PathValue("tenant"))),
		Method: c.r.Method, Path: c.withoutTokens(c.r.URL.Path), Status: status, Remote: c.r.RemoteAddr,
	}
	write := c.Audit.Refusal
	if !refused {
		write, entry.Object = c.Audit.Change, c.made
	}
	if c.load != nil && !refused && c.token.Role != spec.Admin {
		c.load.auditing.Lock()
		defer c.load.auditing.Unlock()
	}
	if err := write(entry); err != nil {
		c.Logger.Error("cannot write to the audit log", "error", err, "method", entry.Method, "route", c.r.Pattern, "token", entry.TokenID, "status", status)
	}
}

// withoutTokens is for the caller who gives a token's secret in place of its id.
func (c *call) withoutTokens(path string) string {
	const deepest = 12
	parts := strings.SplitN(path, "/", deepest)
	for i, part := range parts {
		if _, ok := c.Control.Authenticate(part); ok {
			parts[i] = "[secret]"
		}
	}
	return strings.Join(parts, "/")
}
