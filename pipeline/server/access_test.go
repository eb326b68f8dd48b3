package server_test

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// allowed says who may call each route. It is not derived from the server's table:
// a route that is added there fails these tests until it is added here.
var allowed = func() map[string]string {
	const (
		tenant = " /v1/tenants/{tenant}"
		job    = tenant + "/jobs/{job}"
		stream = tenant + "/streams/{stream}"
	)
	routes := map[string]string{}
	for roles, list := range map[string][]string{
		"everyone":                 {"GET /", "GET /console/{file}", "GET /healthz", "GET /openapi.json"},
		"admin deploy ingest read": {"GET /v1/whoami"},
		"admin deploy ingest":      {"POST" + stream + "/events", "POST" + job + "/evaluate"},
		"admin deploy read": {
			"GET /metrics", "GET" + tenant, "GET" + tenant + "/files", "GET" + tenant + "/files/{name}",
			"GET" + tenant + "/streams", "GET" + stream, "GET" + tenant + "/jobs", "GET" + job, "GET" + job + "/status",
			"GET" + job + "/revisions", "GET" + job + "/revisions/{number}", "GET" + job + "/rates", "GET" + job + "/decisions",
			"GET" + job + "/logs", "GET" + job + "/dead-letters", "GET" + job + "/dead-letters/log", "POST" + job + "/explain",
		},
		"admin deploy": {
			"GET" + tenant + "/export", "POST" + tenant + "/import", "POST" + tenant + "/playground",
			"PUT" + tenant + "/files/{name}", "DELETE" + tenant + "/files/{name}",
			"POST" + tenant + "/streams", "PUT" + stream, "DELETE" + stream, "POST" + tenant + "/jobs", "PUT" + job, "DELETE" + job,
			"POST" + job + "/start", "POST" + job + "/stop", "POST" + job + "/restart", "POST" + job + "/rollback",
			"DELETE" + job + "/shadow", "DELETE" + job + "/dead-letters/log",
		},
		"admin": {
			"GET /v1/audit", "GET /v1/backup", "POST" + tenant + "/recover", "GET /v1/tenants", "PUT" + tenant, "DELETE" + tenant,
			"GET /v1/connections", "GET /v1/connections/{connection}", "PUT /v1/connections/{connection}", "DELETE /v1/connections/{connection}",
			"GET /v1/tokens", "POST /v1/tokens", "DELETE /v1/tokens/{id}",
			"GET" + tenant + "/tokens", "POST" + tenant + "/tokens", "DELETE" + tenant + "/tokens/{id}",
		},
	} {
		for _, route := range list {
			routes[route] = roles
		}
	}
	return routes
}()

func fill(route, tenant, object string) string {
	return strings.NewReplacer("{tenant}", tenant, "{job}", object, "{stream}", object, "{name}", object+".yaml",
		"{connection}", object, "{id}", object, "{number}", "1", "{file}", "").Replace(route)
}

var tenantRoles = []string{spec.Deploy, spec.Ingest, spec.Read}

