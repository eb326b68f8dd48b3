package client

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestJobCommands(t *testing.T) {
	admin, u := newTenant(t)
	for _, sql := range []string{"n > 1", "n > 5"} {
		u.write("app/rules.yaml", blocks(sql))
		u.says(u.apply(oneJob, ApplyOptions{}))
	}
	must(t, u.Push(u.ctx, "acme", "in", []byte(`{"n":3}`+"\n"+`{"n":9}`+"\n{")))
	eventually(t, "the decisions", func() bool { return u.status("screen").Counters.Records == 3 })
	u.says(u.ListJobs(u.ctx), `^JOB +EXPECTED`, `^screen +running +running +2 +3 +1 +1 `)
	u.says(u.JobStatus(u.ctx, "screen"), `3: 2 decided \(1 matched\), 1 rejected`, "APPROVE 1, BLOCK 1", "in: attached")
	program := admin.as(Options{Token: adminToken, Tenant: "acme", JSON: true})
	var status spec.JobStatus
	must(t, json.Unmarshal([]byte(program.says(program.JobStatus(u.ctx, "screen"))), &status))
	if status.Revision != 2 || status.Counters.RuleMatches["only"] != 1 {
		t.Errorf("got %+v", status)
	}

	u.says(u.StopJob(u.ctx, "screen"), "job screen is stopped")
	u.says(u.StopJob(u.ctx, "screen"), "job screen is stopped")
	u.says(u.RestartJob(u.ctx, "screen"), "job screen is running")
	u.says(u.StartJob(u.ctx, "screen"), "job screen is running")
	u.says(u.RestartJob(u.ctx, "screen"), "job screen is running")
	u.says(u.Rollback(u.ctx, "screen", 0), "at revision 3")
	u.decides(`{"n":3}`, "BLOCK")
	u.says(u.Rollback(u.ctx, "screen", 2), "at revision 4")
	u.decides(`{"n":3}`, "APPROVE")
	u.fails(u.Rollback(u.ctx, "screen", 99), "99")
	u.says(u.Revisions(u.ctx, "screen"), `^4 +active .* ci +rules.yaml`, `^1 +superseded`)

	reader := u.withRole("acme", "read")
	reader.says(reader.ListJobs(u.ctx), "screen")
	reader.fails(reader.StopJob(u.ctx, "screen"), "deploy")
	admin.fails(admin.ListJobs(u.ctx), "give --tenant")
	u.fails(u.DeleteJob(u.ctx, ".."), "not a name")
	u.says(u.DeleteJob(u.ctx, "screen"), "deleted job screen")
	u.fails(u.JobStatus(u.ctx, "screen"), "screen")
}

func TestLogsFollow(t *testing.T) {
	_, u := newTenant(t)
	u.write("app/rules.yaml", blocks("n > 1"))
	u.says(u.apply(oneJob, ApplyOptions{}))
	from, to := io.Pipe()
	follower, err := New(u.options, to)
	must(t, err)
	ctx, stop := context.WithTimeout(u.ctx, 2*time.Minute)
	defer stop()
	go func() { to.CloseWithError(follower.Logs(ctx, "screen", true)) }()
	lines, followed := bufio.NewScanner(from), ""
	for _, act := range []func(context.Context, string) error{u.StopJob, u.StartJob} {
		u.says(act(ctx, "screen"))
		whole := u.says(u.Logs(ctx, "screen", false), `^\d{4}-\d\d-\d\d \S+ INFO  \w`)
		for len(followed) < len(whole) && lines.Scan() {
			followed += lines.Text() + "\n"
		}
		if followed != whole {
			t.Fatalf("followed\n%s\nof\n%s", followed, whole)
		}
	}
	stop()
	if _, err := io.ReadAll(from); !errors.Is(err, context.Canceled) {
		t.Errorf("ended with %v", err)
	}
}

