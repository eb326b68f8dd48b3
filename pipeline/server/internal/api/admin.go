package api

import (
	"cmp"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// named gives a definition the name that its path has for that kind of thing.
func (c *call) named(kind string, name *string) error {
	inPath := c.r.PathValue(kind)
	if *name != "" && *name != inPath {
		return spec.Errorf(spec.Invalid, "the body names the %s %q, but the path names %q", kind, shorten(*name), shorten(inPath))
	}
	*name = inPath
	return nil
}

func listConnections(c *call) ([]spec.Connection, error) { return c.Control.Connections(), nil }
func deleteConnection(c *call) error                     { return c.Control.DeleteConnection(c.r.PathValue("connection")) }

func getConnection(c *call) (spec.Connection, error) {
	name := c.r.PathValue("connection")
	for _, connection := range c.Control.Connections() {
		if connection.Name == name {
			return connection, nil
		}
	}
	return spec.Connection{}, spec.Errorf(spec.NotFound, "there is no connection %q", shorten(name))
}

func putConnection(c *call, connection spec.Connection) (spec.Connection, error) {
	if err := c.named("connection", &connection.Name); err != nil {
		return spec.Connection{}, err
	}
	if err := c.Control.PutConnection(connection); err != nil {
		return spec.Connection{}, err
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