func TestEveryRouteRefusesWhoMayNotCallIt(t *testing.T) {
	s := start(t)
	routes := slices.Sorted(maps.Keys(allowed))
	if served := slices.Sorted(maps.Keys(operations(t, s.client))); !slices.Equal(served, routes) {
		t.Fatalf("the server has the routes\n%q\nand this test knows\n%q", served, routes)
	}
	acme := s.furnish("acme", "thing")
	s.furnish("other", "thing")
	own, others := map[string]string{}, map[string]string{}
	strangers := []string{"", "wrong", adminToken + "x", adminToken[:len(adminToken)-1]}
	for _, role := range tenantRoles {
		own[role], others[role] = s.newToken("acme", role).Secret, s.newToken("other", role).Secret
		revoked := s.newToken("acme", role)
		s.with(revoked.Secret).get("/v1/whoami")
		s.want(204, "DELETE "+acme+"/tokens/"+revoked.ID, "")
		strangers = append(strangers, revoked.Secret, revoked.ID)
	}
	formerAdmin := parse[spec.Token](t, s.want(201, "POST /v1/tokens", `{}`).text)
	s.want(204, "DELETE /v1/tokens/"+formerAdmin.ID, "")
	// A tenant's tokens must not come back to life with its name.
	s.want(200, "PUT /v1/tenants/gone", `{}`)
	strangers = append(strangers, formerAdmin.Secret, s.newToken("gone", spec.Deploy).Secret)
	s.want(204, "DELETE /v1/tenants/gone", "")
	s.want(200, "PUT /v1/tenants/gone", `{}`)

	state := func() string {
		return s.get(acme+"/files") + s.get(acme+"/tokens") + s.get("/v1/tokens") + s.get("/v1/connections") +
			s.get(acme+"/jobs/thing/revisions") + parse[spec.JobStatus](t, s.get(acme+"/jobs/thing/status")).Expected
	}
	before := state()
	for _, route := range routes {
		if allowed[route] == "everyone" {
			if r := s.with("").do(fill(route, "", ""), ""); r.StatusCode >= 400 {
				t.Errorf("%s is not open: %s", route, r.Status)
			}
			continue
		}
		refused := func(token string, status int, code apierror.Code) {
			t.Helper()
			first := s.with(token).want(status, fill(route, "acme", "thing"), `{}`).text
			if got := parse[apierror.Error](t, first).Code; got != code {
				t.Errorf("%s: code %s, want %s", route, got, code)
			}
			tenants := []string{"acme", "nobody"}
			if slices.Contains(slices.Collect(maps.Values(own)), token) {
				tenants = tenants[:1]
			}
			for _, tenant := range tenants {
				if again := s.with(token).want(status, fill(route, tenant, "nothing"), `{}`).text; again != first {
					t.Errorf("%s tells what exists: %s against %s", route, first, again)
				}
			}
		}
		for _, token := range strangers {
			refused(token, 401, apierror.Unauthorized)
		}
		for _, role := range tenantRoles {
			weaker := !strings.Contains(allowed[route], role)
			if weaker {
				refused(own[role], 403, apierror.Forbidden)
			}
			if weaker || strings.Contains(route, "{tenant}") {
				refused(others[role], 403, apierror.Forbidden)
			}
		}
	}
	if after := state(); after != before {
		t.Errorf("refused calls changed\n%s\nto\n%s", before, after)
	}

	// The refusals above would prove nothing if everyone were refused.
	for _, route := range routes {
		for _, role := range tenantRoles {
			if !strings.Contains(allowed[route], role) {
				continue
			}
			if r := s.with(own[role]).do(fill(route, "acme", "nothing"), `{}`); r.StatusCode == http.StatusUnauthorized || r.StatusCode == http.StatusForbidden {
				t.Errorf("%s refuses the role %s: %s", route, role, r.text)
			}
		}
	}
}

func TestUnknownRoutesTellStrangersNothing(t *testing.T) {
	s := start(t)
	s.want(200, "PUT /v1/tenants/acme", `{}`)
	usual := s.with("").want(401, "GET /v1/tenants/acme", "")
	has(t, usual.Header.Get("WWW-Authenticate"), "Bearer")
	for request, status := range map[string]int{
		"GET /nothing": 404, "GET /v1/tenants/acme/nothing": 404, "GET /v1/tenants/": 404, "GET /debug/pprof/": 404,
		"PATCH /v1/tenants/acme": 405, "POST /healthz": 405, "OPTIONS /v1/tenants": 405, "PUT /v1/tenants/acme/files": 405,
		"GET /console/../v1/tenants": 400, "DELETE /v1/tenants/acme/files/..": 400, "GET //v1/tenants": 400,
		"PUT /v1/tenants/acme/files/%2e%2e%2fx": 400,
	} {
		if r := s.with("").want(401, request, ""); r.text != usual.text || r.Header.Get("Allow") != "" {
			t.Errorf("%s tells a stranger %s %v", request, r.text, r.Header)
		}
		if r := s.want(status, request, ""); parse[apierror.Error](t, r.text).Message == "" || (r.Header.Get("Allow") != "") != (status == 405) {
			t.Errorf("%s: %s %v", request, r.text, r.Header)
		}
	}
	s.with("").want(401, "GET /v1/whoami", "", "Authorization", "Basic "+adminToken)
	s.with("").want(401, "GET /v1/whoami?token="+adminToken, "")
	s.with("").want(200, "HEAD /v1/whoami", "", "Authorization", "bearer "+adminToken)
}

func TestATokenIsForOneTenantAndNoMore(t *testing.T) {
	s := start(t)
	s.want(200, "PUT /v1/tenants/acme", `{}`)
	s.want(200, "PUT /v1/tenants/other", `{}`)
	for _, body := range []string{`{}`, `{"role":"admin"}`, `{"role":"any"}`, `{"role":"read","tenant":"other"}`, `{"role":"read","token":"chosen"}`} {
		s.want(400, "POST /v1/tenants/acme/tokens", body)
	}
	s.want(400, "POST /v1/tokens", `{"role":"read"}`)
	s.want(404, "POST /v1/tenants/nobody/tokens", `{"role":"read"}`)
	token := s.newToken("acme", spec.Read)
	s.want(404, "DELETE /v1/tenants/other/tokens/"+token.ID, "")
	s.want(404, "DELETE /v1/tokens/"+token.ID, "")
	for _, tenant := range []string{"ACME", "acme%20", "acme%00", "acme%2Fjobs"} {
		s.with(token.Secret).want(403, "GET /v1/tenants/"+tenant, "")
	}
}
