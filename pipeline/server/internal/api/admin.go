package api

import (
	"cmp"
	"errors"
	"io"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// named gives a definition the name that its path has for that kind of thing.
func (c *call) named(kind string, name *string) error {
	inPath := c.r.PathValue(kind)
	if *name != "" && *name != inPath {
		return apierror.Errorf(apierror.Invalid, "the body names the %s %q, but the path names %q", kind, human.Clip(*name, maxRepeated), human.Clip(inPath, maxRepeated))
	}
	*name = inPath
	return nil
}

func listConnections(c *call) ([]connect.Connection, error) { return c.Control.Connections(), nil }
func deleteConnection(c *call) error                        { return c.Control.DeleteConnection(c.r.PathValue("connection")) }

func getConnection(c *call) (connect.Connection, error) {
	name := c.r.PathValue("connection")
	for _, connection := range c.Control.Connections() {
		if connection.Name == name {
			return connection, nil
		}
	}
	return connect.Connection{}, apierror.Errorf(apierror.NotFound, "there is no connection %q", human.Clip(name, maxRepeated))
}

func putConnection(c *call, connection connect.Connection) (connect.Connection, error) {
	if err := c.named("connection", &connection.Name); err != nil {
		return connect.Connection{}, err
	}
	if err := c.Control.PutConnection(connection); err != nil {
		return connect.Connection{}, err
	}
	return getConnection(c)
}

func listTenants(c *call) (infos []spec.TenantInfo, _ error) {
	for _, tenant := range c.Control.Tenants() {
		infos = append(infos, tenant.Info())
	}
	return infos, nil
}

func putTenant(c *call, tenant spec.Tenant) (info spec.TenantInfo, err error) {
	if err := c.named("tenant", &tenant.Name); err != nil {
		return info, err
	}
	if err := c.Control.PutTenant(tenant); err != nil {
		return info, err
	}
	if c.tenant, err = c.Control.Tenant(tenant.Name); err != nil {
		return info, err
	}
	return getTenant(c)
}

func deleteTenant(c *call) error { return c.Control.DeleteTenant(c.r.PathValue("tenant")) }

func recoverTenant(c *call) (spec.TenantInfo, error) {
	if err := c.tenant.Recover(); err != nil {
		return spec.TenantInfo{}, err
	}
	return getTenant(c)
}

func backUp(c *call) error {
	err := c.attach("backup.tar.gz", func(w io.Writer) error { return c.Control.Backup(c.ctx(), deadlineExtender{c, w}, c.Audit.LinkInto) })
	if _, worded := errors.AsType[*apierror.Error](err); err == nil || worded || c.ctx().Err() != nil {
		return err
	}
	// The admin may see the server's paths. A reply that has begun can only be cut, so the log has the cause too.
	c.Logger.Error("the backup failed", "error", err)
	return apierror.Errorf(apierror.Internal, "the backup failed: %v", err)
}

// deadlineExtender gives each write the time of a whole transfer, since a backup can have any size.
type deadlineExtender struct {
	call *call
	io.Writer
}

func (u deadlineExtender) Write(p []byte) (int, error) {
	u.call.allowTransfer()
	return u.Writer.Write(p)
}

// tokenRequest is the part of a token that its maker chooses.
type tokenRequest struct {
	Role   string `json:"role,omitempty" enum:"admin,deploy,ingest,read" doc:"Needed for a tenant's token, which cannot be admin."`
	Name   string `json:"name,omitempty" doc:"Stands for the token in revisions and the audit log."`
	Tenant string `json:"tenant,omitempty" doc:"The path's, if given."`
}

func createToken(c *call, request tokenRequest) (spec.Token, error) {
	if err := c.named("tenant", &request.Tenant); err != nil {
		return spec.Token{}, err
	}
	if request.Tenant == "" {
		request.Role = cmp.Or(request.Role, spec.Admin)
	}
	token, err := c.Control.CreateToken(spec.Token{Tenant: request.Tenant, Role: request.Role, Name: request.Name})
	c.made = token.ID
	return token, err
}

func listTokens(c *call) ([]spec.Token, error) { return c.Control.Tokens(c.r.PathValue("tenant")) }
func revokeToken(c *call) error {
	return c.Control.RevokeToken(c.r.PathValue("tenant"), c.r.PathValue("id"))
}
