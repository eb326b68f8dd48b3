package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// ListTenants prints the tenants.
func (c *Client) ListTenants(ctx context.Context) error {
	return showList(ctx, c, root("tenants"), []any{"TENANT", "JOBS", "RULES", "DISK BYTES", "GRANTS"}, func(t spec.TenantInfo) []any {
		return []any{t.Name, t.Usage.Jobs, t.Usage.Rules, t.Usage.DiskBytes, grants(t.Grants)}
	})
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
	if slices.ContainsFunc(tenants, func(t spec.TenantInfo) bool { return t.Name == name }) {
		err = fmt.Errorf("the tenant %s exists; sluice apply changes its quotas and grants", name)
	}
	if err != nil {
		return err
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
	for _, damage := range info.Damage {
		p.row("Damage", damage)
	}
	p.line("")
	p.row("QUOTA", "LIMIT", "USED")
	for _, f := range settings.InAPI(reflect.TypeFor[spec.Quotas]()) {
		var used any = ""
		if n := reflect.ValueOf(info.Usage).FieldByIndex(f.Index).Int(); n > 0 {
			used = n
		}
		p.row(f.APIKey, reflect.ValueOf(info.Quotas).FieldByIndex(f.Index).Int(), used)
	}
	return c.show(info, &p)
}

// DeleteTenant stops a tenant's jobs, and removes all that it has.
func (c *Client) DeleteTenant(ctx context.Context, name string) error {
	return c.remove(ctx, tenantAt(name), sentence("deleted tenant %s", name))
}

// RecoverTenant has a tenant go on without what is damaged in its stored state.
func (c *Client) RecoverTenant(ctx context.Context, name string) error {
	var info spec.TenantInfo
	if err := c.call(ctx, http.MethodPost, tenantAt(name).to("recover"), nil, &info); err != nil {
		return err
	}
	if len(info.Damage) > 0 {
		return fmt.Errorf("the tenant %s is still damaged: %s", name, strings.Join(info.Damage, "; "))
	}
	return c.show(map[string]string{"recovered": name}, sentence("recovered tenant %s", name))
}

// Export writes a tenant's archive to a file, which appears only when it is whole.
func (c *Client) Export(ctx context.Context, name, path string) error {
	name, err := c.tenant(ctx, name)
	if err != nil {
		return err
	}
	file, err := output.Create(path)
	if err != nil {
		return err
	}
	return c.download(ctx, tenantAt(name).to("export"), file, map[string]string{"exported": name}, sentence("exported tenant %s to %s", name, path))
}

// Backup writes a copy of the server's data folder to a file that only its owner can read, and
// that appears only when it is whole. It then fails if a tenant's state, and so its copy, is damaged.
func (c *Client) Backup(ctx context.Context, path string) error {
	file, err := output.CreatePrivate(path)
	if err != nil {
		return err
	}
	if err := c.download(ctx, root("backup"), file, map[string]string{"backup": path}, sentence("wrote the backup to %s", path)); err != nil {
		return err
	}
	tenants, err := list[spec.TenantInfo](ctx, c, root("tenants"), "tenants")
	for _, t := range tenants {
		if len(t.Damage) > 0 {
			return fmt.Errorf("the tenant %s is damaged, and so is its copy; keep your earlier backups: %s", t.Name, t.Damage[0])
		}
	}
	return err
}

// download fills and closes a file, and then shows a result.
func (c *Client) download(ctx context.Context, at route, file *output.File, result any, p *page) error {
	defer file.Close()
	archive, err := c.open(ctx, http.MethodGet, at, nil)
	if err != nil {
		return err
	}
	defer archive.Close()
	if _, err := io.Copy(file, archive); errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the archive was cut short, and is not kept; the server's log may say why")
	} else if err != nil {
		return fmt.Errorf("cannot save the archive: %w", err)
	}
	// What is not staged may be standard output, where a message would join the archive.
	staged := file.Staged()
	if err := file.Commit(); err != nil || !staged {
		return err
	}
	return c.show(result, p)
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
	return showList(ctx, c, c.tokens(), []any{"ID", "ROLE", "NAME", "CREATED"}, func(t spec.Token) []any { return []any{t.ID, t.Role, t.Name, t.Created} })
}

// RevokeToken ends one of those tokens.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	return c.remove(ctx, c.tokens().to(id), sentence("revoked token %s", id))
}