func TestTenantCommands(t *testing.T) {
	admin, u := newTenant(t)
	u.write("app/rules.yaml", blocks("n > 1"))
	u.says(u.apply(oneJob, ApplyOptions{}))
	admin.fails(admin.CreateTenant(u.ctx, "acme"), "exists")
	admin.says(admin.CreateTenant(u.ctx, "copy"), "created tenant copy")
	admin.says(admin.ListTenants(u.ctx), `^acme +1 +1 .*disk`, `^copy +0`)
	u.says(u.ShowTenant(u.ctx, ""), `Grants +disk`, `^jobs +\d+ +1$`)
	u.fails(u.ListTenants(u.ctx), "admin")

	archive := u.path("acme.tar.gz")
	u.fails(u.Export(u.ctx, "copy", archive))
	if _, err := os.Stat(archive); err == nil {
		t.Error("a refused export leaves a file")
	}
	u.says(u.Export(u.ctx, "", archive))
	admin.fails(admin.Import(u.ctx, "copy", u.path("app/rules.yaml")), "archive")
	admin.says(admin.Import(u.ctx, "copy", archive))
	copied := admin.withRole("copy", "deploy")
	copied.says(copied.apply(oneJob, ApplyOptions{}), "nothing to change")
	copied.decides(`{"n":3}`, "BLOCK")
	admin.says(admin.DeleteTenant(u.ctx, "acme"))
	admin.says(admin.ListTenants(u.ctx), "!acme")
}

func TestTokenCommands(t *testing.T) {
	admin, u := newTenant(t)
	admin.fails(admin.CreateToken(u.ctx, "read", ""), "give --tenant")
	admin.fails(admin.CreateToken(u.ctx, "admn", ""), `did you mean "admin"`)
	u.write("token", admin.says(admin.CreateToken(u.ctx, "admin", "second")))
	second := u.as(Options{Token: "unused", TokenFile: u.path("token"), Tenant: "acme"})
	admin.says(admin.ListTokens(u.ctx), "admin +second", "!deploy", "!"+second.token)
	id := strings.Fields(second.says(second.ListTokens(u.ctx), "deploy +ci"))[4]
	second.says(second.RevokeToken(u.ctx, id), "revoked")
	u.fails(u.ListJobs(u.ctx), "does not know the token")
}

func TestTLS(t *testing.T) {
	borrowed := httptest.NewTLSServer(nil)
	borrowed.Close()
	pair, files := borrowed.TLS.Certificates[0], &user{t: t, folder: t.TempDir()}
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	must(t, err)
	files.write("cert", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})))
	files.write("key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	u := newAdmin(t, server.Options{TLSCert: files.path("cert"), TLSKey: files.path("key")})
	u.fails(u.ListTenants(u.ctx), "give its authority with --ca")
	u = u.as(Options{Token: adminToken, CA: files.path("cert")})
	u.says(u.ListTenants(u.ctx), "TENANT")
}

func TestOtherServers(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/tokens" {
			_, _ = io.WriteString(w, `{"tokens":[{"id":"a","name":"\u001b[2J\t\n"}]}`)
		} else {
			http.Redirect(w, r, "/v1/tokens", http.StatusFound)
		}
	}))
	defer other.Close()
	u := (&user{t: t}).as(Options{Server: other.URL, Token: "t"})
	u.says(u.ListTokens(u.ctx), `\\u001b\[2J\\u0009\\u000a`)
	u.fails(u.DeleteTenant(u.ctx, "a"), "302 Found, and not as a Sluice server does")
	other.Close()
	u.fails(u.ListTokens(u.ctx), "no answer from the server at "+other.URL)
	for want, options := range map[string]Options{
		"no token":          {Server: other.URL},
		"one line":          {Server: other.URL, Token: "a\nhunter2"},
		"takes a URL such":  {Server: strings.TrimPrefix(other.URL, "http://"), Token: "t"},
		"with no user":      {Server: strings.Replace(other.URL, "//", "//a:hunter2@", 1), Token: "t"},
		"holds no certific": {Server: other.URL, Token: "t", CA: "client.go"},
	} {
		_, err := New(options, io.Discard)
		u.fails(err, want, "!hunter2")
	}
}
