package api

import (
	"cmp"
	"net/http"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/metrics"
	"github.com/sluice-rules/sluice/pipeline/server/internal/audit"
	"github.com/sluice-rules/sluice/pipeline/server/internal/console"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/tenant"
)

const defaultAuditEntries, maxAuditEntries = 100, 10_000

func home(c *call) error {
	// A relative address also works behind a proxy that adds a prefix.
	c.w.Header().Set("Location", "console/")
	c.begin(http.StatusFound)
	return nil
}

func consoleFile(c *call) error {
	console.Handler().ServeHTTP(c.w, c.r)
	return nil
}

type health struct {
	Status string `json:"status" enum:"ok"`
}

func getHealth(*call) (health, error) { return health{"ok"}, nil }

func getOpenAPI(c *call) error {
	document, err := c.document()
	if err == nil {
		c.send(http.StatusOK, document)
	}
	return err
}

func whoami(c *call) (spec.Token, error) { return c.token, nil }

func getMetrics(c *call) error {
	admin := c.token.Role == spec.Admin
	var tenants []*tenant.Tenant
	if admin {
		tenants = c.Control.Tenants()
	} else {
		own, err := c.Control.Tenant(c.token.Tenant)
		if err != nil {
			return err
		}
		tenants = append(tenants, own)
	}
	c.load.scraping.Lock()
	defer c.load.scraping.Unlock()
	// Every tenant has a part in the load of the process, so only the admin sees that.
	metrics.Handler(metrics.Server, admin, func(s metrics.Scrape) {
		for _, t := range tenants {
			sendTenant(s, t)
		}
	}).ServeHTTP(c.w, c.r)
	return nil
}

func listAudit(c *call) ([]audit.Entry, error) {
	limit := cmp.Or(c.number(auditLimit.Name), defaultAuditEntries)
	if limit > maxAuditEntries {
		return nil, apierror.Errorf(apierror.Invalid, "limit in the query may be at most %d", maxAuditEntries)
	}
	return c.Audit.Tail(c.query.Get(auditTenant.Name), int(limit))
}
