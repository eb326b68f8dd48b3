package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"strings"

	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/suggest"
)

// ListTenants prints the tenants.
func (c *Client) ListTenants(ctx context.Context) error {
	tenants, err := list[spec.TenantInfo](ctx, c, root("tenants"), "tenants")
	if err != nil {
		return err
	}
	var p page
	p.row("TENANT", "JOBS", "RULES", "DISK BYTES", "GRANTS")
	for _, t := range tenants {
		p.row(t.Name, t.Usage.Jobs, t.Usage.Rules, t.Usage.DiskBytes, grants(t.Grants))
	}
	return c.show(map[string]any{"tenants": tenants}, &p)
}

func grants(granted []spec.Grant) string {
	var texts []string
	for _, grant := range granted {
		if grant.Prefix != "" {
			grant.Connection += " (" + grant.Prefix + ")"
		}
		texts = append(texts, grant.Connection)
	}
	return strings.Join(texts, ", ")
}

// CreateTenant adds a tenant with the default quotas and no grants.
func (c *Client) CreateTenant(ctx context.Context, name string) error {
	// A PUT would reset the quotas and grants of a tenant that exists.
	tenants, err := list[spec.TenantInfo](ctx, c, root("tenants"), "tenants")
	if err != nil {
		return err
	}
	for _, t := range tenants {
		if t.Name == name {
			return fmt.Errorf("the tenant %s exists; sluice apply changes its quotas and grants", name)
		}
	}
	if err := c.call(ctx, http.MethodPut, tenantAt(name), spec.Tenant{Name: name}, nil); err != nil {
		return err
	}
	return c.show(map[string]string{"created": name}, sentence("created tenant %s", name))
}

// ShowTenant prints a tenant's grants, quotas and usage. No name stands for the client's own tenant.
func (c *Client) ShowTenant(ctx context.Context, name string) error {
	name, err := c.tenant(ctx, name)
	if err != nil {
		return err
	}
	info, err := get[spec.TenantInfo](ctx, c, tenantAt(name))
	if err != nil {
		return err
	}
	var p page
	p.row("Tenant", info.Name)
	p.row("Grants", grants(info.Grants))
	p.row("Models", map[bool]string{true: "allowed", false: "not allowed"}[info.AllowModels])
	p.line("")
	p.row("QUOTA", "LIMIT", "USED")
	for _, f := range fieldsOf(reflect.TypeFor[spec.Quotas]()) {
		var used any = ""
		if n := reflect.ValueOf(info.Usage).FieldByIndex(f.Index).Int(); n > 0 {
			used = n
		}
		p.row(f.key, reflect.ValueOf(info.Quotas).FieldByIndex(f.Index).Int(), used)
	}
	return c.show(info, &p)
}

// DeleteTenant stops a tenant's jobs, and removes all that it has.
func (c *Client) DeleteTenant(ctx context.Context, name string) error {
	return c.remove(ctx, tenantAt(name), sentence("deleted tenant %s", name))
}

// Export writes a tenant's archive to a file, which appears only when it is whole.
func (c *Client) Export(ctx context.Context, name, path string) error {
	name, err := c.tenant(ctx, name)
	if err != nil {
		return err
	}
	archive, err := c.open(ctx, http.MethodGet, tenantAt(name).to("export"), nil)
	if err != nil {
		return err
	}
	defer archive.Close()
	file, err := output.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(file, archive); err != nil {
		return fmt.Errorf("cannot export %s: %w", name, err)
	}
	// What is not staged may be standard output, where a message would join the archive.
	staged := file.Staged()
	if err := file.Commit(); err != nil || !staged {
		return err
	}
	return c.show(map[string]string{"exported": name}, sentence("exported tenant %s to %s", name, path))
}

// Import fills a tenant that has no streams or jobs from an archive.
func (c *Client) Import(ctx context.Context, name, path string) error {
	name, err := c.tenant(ctx, name)
	if err != nil {
		return err
	}
	archive, err := os.Open(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	if info, err := archive.Stat(); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder, not an archive", path)
	}
	if err := c.call(ctx, http.MethodPost, tenantAt(name).to("import"), archive, nil); err != nil {
		return err
	}
	return c.show(map[string]string{"imported": name}, sentence("imported %s into tenant %s", path, name))
}

// tokens returns the route of the tenant's tokens, or with no tenant of the admin's.
func (c *Client) tokens() route {
	if c.options.Tenant == "" {
		return root("tokens")
	}
	return tenantAt(c.options.Tenant).to("tokens")
}

// CreateToken makes a token and prints its secret alone, so that a shell can capture it.
func (c *Client) CreateToken(ctx context.Context, role, name string) error {
	roles := []string{spec.Deploy, spec.Ingest, spec.Read, spec.Admin}
	if role == "" {
		return errors.New("give the token's --role: deploy, ingest, read or admin")
	}
	i, err := suggest.Choose("role", role, roles)
	switch {
	case err != nil:
		return err
	case roles[i] == spec.Admin && c.options.Tenant != "":
		return errors.New("an admin's token belongs to no tenant: leave out --tenant and $SLUICE_TENANT")
	case roles[i] != spec.Admin && c.options.Tenant == "":
		return fmt.Errorf("a %s token belongs to a tenant: give --tenant", roles[i])
	}
	var token spec.Token
	if err := c.call(ctx, http.MethodPost, c.tokens(), spec.Token{Role: roles[i], Name: name}, &token); err != nil {
		return err
	}
	return c.show(token, sentence("%s", token.Secret))
}

// ListTokens prints the tenant's tokens, or with no tenant the admin's.
func (c *Client) ListTokens(ctx context.Context) error {
	tokens, err := list[spec.Token](ctx, c, c.tokens(), "tokens")
	if err != nil {
		return err
	}
	var p page
	p.row("ID", "ROLE", "NAME", "CREATED")
	for _, token := range tokens {
		p.row(token.ID, token.Role, token.Name, token.Created)
	}
	return c.show(map[string]any{"tokens": tokens}, &p)
}

// RevokeToken ends one of those tokens.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	return c.remove(ctx, c.tokens().to(id), sentence("revoked token %s", id))
}
