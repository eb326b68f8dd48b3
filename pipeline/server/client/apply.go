package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/words"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// ApplyOptions say what to apply, and how.
type ApplyOptions struct {
	File   string `flag:"file,f" help:"the YAML {FILE} of connections, tenants, streams and jobs"`
	DryRun bool   `flag:"dry-run" help:"show the difference, and change nothing"`
	Prune  bool   `flag:"prune" help:"also delete the jobs, shadows, streams, files and connections that the file leaves out"`
}

type applier struct {
	*Client
	ApplyOptions
	*manifest
	changes int
	// unsettled says that a dry run has left the server without some connection or grant.
	unsettled bool
}

// Apply makes the server match a file, and waits until its jobs run or have failed.
// It reads all that it needs before it changes anything.
func (c *Client) Apply(ctx context.Context, o ApplyOptions) error {
	if o.File == "" {
		return errors.New("name the file to apply, as in: sluice apply -f deploy.yaml")
	}
	text, err := readFile(o.File, maxManifestBytes)
	if err != nil {
		return err
	}
	documents, err := parse(o.File, text)
	if err != nil {
		return err
	}
	own, err := c.ownTenant(ctx)
	if err != nil {
		return err
	}
	for _, doc := range documents {
		if own != "" && doc.Tenant != "" && doc.Tenant != own {
			return fmt.Errorf("%v: this is for the tenant %s, but the token or --tenant is for %s", place{o.File, doc.Line}, doc.Tenant, own)
		}
	}
	m, err := assemble(o.File, documents, own)
	if err != nil {
		return err
	}
	a := &applier{Client: c, ApplyOptions: o, manifest: m}
	if err := a.run(ctx); err != nil || c.options.JSON {
		return m.secrets.Error(err)
	}
	switch {
	case a.changes == 0:
		return c.show(nil, sentence("nothing to change"))
	case o.DryRun:
		return c.show(nil, sentence("%s to make; none was made", words.Plural(int64(a.changes), "change")))
	}
	return c.show(nil, sentence("%s made", words.Plural(int64(a.changes), "change")))
}

// run deletes only once all else has succeeded, so that a failed replacement costs nothing.
func (a *applier) run(ctx context.Context) error {
	spare, err := a.applyConnections(ctx)
	if err != nil {
		return err
	}
	if err := a.applyTenants(ctx); err != nil {
		return err
	}
	for _, s := range a.sections {
		if err := a.applySection(ctx, s); err != nil {
			return err
		}
	}
	return a.prune(ctx, func(name string) route { return root("connections", name) }, "connection", "", spare)
}

// byName reads a list into a map.
func byName[T any](ctx context.Context, c *Client, at route, name func(*T) string) (map[string]*T, error) {
	items, err := list[T](ctx, c, at, at.last())
	named := map[string]*T{}
	for i := range items {
		named[name(&items[i])] = &items[i]
	}
	return named, err
}

// applyConnections returns the names of the connections that the file leaves out.
func (a *applier) applyConnections(ctx context.Context) (spare []string, _ error) {
	if a.connections == nil {
		return nil, nil
	}
	stored, err := byName(ctx, a.Client, root("connections"), func(c *connect.Connection) string { return c.Name })
	if err != nil {
		return nil, fmt.Errorf("connections: %w", err)
	}
	for _, wanted := range a.connections {
		shown := wanted
		shown.Secrets = map[string]string{}
		for key := range wanted.Secrets {
			shown.Secrets[key] = ""
		}
		c := changeOf("connection", "", wanted.Name, stored[wanted.Name], shown)
		c.Diff = a.secrets.Text(c.Diff)
		if c.Action == unchanged && len(wanted.Secrets) > 0 {
			c.Note = "its secrets cannot be compared, and are always sent"
		}
		a.unsettled = a.unsettled || c.Action != unchanged
		if !a.DryRun && (c.Action != unchanged || c.Note != "") {
			if err := a.call(ctx, http.MethodPut, root("connections", wanted.Name), wanted, nil); err != nil {
				return nil, fmt.Errorf("connection %s: %w", wanted.Name, err)
			}
		}
		if err := a.report(c); err != nil {
			return nil, err
		}
		delete(stored, wanted.Name)
	}
	return slices.Sorted(maps.Keys(stored)), nil
}

func (a *applier) applyTenants(ctx context.Context) error {
	if len(a.tenants) == 0 {
		return nil
	}
	stored, err := byName(ctx, a.Client, root("tenants"), func(t *spec.TenantInfo) string { return t.Name })
	if err != nil {
		return fmt.Errorf("tenants: %w", err)
	}
	for _, wanted := range a.tenants {
		var old *spec.Tenant
		if info := stored[wanted.Name]; info != nil {
			old = &info.Tenant
		}
		if !a.DryRun {
			if err := a.call(ctx, http.MethodPut, tenantAt(wanted.Name), wanted.Tenant, nil); err != nil {
				return fmt.Errorf("%v: tenant %s: %w", place{a.file, wanted.Line}, wanted.Name, err)
			}
		}
		// The server shows the defaults in place of the quotas that were left out.
		if old != nil {
			settings.SetDefaults(&wanted.Quotas)
		}
		c := changeOf("tenant", "", wanted.Name, old, wanted.Tenant)
		a.unsettled = a.unsettled || c.Action != unchanged
		if err := a.report(c); err != nil {
			return err
		}
	}
	return nil
}

// prune deletes objects, if it was asked for.
func (a *applier) prune(ctx context.Context, at func(name string) route, kind, tenant string, names []string) error {
	for i := 0; a.Prune && i < len(names); i++ {
		if !a.DryRun {
			if err := a.call(ctx, http.MethodDelete, at(names[i]), nil, nil); err != nil {
				return fmt.Errorf("cannot delete the %s %s: %w", kind, names[i], err)
			}
		}
		if err := a.report(change{Action: remove, Kind: kind, Tenant: tenant, Name: names[i]}); err != nil {
			return err
		}
	}
	return nil
}
